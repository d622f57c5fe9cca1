"""Durable jobs: steps a second from each SDK, a resume behind many steps, and jobs that wait."""

import json
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from . import bulk
from .figures import Figure, peak_memory
from .servers import Anabranch, Lab, output, require

HERE = Path(__file__).parent
REPOSITORY = HERE.parent.parent
PYTHON = REPOSITORY / ".venv/bin/python"
LANGUAGES = ("Rust", "Python", "TypeScript")
FINISHED_STEPS = 10_000
STEP_OUTPUT_BYTES = 2_000
IDLE_SECONDS = 20


def _run(language: str, server: Anabranch, handlers: int, steps: int, mode: str = "") -> Any:
    """Each language's program has the handler of `anabranch bench steps`, and prints alike."""
    seconds = server.lab.seconds
    if language == "Rust":
        return server.bench(
            f"steps --seed 1 --handlers {handlers} --steps {steps} --seconds {seconds} {mode}"
        )
    arguments = [server.url, handlers, steps, seconds, *mode.split()]
    if language == "Python":
        return json.loads(output([PYTHON, HERE / "python/steps.py", *arguments]))
    return json.loads(output(["node", HERE / "steps.js", compiled_sdk(server.lab), *arguments]))


@cache
def compiled_sdk(lab: Lab) -> Path:
    """The TypeScript SDK, as Node can import it."""
    folder = lab.folder / "typescript"
    compiler = REPOSITORY / "tests/node/node_modules/.bin/tsc"
    project = ["--project", REPOSITORY / "client/typescript"]
    output([compiler, *project, "--noCheck", "--declaration", "false", "--outDir", folder])
    (folder / "package.json").write_text('{ "type": "module" }')
    return folder / "index.js"


def steps_a_second(lab: Lab, language: str, at_once: int) -> float:
    """In jobs of 10. Each result is checked, and the jobs are counted again after a crash."""
    with Anabranch(lab) as server:
        measured = _run(language, server, at_once, 10)
        server.crash()
        done = json.loads(output(server.client("queue show bench-1")))["counts"]
        require(10 * done["succeeded"] == measured["count"], "a crash lost some jobs")
        return float(measured["per_second"])


def steps(lab: Lab) -> Iterator[Figure]:
    for at_once, how in ((64, "64 at once"), (1, "one at a time")):
        what = f"Steps from Rust, in jobs of 10, {how}"
        yield Figure(what, steps_a_second(lab, "Rust", at_once), "/s")


def resumes(lab: Lab) -> Iterator[Figure]:
    """The server is killed and its files are dropped from memory before each resume."""
    count = lab.scaled(FINISHED_STEPS)
    with Anabranch(lab) as server:
        jobs = len(LANGUAGES)
        _run("Rust", server, jobs, count, f"--suspend {jobs} --size {STEP_OUTPUT_BYTES}")
        for language in LANGUAGES:
            server.crash(cold=True)
            seconds = _run(language, server, 1, count, "--resume")["seconds"]
            yield Figure(f"Resume behind {count:,} steps, in {language}", seconds, "s", at_most=1)


def waiting(lab: Lab) -> Iterator[Figure]:
    jobs = lab.scaled(bulk.JOBS)
    with Anabranch(lab) as server:
        rate = _run("Rust", server, 256, 0, f"--suspend {jobs}")["per_second"]
        yield Figure("Jobs that are enqueued, run and left waiting", rate, "/s")
        yield peak_memory(server, f"with {jobs:,} waiting jobs")
        _until_compacted(server)
        before = server.cpu_seconds()
        time.sleep(IDLE_SECONDS)
        share = 100 * (server.cpu_seconds() - before) / IDLE_SECONDS
        yield Figure("CPU while they wait", share, "% of a core", at_most=0.5)
        server.crash()
        seconds = _run("Rust", server, 1, 0, "--resume")["seconds"]
        yield Figure("Waking one of them after a restart", 1000 * seconds, "ms")


def _until_compacted(server: Anabranch, patience: int = 120) -> None:
    """The store works on what was written for a while, which is no cost of waiting."""
    for _ in range(patience):
        before = server.cpu_seconds()
        time.sleep(1)
        if server.cpu_seconds() - before < 0.05:
            return
