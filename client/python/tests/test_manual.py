"""The installation and the code that docs/python-sdk.md shows."""

import re
import shutil
import subprocess
import sys

import pytest
from harness import ROOT, environment

PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-index", "--no-deps", "--no-build-isolation"]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def as_wheel(checkout):
    run(*PIP, "wheel", *OFFLINE, "--wheel-dir", checkout / "dist", checkout / "client/python")
    return next(checkout.glob("dist/*.whl"))


def as_git_url(checkout):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "SDK"]):
        run("git", *identity, *words, cwd=checkout)
    return f"git+{checkout.as_uri()}#subdirectory=client/python"


def manuals_program():
    """The first block is a whole program. The others go on inside its `async with`."""
    manual = (ROOT / "docs/python-sdk.md").read_text()
    first, *rest = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    body, end = first.split("\n\n\nasyncio.run")
    more = "".join(f"        {line}\n" for block in rest for line in block.splitlines())
    return f"{body}\n{more}\nasyncio.run{end}"


@pytest.mark.parametrize("package", [as_wheel, as_git_url])
def test_it_installs_from_its_own_folder_alone_and_runs_the_manual(own_server, tmp_path, package):
    checkout, site = tmp_path / "checkout", tmp_path / "site"
    shutil.copytree(ROOT / "client/python", checkout / "client/python")
    run(*PIP, "install", *OFFLINE, "--target", site, package(checkout))
    assert (site / "anabranch/py.typed").exists()
    (metadata,) = site.glob("anabranch-*.dist-info")
    assert (metadata / "licenses/LICENSE").read_text() == (ROOT / "LICENSE").read_text()
    assert (ROOT / "client/python/README.md").read_text() in (metadata / "METADATA").read_text()

    program = f"{manuals_program()}\nimport anabranch\nprint(anabranch.__file__)"
    settings = environment(ANABRANCH_URL=own_server.url, PYTHONPATH=str(site))
    assert run(sys.executable, "-W", "error", "-c", program, env=settings).splitlines() == [
        "() Planning",
        "('research',) Found it",
        "() Done",
        "HELLO",
        "search Rivers",
        "finished with three sources",
        "receipt for ada@example.com",
        "all about rivers: approved, with a receipt for editor@example.com",
        str(site / "anabranch/__init__.py"),
    ]
