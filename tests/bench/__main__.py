"""Measures Anabranch beside its peers or an older build, and prints medians and ratios.

Linux only.
"""

import argparse
import resource
import shutil
import tempfile
from pathlib import Path

from . import baseline, report
from .bounds import BOUNDS, MIGRATION, NEW_BUILD_ONLY, QUICK_BOUNDS
from .comparisons import COMPARISONS, SDK_COMPARISONS
from .servers import BenchError, Lab


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("make bench ARGS=", description=__doc__)
    names = ", ".join([*COMPARISONS, *BOUNDS])
    parser.add_argument("rows", nargs="*", help=f"any of {names}; by default all but the cluster's")
    parser.add_argument("--cluster", action="store_true", help="by default, run the cluster's rows")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=4, help="for each side of a round")
    parser.add_argument(
        "--scale", type=float, default=1, help="the share of jobs and tokens to use"
    )
    parser.add_argument("--binary", type=Path, default=Path("target/release/anabranch"))
    parser.add_argument(
        "--baseline",
        type=Path,
        help="another build, to run each row on in place of the peers; the rows are then by "
        f"default every comparison but the SDKs', {', '.join(QUICK_BOUNDS)} and {MIGRATION}",
    )
    parser.add_argument("--folder", type=Path, default=Path("target"), help="on the disk to use")
    parser.add_argument("--chart", type=Path, help="an SVG file to write")
    given = parser.parse_args()
    for unknown in set(given.rows) - COMPARISONS.keys() - BOUNDS.keys():
        parser.error(f"there is no row {unknown}: choose from {names}")
    if given.rounds < 1 or given.seconds < 1:
        parser.error("--rounds and --seconds must be at least 1")
    if not 0.001 <= given.scale <= 1:
        parser.error("--scale must be from 0.001 to 1")
    for binary in filter(None, (given.binary, given.baseline)):
        if not shutil.which(binary.resolve()):
            parser.error(f"{binary} is not a program")
    if MIGRATION in given.rows and not given.baseline:
        parser.error(f"{MIGRATION} needs --baseline, which writes the stores")
    if given.chart and given.baseline:
        parser.error("--chart draws the peers, which --baseline leaves out")
    return given


def default_rows(given: argparse.Namespace) -> list[str]:
    if given.baseline:
        rows = [
            *(row for row in COMPARISONS if row not in SDK_COMPARISONS),
            *QUICK_BOUNDS,
            MIGRATION,
        ]
        return [row for row in rows if row.startswith("cluster") or not given.cluster]
    rows = [row for row in (*COMPARISONS, *BOUNDS) if row != MIGRATION]
    return [row for row in rows if row.startswith("cluster") == given.cluster]


def beside_peers(lab: Lab, rows: list[str], rounds: int, chart: Path | None) -> None:
    outcomes = []
    if rows:
        print(report.OUTCOME_HEADER)
    for row in rows:
        outcomes.append(COMPARISONS[row].run(lab, rounds))
        print(report.outcome_row(outcomes[-1]), flush=True)
    if chart:
        chart.write_text(report.chart(outcomes))


def beside_baseline(lab: Lab, rows: list[str], rounds: int) -> None:
    # Two comparisons can set one measure of ours against different things, and it is run once.
    measures = {
        COMPARISONS[row].work: baseline.our_side(COMPARISONS[row])
        for row in rows
        if row in COMPARISONS
    }
    if rows:
        print(report.CHANGE_HEADER)
    for measure in (*measures.values(), *(BOUNDS[row] for row in rows if row in BOUNDS)):
        for change in baseline.compare(measure, lab, rounds):
            print(report.change_row(change), flush=True)


def alone(lab: Lab, rows: list[str]) -> None:
    if rows:
        print(f"\n{report.FIGURE_HEADER}")
    for row in rows:
        for figure in BOUNDS[row](lab):
            print(report.figure_row(figure), flush=True)


def run(lab: Lab, given: argparse.Namespace) -> None:
    rows = given.rows or default_rows(given)
    if lab.baseline:
        beside_baseline(lab, [row for row in rows if row not in NEW_BUILD_ONLY], given.rounds)
        alone(lab, [row for row in rows if row in NEW_BUILD_ONLY])
    else:
        beside_peers(lab, [row for row in rows if row in COMPARISONS], given.rounds, given.chart)
        alone(lab, [row for row in rows if row in BOUNDS])


def main() -> None:
    given = arguments()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with tempfile.TemporaryDirectory(prefix="bench-", dir=given.folder) as folder:
        binary, older = given.binary.resolve(), given.baseline and given.baseline.resolve()
        try:
            run(Lab(binary, Path(folder).resolve(), given.seconds, given.scale, older), given)
        except BenchError as error:
            raise SystemExit(f"bench: {error}") from error


main()
