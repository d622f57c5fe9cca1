"""Jobs that are both enqueued and completed."""

from . import peers
from .servers import Anabranch, Lab, Redis, output


def jobs(lab: Lab) -> float:
    with Anabranch(lab) as server:
        return float(server.bench(f"jobs --seconds {lab.seconds}")["per_second"])


def bullmq(lab: Lab) -> float:
    with Redis(lab) as redis:
        return float(output(["node", peers.bullmq(), redis.port, lab.seconds]))
