"""What a checkpoint needs of its ancestors, and so what a prune must keep.

A `DeltaChannel` has its value in few checkpoints. In the others, LangGraph rebuilds it from the
nearest ancestor that has it, and from the writes since.
"""

from collections.abc import AsyncGenerator, Collection
from contextlib import aclosing

from .codec import CHANNEL, Codec, read_field, read_writes, standing
from .view import Group, View

Deltas = dict[str, tuple[bytes | None, list[tuple[str, str, bytes]]]]
"""For each channel, the value to start from and the writes to apply to it."""


async def read_deltas(
    view: View, codec: Codec, id: str | None, channels: Collection[str]
) -> Deltas:
    """Walks up from a checkpoint, by default the latest."""
    seeds: dict[str, bytes] = {}
    writes: dict[str, list[tuple[str, str, bytes]]] = {channel: [] for channel in channels}
    async with aclosing(_lineage(view, codec, id)) as lineage:
        # The checkpoint's own writes belong to the step after it.
        await anext(lineage, None)
        while (unseeded := writes.keys() - seeds.keys()) and (group := await anext(lineage, None)):
            for write in reversed(standing(await read_writes(group))):
                if write[1] in unseeded:
                    writes[write[1]].append(write)
            for channel in _stored(group, unseeded):
                seeds[channel] = await read_field(group, CHANNEL + channel)
    return {channel: (seeds.get(channel), writes[channel][::-1]) for channel in writes}


async def _lineage(view: View, codec: Codec, id: str | None) -> AsyncGenerator[Group, None]:
    """A checkpoint and its ancestors, mostly in one pass over the log."""
    visited: set[str] = set()
    while id not in visited:
        async with aclosing(view.groups(id)) as groups:
            async for group in groups:
                if group.checkpoint and id in (None, group.id):
                    yield group
                    visited.add(group.id)
                    id = (await codec.read_header(group)).parent_id
                    if id is None:
                        return
                    # Ids are times, so under a clock that is behind a parent can have a higher one.
                    if id >= group.id:
                        break
                elif id is not None and group.id < id:
                    return
            else:
                return


async def needed_by_latest(codec: Codec, groups: list[Group]) -> list[Group]:
    """The latest checkpoint, the ancestors that it needs, and writes that are ahead of it."""
    by_id = {group.id: group for group in groups if group.checkpoint}
    if (latest := next(iter(by_id.values()), None)) is None:
        return groups
    parent_id, checkpoint, metadata = await codec.read_header(latest)
    deltas = metadata.get("counters_since_delta_snapshot", {}).keys()
    unseeded = deltas & checkpoint["channel_versions"].keys()
    unseeded -= _stored(latest, unseeded)
    needed = set()
    while unseeded and parent_id and (ancestor := by_id.pop(parent_id, None)):
        needed.add(ancestor.id)
        unseeded -= _stored(ancestor, unseeded)
        parent_id = (await codec.read_header(ancestor)).parent_id
    return [group for group in groups if group.id >= latest.id or group.id in needed]


def _stored(group: Group, channels: Collection[str]) -> set[str]:
    fields = group.checkpoint.fields if group.checkpoint else ()
    return {channel for channel in channels if CHANNEL + channel in fields}
