"""Jobs of empty steps on Restate, with the handler and its callers in one Node process.

Restate asks GitHub for its latest release whenever it starts, and no setting stops that. So each
measurement is a process of its own, in a network namespace that has nothing but loopback.
"""

import fcntl
import json
import platform
import socket
import struct
import sys
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from . import peers
from .servers import START_SECONDS, BenchError, Lab, Server, free_port, output, require

STEPS = 10
# Of 1, 4 and the default of 24, this was the fastest on two cores.
PARTITIONS = 1
SUCCEEDED = "SELECT count(*) AS jobs FROM sys_invocation WHERE completion_result = 'success'"
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


class _Restate(Server):
    def __init__(self, lab: Lab) -> None:
        super().__init__(lab)
        self.admin_port, self.node_port = free_port(), free_port()

    def command(self) -> Sequence[object]:
        # Its log server syncs each batch before it acknowledges it. That is the default, too.
        settings = self.data / "restate.toml"
        settings.write_text(f"""
            base-dir = {json.dumps(str(self.data))}
            disable-telemetry = true
            log-filter = "error"
            default-num-partitions = {PARTITIONS}
            listen-mode = "tcp"
            bind-ip = "127.0.0.1"
            advertised-host = "127.0.0.1"
            bind-port = {self.node_port}
            ingress.bind-address = "127.0.0.1:{self.port}"
            admin.bind-address = "127.0.0.1:{self.admin_port}"
            log-server.rocksdb-disable-wal-fsync = false
        """)
        processor = "arm64" if platform.machine() == "aarch64" else "x64"
        program = f"node_modules/@restatedev/restate-server-linux-{processor}/bin/restate-server"
        return [peers.with_npm_packages(program), "--no-logo", "--config-file", settings]

    def query(self, sql: str) -> Any:
        headers = {"Content-Type": "application/json", "Accept": "application/json"}
        with closing(HTTPConnection("127.0.0.1", self.admin_port, START_SECONDS)) as connection:
            connection.request("POST", "/query", json.dumps({"query": sql}), headers)
            reply = connection.getresponse()
            body = reply.read()
        require(reply.status == 200, f"Restate answered a query with {body[:300]!r}")
        return json.loads(body)["rows"]

    def await_succeeded(self, jobs: int) -> None:
        """Its ports open before its partitions have started and have replayed their logs."""
        deadline, found = time.monotonic() + 2 * START_SECONDS, None
        while found != jobs:
            require(time.monotonic() < deadline, f"Restate has {found} of {jobs} finished jobs")
            time.sleep(0.1)
            with suppress(OSError, BenchError):
                found = self.query(SUCCEEDED)[0]["jobs"]


def steps(lab: Lab, at_once: int) -> float:
    """Steps a second. Each result is checked, and the jobs are counted again after a crash."""
    # The packages are installed while there is a network.
    peers.with_npm_packages("restate.js")
    offline = ["unshare", "--map-root-user", "--net", sys.executable, "-m", __name__]
    return float(output([*offline, lab.binary, lab.folder, lab.seconds, at_once]))


def _measure_offline(lab: Lab, at_once: int) -> float:
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    with _Restate(lab) as server:
        server.await_succeeded(0)
        load = [server.port, server.admin_port, at_once, STEPS, lab.seconds]
        measured = json.loads(output(["node", peers.with_npm_packages("restate.js"), *load]))
        server.crash()
        server.await_succeeded(measured["jobs"])
        return float(measured["per_second"])


if __name__ == "__main__":
    binary, folder, seconds, at_once = sys.argv[1:]
    print(_measure_offline(Lab(Path(binary), Path(folder), float(seconds)), int(at_once)))
