"""The types of `SyncClient` and its handles, which are those of the async classes unawaited."""

import ast
import re
import subprocess
import sys
from collections.abc import Iterator
from importlib.util import resolve_name
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1] / "src/anabranch"
STUB = SOURCE / "sync.pyi"

MODULES = {
    "Client": "client",
    "Consumer": "consumer",
    "Follower": "follow",
    "Job": "jobs.job",
    "JobHandle": "jobs.handle",
    "PendingAck": "producer.ledger",
    "Queue": "jobs.queue",
    "StreamHandle": "stream",
    "StreamProducer": "producer.stream_producer",
    "WorkerPool": "jobs.pool",
}
MADE_BY_USERS = ("Client", "WorkerPool")
PROTOCOLS = ("__aenter__", "__aexit__", "__aiter__", "__anext__")
HEAD = '''"""The types of the blocking handles. Generated."""

from collections.abc import Iterator
import logging
from typing import Any, ParamSpec, TypeVar

from anabranch.producer.ledger import Ack
'''

_VARIABLES = 'T = TypeVar("T")\nP = ParamSpec("P")'
_TIDY_IMPORTS = ("--select=F401,I", "--config=lint.isort.split-on-trailing-comma=false")

Function = ast.FunctionDef | ast.AsyncFunctionDef


def sync_types() -> str:
    imports: list[str] = []
    classes: list[str] = []
    for name, module in MODULES.items():
        tree = ast.parse((SOURCE / f"{module.replace('.', '/')}.py").read_text())
        imports += names_in(tree, f"anabranch.{module}")
        (kind,) = (node for node in tree.body if getattr(node, "name", None) == name)
        assert isinstance(kind, ast.ClassDef)
        classes.append(blocking_class(kind))
    text = "\n".join([HEAD, *sorted(set(imports)), _VARIABLES, *classes])
    return ruff("format", ruff("check", text, "--fix-only", "--unsafe-fixes", *_TIDY_IMPORTS))


def names_in(tree: ast.Module, module: str) -> Iterator[str]:
    """Imports of all that a module's annotations can name. Ruff then drops the unused ones."""
    for node in tree.body:
        if isinstance(node, ast.ImportFrom):
            relative = "." * node.level + (node.module or "")
            source = resolve_name(relative, module.rpartition(".")[0])
            yield from (f"from {source} import {ast.unparse(alias)}" for alias in node.names)
        elif isinstance(node, ast.ClassDef):
            yield f"from {module} import {node.name}"


def blocking_class(kind: ast.ClassDef) -> str:
    functions = [node for node in kind.body if isinstance(node, Function)]
    overloaded = {each.name for each in functions if "overload" in decorators(each)}
    stored = (node for node in ast.walk(kind) if isinstance(node, ast.Attribute))
    attributes = {
        node.attr
        for node in stored
        if isinstance(node.ctx, ast.Store) and ast.unparse(node.value) == "self"
    }
    # An overload has no docstring of its own, so it gets that of its implementation.
    docstrings = {each.name: ast.get_docstring(each) for each in functions}
    lines = [f'"""A `{kind.name}` whose calls block: leave out each `await` and `async`."""']
    if kind.name != "PendingAck":
        lines += [f"{name}: Any" for name in sorted(attributes) if not name.startswith("_")]
    for function in functions:
        is_public = not function.name.startswith("_") or function.name in PROTOCOLS
        is_constructor = function.name == "__init__" and kind.name in MADE_BY_USERS
        is_hidden = function.name in overloaded and "overload" not in decorators(function)
        if kind.name == "PendingAck":
            # Its other members are for the SDK's own use.
            is_public = function.name == "result"
        if (is_public or is_constructor) and not is_hidden:
            lines += blocking_function(function, docstrings[function.name])
    bases = ", ".join(map(ast.unparse, kind.bases))
    return f"class Sync{kind.name}({bases}):\n" + "".join(f"    {line}\n" for line in lines)


def blocking_function(function: Function, docstring: str | None) -> list[str]:
    name = function.name.replace("__a", "__") if function.name in PROTOCOLS else function.name
    result = ast.unparse(function.returns) if function.returns else "None"
    if isinstance(function, ast.FunctionDef):
        # A plain method that gives something to await is awaited like an async one.
        result = re.sub(
            r"^Coroutine\[Any, Any, (.*)\]$", r"\1", result.replace("PendingAck", "Ack")
        )
    signature = f"({ast.unparse(function.args)}) -> {result}".replace("AsyncIterator", "Iterator")
    signature = re.sub(rf"'?\b({'|'.join(MODULES)})\b'?", r"Sync\1", signature)
    marks = [f"@{each.removeprefix('cached_')}" for each in decorators(function)]
    # Editors show the stub's docstring, since `sync.py` has no such method to look at.
    end = "\n" if docstring and "\n" in docstring else ""
    body = f'"""{docstring}{end}"""' if docstring else "..."
    return [*marks, f"def {name}{signature}:", *(f"    {line}" for line in body.splitlines())]


def decorators(function: Function) -> list[str]:
    return [ast.unparse(each) for each in function.decorator_list]


def ruff(command: str, text: str, *options: str) -> str:
    words = [sys.executable, "-m", "ruff", command, "--quiet", f"--stdin-filename={STUB}", *options]
    return subprocess.run(words, input=text, capture_output=True, text=True, check=True).stdout
