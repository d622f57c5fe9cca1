"""LangGraph's checkpointer interface. Values are encoded and decoded on the caller's thread."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import aclosing
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
    get_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import SerializerProtocol

from ..blocking import blocking, unwrap, wait_for
from ..client import Client
from ..errors import InvalidError
from ..threads import background_loop
from .codec import Codec, Header, Loaded, Writer, config_of
from .history import Deltas, read_deltas
from .log import Change, Log
from .store import Search, Store

if TYPE_CHECKING:
    from ..sync import SyncClient

T = TypeVar("T")
Write = Callable[[], Coroutine[Any, Any, None]]
"""Stores what has been encoded. It must run on the event loop for which it was made."""


class AnabranchSaver(BaseCheckpointSaver[int]):
    """Keeps a graph's checkpoints in the namespace of `client`, and needs no set-up.

    Either kind of client serves both async and sync graphs. Any number of threads, event loops
    and processes may use one saver, or one of LangGraph's threads.
    """

    def __init__(
        self, client: "Client | SyncClient", *, serde: SerializerProtocol | None = None
    ) -> None:
        super().__init__(serde=serde)
        if not isinstance(handle := unwrap(client), Client):
            raise TypeError(f"a saver takes a Client or a SyncClient, and not {client!r}")
        self._store = Store(handle._caller, self._codec.cipher)

    @property
    def _codec(self) -> Codec:
        # LangGraph copies a saver to give it a stricter serializer.
        return Codec(self.serde)

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        loaded = await self._load(_search_for_one(config))
        return loaded and self._codec.load_tuple(loaded)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        loaded = self._wait(partial(self._load, _search_for_one(config)))
        return loaded and self._codec.load_tuple(loaded)

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        search, codec = _search(config, filter, before, limit), self._codec
        async with aclosing(self._store.search(search, codec)) as found:
            async for loaded in found:
                yield codec.load_tuple(loaded)

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        search, codec = _search(config, filter, before, limit), self._codec
        return map(codec.load_tuple, blocking(self._store.search(search, codec), self._loop))

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        await self._put(asyncio.get_running_loop(), config, checkpoint, metadata, new_versions)()
        return config_of(*place_of(config), checkpoint["id"])

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        self._wait(self._put(self._loop(), config, checkpoint, metadata, new_versions))
        return config_of(*place_of(config), checkpoint["id"])

    async def aput_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        await self._put_writes(asyncio.get_running_loop(), config, writes, task_id, task_path)()

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        self._wait(self._put_writes(self._loop(), config, writes, task_id, task_path))

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        return self._load_deltas(await self._read_deltas(config, channels))

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        return self._load_deltas(self._wait(partial(self._read_deltas, config, channels)))

    async def adelete_thread(self, thread_id: str) -> None:
        await self._store.delete(str(thread_id))

    def delete_thread(self, thread_id: str) -> None:
        self._wait(partial(self.adelete_thread, thread_id))

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        """No index leads from a run to its thread, so this reads every thread's log."""
        await self._store.delete_runs(_ids("run_ids", run_ids), self._codec)

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        self._wait(partial(self.adelete_for_runs, run_ids))

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        await self._store.copy(str(source_thread_id), str(target_thread_id))

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        self._wait(partial(self.acopy_thread, source_thread_id, target_thread_id))

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        """`keep_latest` also keeps the ancestors from which a `DeltaChannel` is rebuilt."""
        if strategy not in ("keep_latest", "delete"):
            raise InvalidError(f"a prune's strategy is keep_latest or delete, and not {strategy!r}")
        for thread in _ids("thread_ids", thread_ids):
            if strategy == "delete":
                await self._store.delete(thread)
            else:
                await self._store.keep_latest(thread, self._codec)

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        self._wait(partial(self.aprune, thread_ids, strategy=strategy))

    def _loop(self) -> asyncio.AbstractEventLoop:
        """The event loop that serves the calls of sync graphs."""
        return background_loop()

    def _wait(self, begin: Callable[[], Coroutine[Any, Any, T]]) -> T:
        return wait_for(begin, self._loop())

    def _log(self, loop: asyncio.AbstractEventLoop, config: RunnableConfig) -> Log:
        return self._store.log(loop, *place_of(config))

    async def _load(self, search: Search) -> Loaded | None:
        async with aclosing(self._store.search(search, self._codec)) as found:
            return await anext(found, None)

    def _put(
        self,
        loop: asyncio.AbstractEventLoop,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> Write:
        log, parent_id = self._log(loop, config), _checkpoint_id(config)
        codec, recent = self._codec, log.recent
        parent = recent.fields if recent.id == parent_id else {}
        header = Header(parent_id, checkpoint, get_checkpoint_metadata(config, metadata))
        unchanged = codec.unchanged(parent, checkpoint, new_versions)
        fields = codec.dump_checkpoint(*place_of(config), header, unchanged)
        return partial(log.append, Change(checkpoint["id"], True, fields))

    def _put_writes(
        self,
        loop: asyncio.AbstractEventLoop,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str,
        writer: Writer | None = None,
    ) -> Write:
        if (id := _checkpoint_id(config)) is None:
            raise InvalidError("writes belong to a checkpoint, and the config has no checkpoint_id")
        fields = self._codec.dump_writes(task_id, task_path, writes, writer)
        return partial(self._log(loop, config).append, Change(id, False, fields))

    async def _read_deltas(self, config: RunnableConfig, channels: Sequence[str]) -> Deltas:
        log, id = self._log(asyncio.get_running_loop(), config), _checkpoint_id(config)
        return await log.read(lambda view: read_deltas(view, self._codec, id, channels))

    def _load_deltas(self, deltas: Deltas) -> Mapping[str, DeltaChannelHistory]:
        codec, histories = self._codec, {}
        for channel, (seed, writes) in deltas.items():
            histories[channel] = DeltaChannelHistory(writes=codec.load_writes(writes))
            if seed is not None:
                histories[channel]["seed"] = codec.load(seed)
        return histories


def place_of(config: RunnableConfig) -> tuple[str, str]:
    """The thread and the checkpoint namespace that a config names."""
    configurable = config.get("configurable", {})
    if (thread := configurable.get("thread_id")) is None:
        raise InvalidError('a checkpointer needs a config like {"configurable": {"thread_id": ID}}')
    return str(thread), configurable.get("checkpoint_ns") or ""


def _checkpoint_id(config: RunnableConfig | None) -> str | None:
    id = (config or {}).get("configurable", {}).get("checkpoint_id")
    return str(id) if id else None


def _search_for_one(config: RunnableConfig) -> Search:
    return Search(*place_of(config), _checkpoint_id(config))


def _search(
    config: RunnableConfig | None,
    metadata: Mapping[str, Any] | None,
    before: RunnableConfig | None,
    limit: int | None,
) -> Search:
    # A config without a thread is refused, since a missing id must not list everyone's threads.
    thread = place_of(config)[0] if config else None
    checkpoint_ns = config["configurable"].get("checkpoint_ns") if config else None
    id, before_id = _checkpoint_id(config), _checkpoint_id(before)
    return Search(thread, checkpoint_ns, id, before_id, metadata, limit)


def _ids(what: str, ids: Sequence[str]) -> set[str]:
    if isinstance(ids, str):
        raise TypeError(f"{what} is a list of ids, and not one string")
    return set(map(str, ids))
