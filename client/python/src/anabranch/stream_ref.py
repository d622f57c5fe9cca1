"""A stream's name."""

import re
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import unquote

DEFAULT_TOPIC = "events"
JOB_PREFIX = "job:"
_FEED_NAME = "/feed"

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_BARE_PERCENT = re.compile(r"%(?![0-9a-fA-F]{2})")


@dataclass(frozen=True, slots=True)
class StreamRef:
    """A stream's name within a namespace. Its parts are plain text, which `str` percent-encodes."""

    workflow: str
    topic: str = DEFAULT_TOPIC
    activity: str | None = None

    def __post_init__(self) -> None:
        if self.is_feed:
            return
        check_name("a workflow id", self.workflow)
        check_name("a topic", self.topic)
        if self.activity is not None:
            check_name("an activity id", self.activity)

    @staticmethod
    @lru_cache(maxsize=1024)
    def parse(text: str) -> "StreamRef":
        """Parses `WORKFLOW`, `WORKFLOW/TOPIC` or `WORKFLOW/TOPIC/ACTIVITY`, percent-encoded."""
        parts = text.split("/")
        if len(parts) > 3:
            raise ValueError(
                "a stream is written WORKFLOW, WORKFLOW/TOPIC or WORKFLOW/TOPIC/ACTIVITY; "
                "write a / inside a part as %2F"
            )
        if _BARE_PERCENT.search(text):
            raise ValueError("a % in a stream's name must be written %25")
        return StreamRef(*(unquote(part, errors="strict") for part in parts))

    @property
    def is_job(self) -> bool:
        """Whether this is a job's own stream, or one of its child streams."""
        return self.workflow.startswith(JOB_PREFIX)

    @property
    def is_feed(self) -> bool:
        """Whether this is `/feed`, the name that the feed's consumers are listed under."""
        return self.workflow == "" and (self.topic, self.activity) == ("feed", None)

    def __str__(self) -> str:
        if self.is_feed:
            return _FEED_NAME
        name = f"{escape_part(self.workflow)}/{escape_part(self.topic)}"
        return name if self.activity is None else f"{name}/{escape_part(self.activity)}"


FEED = StreamRef("", "feed")


class NamesStream:
    """A handle or a producer, which can stand wherever its stream's name does."""

    name: StreamRef
    namespace: str


StreamLike = str | StreamRef | NamesStream


def to_ref(stream: StreamLike) -> StreamRef:
    match stream:
        case str():
            return StreamRef.parse(stream)
        case StreamRef():
            return stream
        case NamesStream():
            return stream.name
    raise ValueError(f"{stream!r} is not a stream: give its name, a StreamRef or its handle")


class PendingNamespace(str):
    """The empty name that a client's handles have until its token function gives a first token."""

    resolved = ""
    """The name, once it is known."""


def is_same_namespace(one: str, other: str) -> bool:
    """Raises `ValueError` if that depends on a token that has not been fetched yet."""
    if one is other:
        return True
    names = {each.resolved if isinstance(each, PendingNamespace) else each for each in (one, other)}
    if "" in names:
        raise ValueError(
            "two namespaces must be the same, and one is unknown until the token function has "
            "been called: call connect() first, or give the client a namespace"
        )
    return len(names) == 1


def escape_part(part: str) -> str:
    return part.replace("%", "%25").replace("/", "%2F")


def check_name(what: str, text: str) -> None:
    if not text:
        raise ValueError(f"{what} cannot be empty")
    if not isinstance(text, str):
        raise TypeError(f"{what} is a string, and not {text!r}")
    if not text.isprintable() and (control := _CONTROL.search(text)):
        raise ValueError(f"{what} cannot hold the control character {control.group()!r}")
