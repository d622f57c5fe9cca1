"""Between LangGraph's checkpoints and writes, and the fields of a log's entries."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import ormsgpack
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    PendingWrite,
)
from langgraph.checkpoint.serde.base import CipherProtocol, SerializerProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer

from .names import to_bytes, to_text
from .sharing import Stored
from .view import Group

THREAD, NAMESPACE, HEADER, WRITES = "t", "n", "h", "w"
CHANNEL = "."
"""The field of a channel's value is this and the channel's name."""


class Header(NamedTuple):
    """All of a checkpoint but its channels' values."""

    parent_id: str | None
    checkpoint: Checkpoint
    metadata: CheckpointMetadata


class Writer(NamedTuple):
    """Marks the writes that were made under a job."""

    leg: str
    attempt: str
    has_ended: bool
    """Whether the task is over, and will not run again as it does after an interrupt."""


class Writes(NamedTuple):
    """What one call of `put_writes` stored."""

    task_id: str
    task_path: str
    values: list[tuple[str, bytes]]
    writer: Writer | None


class Loaded(NamedTuple):
    """A checkpoint that has yet to be decoded, which need not happen on the event loop."""

    id: str
    fields: dict[str, bytes]
    writes: list[Writes]


class Codec:
    def __init__(self, serde: SerializerProtocol) -> None:
        self._serde = serde
        self.cipher: CipherProtocol | None = None
        # Encrypted values have no bytes in common, so whole pages are encrypted in their place.
        if type(serde) is EncryptedSerializer:
            self._serde, self.cipher = serde.serde, serde.cipher

    def dump(self, value: object) -> bytes:
        kind, data = self._serde.dumps_typed(value)
        return b"%s\0%s" % (kind.encode(), data)

    def load(self, field: bytes) -> Any:
        kind, _, data = field.partition(b"\0")
        return self._serde.loads_typed((kind.decode(), data))

    def unchanged(
        self, parent: Mapping[str, Stored], checkpoint: Checkpoint, new_versions: ChannelVersions
    ) -> dict[str, bytes]:
        """The parent's bytes for each channel that need not be encoded again.

        The versions are compared too, because LangGraph names no new ones when it stores the copy
        of a checkpoint under that checkpoint's parent.
        """
        candidates = checkpoint["channel_values"].keys() - new_versions.keys()
        if not (parent and candidates):
            return {}
        old = Header(*self.load(parent[HEADER].data)).checkpoint["channel_versions"]
        new = checkpoint["channel_versions"]
        return {
            channel: parent[CHANNEL + channel].data
            for channel in candidates
            if CHANNEL + channel in parent and old.get(channel) == new.get(channel)
        }

    def dump_checkpoint(
        self, thread: str, checkpoint_ns: str, header: Header, unchanged: Mapping[str, bytes]
    ) -> dict[str, bytes]:
        parent_id, checkpoint, metadata = header
        fields = {
            THREAD: to_bytes(thread),
            NAMESPACE: to_bytes(checkpoint_ns),
            HEADER: self.dump([parent_id, {**checkpoint, "channel_values": {}}, metadata]),
        }
        for channel, value in checkpoint["channel_values"].items():
            fields[CHANNEL + channel] = unchanged.get(channel) or self.dump(value)
        return fields

    def dump_writes(
        self, task_id: str, task_path: str, writes: Sequence[tuple[str, Any]], writer: Writer | None
    ) -> dict[str, bytes]:
        values = [(channel, self.dump(value)) for channel, value in writes]
        return {WRITES: ormsgpack.packb((task_id, task_path, values, writer and tuple(writer)))}

    async def read_header(self, group: Group) -> Header:
        return Header(*self.load(await read_field(group, HEADER)))

    def load_tuple(self, loaded: Loaded) -> CheckpointTuple:
        fields = loaded.fields
        parent_id, checkpoint, metadata = self.load(fields[HEADER])
        for name, field in fields.items():
            if name.startswith(CHANNEL):
                checkpoint["channel_values"][name.removeprefix(CHANNEL)] = self.load(field)
        thread, checkpoint_ns = to_text(fields[THREAD]), to_text(fields[NAMESPACE])
        return CheckpointTuple(
            config_of(thread, checkpoint_ns, loaded.id),
            checkpoint,
            metadata,
            config_of(thread, checkpoint_ns, parent_id) if parent_id else None,
            self.load_writes(standing(loaded.writes)),
        )

    def load_writes(self, writes: Iterable[tuple[str, str, bytes]]) -> list[PendingWrite]:
        return [(task_id, channel, self.load(value)) for task_id, channel, value in writes]


def config_of(thread: str, checkpoint_ns: str, id: str) -> RunnableConfig:
    configurable = {"thread_id": thread, "checkpoint_ns": checkpoint_ns, "checkpoint_id": id}
    return {"configurable": configurable}


async def read_field(group: Group, name: str) -> bytes:
    assert group.checkpoint
    (field,) = await group.view.fetch([group.checkpoint.fields[name]])
    return field


async def read_writes(group: Group) -> list[Writes]:
    fields = await group.view.fetch(entry.fields[WRITES] for entry in group.writes)
    return [
        Writes(task_id, task_path, values, writer and Writer(*writer))
        for task_id, task_path, values, writer in map(ormsgpack.unpackb, fields)
    ]


def standing(stored: Sequence[Writes]) -> list[tuple[str, str, bytes]]:
    """The task, channel and value of each write that counts, in the order that LangGraph needs.

    A task's first write at an index stands, except that a special write replaces the one before.
    If a job ran a task again in a later attempt, only that attempt's writes count.
    """
    last_attempt = {(it.task_id, it.writer.leg): it.writer.attempt for it in stored if it.writer}
    slots: dict[tuple[str, int], tuple[str, str, int, str, bytes]] = {}
    for task_id, task_path, values, writer in stored:
        if writer and writer.attempt != last_attempt[task_id, writer.leg]:
            continue
        for place, (channel, value) in enumerate(values):
            index = WRITES_IDX_MAP.get(channel, place)
            if index < 0 or (task_id, index) not in slots:
                slots[task_id, index] = task_path, task_id, index, channel, value
    return [(task_id, channel, value) for _, task_id, _, channel, value in sorted(slots.values())]
