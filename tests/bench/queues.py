"""Jobs that are both enqueued and completed."""

import json

from . import peers
from .servers import Anabranch, Lab, Redis, output, require


def jobs(lab: Lab) -> float:
    with Anabranch(lab) as server:
        measured = server.bench(f"jobs --seed 1 --seconds {lab.seconds}")
        server.crash()
        counts = json.loads(output(server.client("queue show bench-1")))["counts"]
        require(counts["succeeded"] == measured["count"], "a crash changed the number of jobs")
        return float(measured["per_second"])


def bullmq(lab: Lab) -> float:
    with Redis(lab) as redis:
        return float(output(["node", peers.bullmq(), redis.port, lab.seconds]))
