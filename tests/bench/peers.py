"""Installs the systems that we are compared with, once, into the user's cache."""

import os
import shutil
import subprocess
import venv
from functools import cache
from pathlib import Path

HERE = Path(__file__).parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "anabranch" / "bench"


def redis(program: str) -> Path:
    return _from_conda("redis", "redis-server=8") / program


def wrk() -> Path:
    if not shutil.which("wrk") and shutil.which("apt-get"):
        sudo = ["sudo"] if os.geteuid() else []
        subprocess.run([*sudo, "apt-get", "install", "-y", "-qq", "wrk"], check=True)
    found = shutil.which("wrk")
    if not found:
        raise SystemExit("install wrk with your package manager, then run this again")
    return Path(found)


def durable_streams() -> Path:
    program = CACHE / "bin" / "durable-streams-server"
    if not program.exists():
        install = ["cargo", "install", "--locked", "durable-streams@0.1.5"]
        subprocess.run([*install, "--root", str(CACHE)], check=True)
    return program


def with_npm_packages(path: str) -> Path:
    """A file of this folder, once the packages of its lock file are installed."""
    installed, lock = HERE / "node_modules" / ".package-lock.json", HERE / "package-lock.json"
    if not installed.exists() or installed.stat().st_mtime < lock.stat().st_mtime:
        install = ["npm", "ci", "--no-audit", "--no-fund"]
        subprocess.run(install, cwd=HERE, stdout=subprocess.DEVNULL, check=True)
    return HERE / path


def bullmq() -> Path:
    return with_npm_packages("bullmq.js")


def python() -> Path:
    """ChasquiMQ needs an older redis-py than the one that we measure, so it cannot share .venv."""
    prefix, wanted = CACHE / "python", HERE / "python" / "peers.txt"
    installed = prefix / wanted.name
    if not installed.exists() or installed.read_text() != wanted.read_text():
        venv.create(prefix, clear=True, with_pip=True)
        install = ["install", "--quiet", "--disable-pip-version-check", "-r", str(wanted)]
        subprocess.run([str(prefix / "bin" / "pip"), *install], check=True)
        shutil.copy(wanted, installed)
    return prefix / "bin" / "python"


@cache
def chasquimq_load() -> Path:
    """Cargo builds it again only if it has changed."""
    target = CACHE / "chasqui"
    build = ["cargo", "build", "--quiet", "--locked", "--release", "--target-dir", str(target)]
    subprocess.run(["nice", *build], cwd=HERE / "chasqui", check=True)
    return target / "release" / "chasqui-load"


def _from_conda(name: str, package: str) -> Path:
    prefix = CACHE / name
    install = [str(HERE.parents[1] / "scripts" / "conda"), str(prefix), package]
    if not (prefix / "bin").exists() and subprocess.run(install, check=False).returncode:
        raise SystemExit(f"{package} comes from conda-forge, which needs micromamba on the PATH")
    return prefix / "bin"
