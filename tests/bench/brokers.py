"""The Rust worker pool on Redis and on NATS, beside what a user of those would otherwise run."""

from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

from . import queues
from .rounds import Comparison
from .servers import Lab, Redis, Server, output

ROOT = Path(__file__).parents[2]


class Nats(Server):
    """It has its default settings, and so does not sync before it answers."""

    def command(self) -> Sequence[object]:
        program = output([ROOT / "scripts" / "brokers", "path", "nats-server"]).strip()
        place = ["--addr", "127.0.0.1", "--port", self.port, "--store_dir", self.data]
        return [program, *place, "--jetstream", "--log", "/dev/null"]


@cache
def _load() -> Path:
    build = "cargo build --quiet --locked --release -p anabranch --features redis,nats"
    output([*build.split(), "--example", "broker-load", "--manifest-path", ROOT / "Cargo.toml"])
    return ROOT / "target" / "release" / "examples" / "broker-load"


def on_redis(lab: Lab) -> float:
    with Redis(lab) as redis:
        return float(output([_load(), "redis", f"redis://127.0.0.1:{redis.port}", lab.seconds]))


def on_nats(lab: Lab, kind: str = "nats") -> float:
    with Nats(lab) as nats:
        return float(output([_load(), kind, f"nats://127.0.0.1:{nats.port}", lab.seconds]))


ROWS = {
    "redis-jobs": Comparison("Jobs on Redis", "/s", on_redis, "BullMQ", queues.bullmq, 2),
    "redis-jobs-chasqui": Comparison(
        "Jobs on Redis", "/s", on_redis, "ChasquiMQ", queues.chasquimq, None
    ),
    "nats-jobs": Comparison(
        "Jobs on NATS", "/s", on_nats, "bare async-nats", partial(on_nats, kind="bare-nats"), None
    ),
}
