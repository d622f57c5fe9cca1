"""Follow positions that the server keeps under a name."""

from contextlib import suppress
from typing import Self, Unpack

from google.protobuf.empty_pb2 import Empty

from .errors import NotFoundError
from .follow import Follower, FollowOptions, FollowPosition
from .info import ConsumerInfo, read_consumer_info
from .producer.ledger import Ack
from .producer.stream_producer import StreamProducer
from .stream_ref import StreamRef, is_same_namespace
from .transport.caller import Caller
from .v1 import consumers_pb2 as pb
from .v1.feed_pb2 import FeedScope


class Consumer:
    """A position in a merged view or the feed, which the server keeps under a name.

    Get one from `StreamHandle.consumer` or `Client.feed_consumer`. A save raises `ConflictError` if
    someone else has saved a position since this object was loaded or last saved. Then call
    `reload`, and follow from there.
    """

    def __init__(
        self, caller: Caller, stream: StreamRef, name: str, scope: FeedScope | None = None
    ) -> None:
        self.stream, self.name = stream, name
        self.position: FollowPosition | None = None
        """The position as it was loaded or last saved, or `None` if it has never been saved."""
        self._caller = caller
        self._version = 0
        self._scope = scope
        """For the feed, the streams that it reads and holds back."""

    async def reload(self) -> Self:
        """Loads the position that the server holds now."""
        position, version = None, 0
        with suppress(NotFoundError):
            info = await self.info()
            position, version = info.position, info.version
            if self.stream.is_feed and not (self._scope and self._scope.ListFields()):
                self._scope = FeedScope(topic=info.topic, prefix=info.prefix)
        self.position, self._version = position, version
        return self

    async def info(self) -> ConsumerInfo:
        """Fetches the consumer's saved position and its lag."""
        info = await self._caller.query("GetConsumer", self._named(), pb.ConsumerInfo)
        return read_consumer_info(info)

    def follow(self, **options: Unpack[FollowOptions]) -> Follower:
        """Follows from the saved position. A start in `options` applies only if none is saved."""
        if self.position is not None:
            options["after"] = self.position
        return Follower(self._caller, self.stream, options, self._scope)

    async def save(self, position: str) -> None:
        """Saves an item's position, so that the next `follow` resumes after that item."""
        save = self._save(position)
        await self._caller.write("SaveConsumer", pb.SaveConsumerRequest(save=save), Empty)
        self._saved(save)

    async def save_with(self, position: str, producer: StreamProducer, *entries: object) -> Ack:
        """Saves a position and appends `entries` through `producer`, in one commit.

        So what you write for an item is stored exactly once, even across a crash.
        """
        if not is_same_namespace(producer.namespace, self._caller.name):
            raise ValueError("a consumer is saved with a producer of its own namespace")
        save = self._save(position)
        ack = await producer._queue(producer._encode(entries, save=save))
        self._saved(save)
        return ack

    async def delete(self) -> None:
        """Deletes the consumer, so that it no longer keeps records from being removed."""
        await self._caller.remove("DeleteConsumer", self._named(), self.info)
        self.position, self._version = None, 0

    def _named(self) -> pb.ConsumerRequest:
        return pb.ConsumerRequest(stream=str(self.stream), name=self.name)

    def _save(self, position: str) -> pb.SaveConsumer:
        stream, version = str(self.stream), self._version
        return pb.SaveConsumer(
            stream=stream, name=self.name, position=position, version=version, scope=self._scope
        )

    def _saved(self, save: pb.SaveConsumer) -> None:
        self.position, self._version = FollowPosition(save.position), save.version + 1
