"""The LangGraph checkpointer beside LangGraph's own for PostgreSQL, and the cost of a load."""

from functools import partial

from .cluster import Postgres
from .figures import FLAT
from .python_rows import run
from .rounds import Comparison
from .servers import Anabranch, Lab


def steps(lab: Lab, work: str, at_once: int) -> float:
    with Anabranch(lab) as server:
        return float(run("checkpoints", server.url, work, at_once, lab.seconds)["per_second"])


def postgres_steps(lab: Lab, work: str, at_once: int) -> float:
    with Postgres(lab) as server:
        measured = run("checkpoints", server.store, work, at_once, lab.seconds, is_peer=True)
        return float(measured["per_second"])


def load(lab: Lab, checkpoints: int) -> float:
    """The server is killed first, so the checkpoint is one that has outlasted a crash."""
    with Anabranch(lab) as server:
        run("checkpoint_loads", server.url, "fill", checkpoints)
        server.crash()
        return 1000 * float(run("checkpoint_loads", server.url, "load", checkpoints)["seconds"])


def _beside_postgres(what: str, work: str, at_once: int) -> Comparison:
    ours, theirs = (partial(side, work=work, at_once=at_once) for side in (steps, postgres_steps))
    return Comparison(f"LangGraph: {what}", "/s", ours, "PostgresSaver", theirs, 2)


ROWS = {
    "langgraph-saver": _beside_postgres("saved steps, 32 threads", "saver", 32),
    "langgraph-saver-one": _beside_postgres("saved steps, one thread", "saver", 1),
    "langgraph-graph": _beside_postgres("a graph's steps, 32 threads", "graph", 32),
    "langgraph-graph-one": _beside_postgres("a graph's steps, one thread", "graph", 1),
    "langgraph-load": Comparison(
        "LangGraph: a load behind 10,000 checkpoints",
        "ms",
        partial(load, checkpoints=10_000),
        "behind 10",
        partial(load, checkpoints=10),
        FLAT,
    ),
}
