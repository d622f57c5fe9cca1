"""What a graph streams, as the records that a job's readers get.

`astream` does not say which task wrote a custom event, and gives a task's events out of step with
its saves. So this listens where LangGraph has a parent graph listen to a subgraph. Those hooks are
not public, which is why the extra allows only one minor version of LangGraph.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Any, Literal, NamedTuple

import pydantic_core
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessageChunk
from langchain_core.runnables import RunnableConfig
from langgraph._internal._config import merge_configs
from langgraph._internal._constants import (
    CONFIG_KEY_RUNTIME,
    CONFIG_KEY_STREAM,
    CONFIG_KEY_TASK_ID,
    ERROR,
    ERROR_SOURCE_NODE,
    INTERRUPT,
    NS_END,
    NS_SEP,
    NULL_TASK_ID,
    RETURN,
)
from langgraph.config import get_config
from langgraph.constants import END
from langgraph.pregel._messages import StreamMessagesHandler
from langgraph.pregel.debug import map_task_result_writes
from langgraph.pregel.protocol import StreamChunk, StreamProtocol
from langgraph.runtime import Runtime
from langgraph.store.base import BaseStore

from ..values import JSON, Data
from .error_handlers import is_handler

StreamMode = Literal["messages", "updates", "custom"]

_LARGEST_EVENT_BYTES = 1 << 20
"""A record that the server refused for its size would fail the job."""
_WIRING = ("__", "branch:", "join:")
"""How the names of LangGraph's own channels begin."""


class Started(NamedTuple):
    task: str
    node: str
    checkpoint_ns: str
    caller: str | None
    """For a task of a subgraph, the task that runs that subgraph."""


class Wrote(NamedTuple):
    task: str
    data: Data


class Returned(NamedTuple):
    """The task's writes are on their way to the checkpointer, if its graph has one."""

    task: str
    update: dict[str, Any] | None
    """This is `None` if the task failed or was interrupted."""


Event = Started | Wrote | Returned


def listening(
    config: RunnableConfig,
    store: BaseStore | None,
    modes: Collection[StreamMode],
    hear: Callable[[Event], object],
) -> RunnableConfig:
    """A config under which a graph calls `hear` as things happen, on whichever thread they do."""

    def on_task(chunk: StreamChunk) -> None:
        path, _, task = chunk
        if "result" in task:
            has_ended = task["error"] is None and not task["interrupts"]
            hear(Returned(task["id"], task["result"] if has_ended else None))
        else:
            caller = _running_task() if path else None
            hear(Started(task["id"], task["name"], NS_SEP.join(path), caller))

    def on_message(chunk: StreamChunk) -> None:
        message, metadata = chunk[2]
        # Whole messages come with a node's update. Which of them LangGraph would also stream here
        # depends on what this process has seen, and so would differ after a crash.
        if isinstance(message, BaseMessageChunk):
            data = {"id": message.id, "content": message.content}
            if tool_calls := getattr(message, "tool_call_chunks", None):
                data["tool_call_chunks"] = tool_calls
            task = metadata["langgraph_checkpoint_ns"].rpartition(NS_END)[2]
            hear(Wrote(task, record("messages", data, node=metadata["langgraph_node"])))

    def on_custom(data: object) -> None:
        if "custom" in modes and (task := _running_task()):
            node = get_config()["metadata"]["langgraph_node"]
            hear(Wrote(task, record("custom", data, node=node)))

    callbacks: list[BaseCallbackHandler] = [_ErrorHandlerListener(hear)]
    if "messages" in modes:
        callbacks.append(StreamMessagesHandler(on_message, subgraphs=True))
    hooks = {
        CONFIG_KEY_STREAM: StreamProtocol(on_task, {"tasks"}),
        CONFIG_KEY_RUNTIME: Runtime(store=store, stream_writer=on_custom),
    }
    return merge_configs(config, {"configurable": hooks, "callbacks": callbacks})


class _ErrorHandlerListener(BaseCallbackHandler):
    """LangGraph announces the start of every task except that of a node's `error_handler`."""

    run_inline = ignore_llm = ignore_chat_model = True

    def __init__(self, hear: Callable[[Event], object]) -> None:
        self._hear = hear

    def on_chain_start(self, *_: Any, metadata: dict[str, Any] | None = None, **__: Any) -> None:
        if metadata and is_handler(metadata):
            # The handler's namespace lies within that of the task that failed.
            *path, _failed, own = metadata["langgraph_checkpoint_ns"].split(NS_SEP)
            node, task = own.split(NS_END)
            self._hear(Started(task, node, NS_SEP.join(path), _running_task() if path else None))


def _running_task() -> str | None:
    try:
        task: str | None = get_config().get("configurable", {}).get(CONFIG_KEY_TASK_ID)
    except RuntimeError:
        return None
    return task


def has_ended(task: str, writes: Sequence[tuple[str, Any]]) -> bool:
    """Whether these writes end their task. A `Command` saves its own under no task."""
    channels = {channel for channel, _ in writes}
    is_unhandled_error = ERROR in channels and ERROR_SOURCE_NODE not in channels
    return not (task == NULL_TASK_ID or INTERRUPT in channels or is_unhandled_error)


def update_of(writes: Sequence[tuple[str, Any]]) -> dict[str, Any] | None:
    """What `Returned` says of the task that made these writes."""
    if any(channel in (ERROR, INTERRUPT) for channel, _ in writes):
        return None
    return map_task_result_writes(
        [each for each in writes if each[0] in (RETURN, END) or not each[0].startswith(_WIRING)]
    )


def update_record(node: str, update: dict[str, Any]) -> Data:
    """A function of the functional API has a return value in place of an update."""
    return record("updates", update.get(RETURN, update.get(END, update)), node=node)


def subgraph_name(checkpoint_ns: str) -> str:
    """The nodes that lead to a subgraph. A part with no task's id may only count a node's calls."""
    nodes = (
        part.partition(NS_END)[0] for part in checkpoint_ns.split(NS_SEP) if not part.isdigit()
    )
    return " > ".join(nodes) or checkpoint_ns


def record(type: str, data: object, **about: object) -> Data:
    """A state may hold anything, so what has no form in JSON is shown as its `repr`."""
    event = {"type": type, **about}
    try:
        encoded = pydantic_core.to_json(
            {**event, "data": data}, bytes_mode="base64", inf_nan_mode="null", fallback=repr
        )
    except ValueError as error:
        return Data.of({**event, "omitted": f"it cannot be made JSON: {error}"})
    if len(encoded) > _LARGEST_EVENT_BYTES:
        return Data.of({**event, "omitted": f"it has {len(encoded)} bytes"})
    return Data(encoded, JSON)
