"""A node's `error_handler` runs as a task that LangGraph treats unlike any other."""

from collections.abc import Mapping
from typing import Any

from langgraph.pregel._algo import task_path_str

from .codec import Writes

_PATH_END = ("node_error_handler", False)
"""A handler's path is that of the task that failed, followed by this."""
_PATH_END_TEXT = "".join(f", {task_path_str(part)}" for part in _PATH_END)


def is_handler(metadata: Mapping[str, Any]) -> bool:
    return tuple(metadata.get("langgraph_path", ()))[-len(_PATH_END) :] == _PATH_END


def settle(stored: list[Writes]) -> list[Writes]:
    """Gives each finished handler's writes to the task that failed, in place of its error.

    On a resume LangGraph runs the handler of every stored error, even one that has finished.
    """
    finished = {
        it.task_path.removesuffix(_PATH_END_TEXT): it
        for it in stored
        if it.task_path.endswith(_PATH_END_TEXT) and it.writer and it.writer.has_ended
    }
    failed = {it.task_path: it.task_id for it in stored if it.task_path in finished}
    others = [it for it in stored if it.task_path.removesuffix(_PATH_END_TEXT) not in failed]
    return others + [finished[path]._replace(task_id=id) for path, id in failed.items()]
