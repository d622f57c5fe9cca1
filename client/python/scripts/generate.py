"""Writes src/anabranch/v1 from the .proto files, and sync.pyi from the async classes.

With --check, it says whether they are current.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from sync_types import STUB, sync_types

PACKAGE = Path(__file__).resolve().parents[1]
PROTO = PACKAGE.parents[1] / "proto"
GENERATED = PACKAGE / "src/anabranch/v1"


def generate(into: Path) -> Path:
    sources = sorted(PROTO.glob("anabranch/v1/*.proto"))
    options = [f"-I{PROTO}", f"--python_out={into}", f"--pyi_out={into}"]
    subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *options, *sources], check=True)
    folder = into / "anabranch/v1"
    (folder / "__init__.py").write_text('"""The messages of the gRPC protocol. Generated."""\n')
    return folder


def contents(folder: Path) -> dict[str, str]:
    return {file.name: file.read_text() for file in folder.glob("*.py*")}


with tempfile.TemporaryDirectory() as scratch:
    fresh = generate(Path(scratch))
    if "--check" not in sys.argv:
        shutil.rmtree(GENERATED, ignore_errors=True)
        shutil.copytree(fresh, GENERATED)
        STUB.write_text(sync_types())
    elif contents(fresh) != contents(GENERATED):
        sys.exit("the Python protobuf code is out of date: run `make generate`")
    elif STUB.read_text() != sync_types():
        sys.exit("the types of SyncClient are out of date: run `make generate`")
