"""The way in, and the calls that concern a whole namespace."""

import copy
import os
from collections.abc import AsyncIterator, Sequence
from typing import Self, Unpack
from weakref import WeakValueDictionary

from .consumer import Consumer
from .errors import AnabranchError, InvalidError
from .follow import Follower, FollowOptions
from .info import ConsumerInfo, StreamInfo, list_consumers, read_stream_info
from .jobs.handle import JobHandle
from .jobs.info import JobInfo, JobState, QueueInfo, list_jobs, read_queue_info
from .jobs.queue import Queue
from .jobs.schedules import ScheduleInfo, list_schedules
from .namespace import Namespace
from .retention import AgeLimit, DeletedAll, delete_all, list_age_limits, set_max_age
from .stream import StreamHandle
from .stream_ref import FEED, StreamLike, to_ref
from .transport.connection import Connection
from .transport.retry import Backoff
from .transport.server import Server
from .transport.tokens import Tokens, TokenSource
from .v1 import jobs_pb2, queues_pb2, streams_pb2
from .v1.feed_pb2 import FeedScope
from .v1.retention_pb2 import Scope

DEFAULT_URL = "http://127.0.0.1:7420"

_CONNECT_RETRY_SECONDS = 1
"""How long a refused first connection is tried again, for a server that is just starting."""


class Client:
    """A connection to one namespace of a server. Any event loop, thread or forked child may use it.

    `url` is a server, or several servers of one cluster, in a list or with commas between them.
    Without it, the client uses `ANABRANCH_URL` and `ANABRANCH_TOKEN`, or else
    http://127.0.0.1:7420. With `https://`, it checks the server against the PEM `ca_certificates`,
    by default the system's roots. The `namespace` is by default the token's, or else `default`.

    After a temporary failure, a call goes on retrying for `retry_time` seconds. A server that is
    silent for `keepalive` seconds is pinged, and has as long again to answer.

    `async with` connects, and the last such block to end closes the client until the next begins.
    Without it, the first call connects.
    """

    def __init__(
        self,
        url: str | Sequence[str] | None = None,
        *,
        namespace: str | None = None,
        token: TokenSource | None = None,
        ca_certificates: bytes | None = None,
        retry_time: float = 30,
        keepalive: float = 10,
    ) -> None:
        if url is None:
            url = os.environ.get("ANABRANCH_URL") or DEFAULT_URL
            token = token or os.environ.get("ANABRANCH_TOKEN") or None
        urls = url.split(",") if isinstance(url, str) else url
        if not urls:
            raise InvalidError("a client needs at least one server's URL")
        if not (retry_time >= 0 and keepalive > 0):
            raise InvalidError("retry_time cannot be negative, and keepalive must be positive")
        servers = [Server(each.strip(), ca_certificates, keepalive) for each in urls]
        self._connection = Connection(servers, Tokens(token), retry_time)
        self._namespaces: WeakValueDictionary[str, Namespace] = WeakValueDictionary()
        self._caller = (
            Namespace(self._connection, "") if namespace is None else self._find(namespace)
        )
        self._blocks: list[None] = []
        """One for each `async with` that is open, in any namespace of this connection."""

    async def connect(self) -> Self:
        """Connects now, and raises `UnavailableError` within seconds if no server answers."""
        backoff = Backoff(self._connection, _CONNECT_RETRY_SECONDS)
        backoff.count_from_now()
        while True:
            try:
                await (await self._connection.line()).probe()
            except AnabranchError as error:
                failure = error
            else:
                return self
            await backoff.pause(failure)

    async def close(self) -> None:
        """Waits for the answers to queued appends, and then disconnects this client's handles."""
        try:
            await self._connection.flush()
        finally:
            await self._connection.close()

    async def __aenter__(self) -> Self:
        self._blocks.append(None)
        self._connection.is_closed = False
        try:
            return await self.connect()
        except BaseException:
            await self.__aexit__()
            raise

    async def __aexit__(self, *exception: object) -> None:
        try:
            await self._connection.flush()
        finally:
            self._blocks.pop()
            if not self._blocks:
                await self._connection.close()

    def namespace(self, name: str) -> Self:
        """Returns a client for another namespace, which shares this one's connection."""
        sibling = copy.copy(self)
        sibling._caller = self._find(name)
        return sibling

    def _find(self, name: str) -> Namespace:
        # On the wire an empty name means the token's, which a missing tenant id must not reach.
        if not name:
            raise InvalidError("a namespace's name cannot be empty")
        return self._namespaces.setdefault(name, Namespace(self._connection, name))

    def stream(self, stream: StreamLike) -> StreamHandle:
        """Returns a handle for a stream, which need not exist yet.

        The name is `WORKFLOW`, `WORKFLOW/TOPIC`, `WORKFLOW/TOPIC/ACTIVITY` or a `StreamRef`.
        """
        return StreamHandle(self._caller, to_ref(stream))

    def queue(self, name: str, *, lease: float | None = None) -> Queue:
        """Returns a handle for a queue, which need not exist yet.

        With `lease`, claims through this handle hold a job for that many seconds, in place of the
        queue's own setting.
        """
        return Queue(self._caller, name, lease)

    def job(self, id: str) -> JobHandle:
        """Returns a handle for the job with this id, without checking that the job exists."""
        return JobHandle(self._caller, id)

    async def streams(self, prefix: str = "") -> AsyncIterator[StreamInfo]:
        """Lists the streams whose names start with `prefix`, in the order of their names."""
        request = streams_pb2.ListStreamsRequest(prefix=prefix)
        async for info in self._caller.listing("ListStreams", request, streams_pb2.StreamPage):
            yield read_stream_info(info)

    def consumers(self) -> AsyncIterator[ConsumerInfo]:
        """Lists the named consumers of every stream."""
        return list_consumers(self._caller, None)

    def feed(
        self,
        *,
        topic: str | None = None,
        prefix: str | None = None,
        **options: Unpack[FollowOptions],
    ) -> Follower:
        """Follows every record of the namespace that the token covers, in commit order.

        Read the result with `async for`. `topic` keeps only the streams on that topic, and `prefix`
        only the workflows whose ids start with it. The other options are `after`, `since`, `now`,
        `where` and `wait`. If records that the reader had yet to read are trimmed or deleted, it
        gets a report in their place.
        """
        return Follower(self._caller, FEED, options, FeedScope(topic=topic, prefix=prefix))

    async def feed_consumer(
        self, name: str, *, topic: str | None = None, prefix: str | None = None
    ) -> Consumer:
        """Loads a named consumer of the feed. Its first save creates it.

        From then on, the records that it has yet to read are kept from being trimmed or deleted. If
        you give neither `topic` nor `prefix`, it uses those that it was saved with.
        """
        scope = FeedScope(topic=topic, prefix=prefix)
        return await Consumer(self._caller, FEED, name, scope).reload()

    def feed_consumers(self) -> AsyncIterator[ConsumerInfo]:
        """Lists the named consumers of the feed."""
        return list_consumers(self._caller, str(FEED))

    async def queues(self) -> AsyncIterator[QueueInfo]:
        """Lists the namespace's queues, with their settings and their counts of jobs."""
        request = queues_pb2.ListQueuesRequest()
        async for info in self._caller.listing("ListQueues", request, queues_pb2.QueuePage):
            yield read_queue_info(info)

    def schedules(self) -> AsyncIterator[ScheduleInfo]:
        """Lists the schedules of every queue."""
        return list_schedules(self._caller, None)

    def jobs_of(self, workflow: str, *states: JobState) -> AsyncIterator[JobInfo]:
        """Lists the jobs that a workflow enqueued. With `states`, only those in one of them."""
        return list_jobs(self._caller, jobs_pb2.ListJobsRequest(workflow=workflow), states)

    async def delete_workflow(self, workflow: str, *, force: bool = False) -> DeletedAll:
        """Deletes every topic and activity of a workflow, with their jobs' streams.

        A stream that a consumer or an unfinished job needs is kept, unless `force` is true. The
        delete takes many commits and can stop midway, so repeat it after an error that
        `may_have_written`.
        """
        return await delete_all(self._caller, Scope(workflow=workflow), force)

    async def delete_prefix(self, prefix: str, *, force: bool = False) -> DeletedAll:
        """Does as `delete_workflow` for every workflow whose id starts with `prefix`."""
        return await delete_all(self._caller, Scope(prefix=prefix), force)

    async def delete_namespace(self, *, force: bool = False) -> DeletedAll:
        """Does as `delete_workflow` for every workflow, plain job and queue of this namespace."""
        return await delete_all(self._caller, Scope(namespace={}), force)

    async def set_max_age(self, seconds: float | None) -> None:
        """Has the server trim records that are older than `seconds`. `None` removes the limit.

        It applies to every workflow's stream in the namespace that has no age limit of its own.
        """
        await set_max_age(self._caller, None, seconds)

    def age_limits(self) -> AsyncIterator[AgeLimit]:
        """Lists the namespace's age limit, and then those of single streams."""
        return list_age_limits(self._caller)

    def __repr__(self) -> str:
        return f"Client(namespace={self._caller.name!r})"
