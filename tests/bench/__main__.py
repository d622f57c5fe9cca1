"""Measures Anabranch beside its peers, and prints medians and ratios. Linux only."""

import argparse
import resource
import tempfile
from pathlib import Path

from . import report
from .bounds import BOUNDS
from .comparisons import COMPARISONS
from .servers import BenchError, Lab


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("make bench ARGS=", description=__doc__)
    names = ", ".join([*COMPARISONS, *BOUNDS])
    parser.add_argument("rows", nargs="*", help=f"any of {names}; by default all but the cluster's")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=4, help="for each side of a round")
    parser.add_argument("--binary", type=Path, default=Path("target/release/anabranch"))
    parser.add_argument("--folder", type=Path, default=Path("target"), help="on the disk to use")
    parser.add_argument("--chart", type=Path, help="an SVG file to write")
    given = parser.parse_args()
    for unknown in set(given.rows) - COMPARISONS.keys() - BOUNDS.keys():
        parser.error(f"there is no row {unknown}: choose from {names}")
    if given.rounds < 1 or given.seconds < 1:
        parser.error("--rounds and --seconds must be at least 1")
    return given


def run(lab: Lab, given: argparse.Namespace) -> None:
    rows = given.rows or [row for row in (*COMPARISONS, *BOUNDS) if not row.startswith("cluster")]
    outcomes = []
    if comparisons := [COMPARISONS[row] for row in rows if row in COMPARISONS]:
        print(report.OUTCOME_HEADER)
    for comparison in comparisons:
        outcomes.append(comparison.run(lab, given.rounds))
        print(report.outcome_row(outcomes[-1]), flush=True)
    if given.chart:
        given.chart.write_text(report.chart(outcomes))
    if bounds := [BOUNDS[row] for row in rows if row in BOUNDS]:
        print(f"\n{report.FIGURE_HEADER}")
    for bound in bounds:
        for figure in bound(lab):
            print(report.figure_row(figure), flush=True)


def main() -> None:
    given = arguments()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with tempfile.TemporaryDirectory(prefix="bench-", dir=given.folder) as folder:
        try:
            run(Lab(given.binary.resolve(), Path(folder).resolve(), given.seconds), given)
        except BenchError as error:
            raise SystemExit(f"bench: {error}") from error


main()
