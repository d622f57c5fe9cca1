"""The streams of a thread: `langgraph:THREAD/checkpoints`, and an activity for each subgraph."""

import hashlib
import re
from urllib.parse import quote

from ..stream_ref import StreamRef

PREFIX = "langgraph:"
_TOPIC = "checkpoints"
_LONGEST_NAME = 200
"""In characters. Each may take four bytes, and by default a name may have a thousand."""
_UNFIT = re.compile(r"[%\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def workflow_of(thread: str) -> str:
    return PREFIX + name_for(thread)


def stream_of(thread: str, checkpoint_ns: str) -> StreamRef:
    return StreamRef(workflow_of(thread), _TOPIC, name_for(checkpoint_ns) or None)


def is_log(stream: StreamRef) -> bool:
    return stream.topic == _TOPIC


def name_for(text: str) -> str:
    """Text as a name. That is the text itself if it can be, and no two texts have the same."""
    name = _UNFIT.sub(lambda unfit: quote(to_bytes(unfit.group())), text)
    if len(name) <= _LONGEST_NAME:
        return name
    # This is longer than any name that has been left whole.
    return f"{name[:_LONGEST_NAME]}~{hashlib.sha256(to_bytes(text)).hexdigest()}"


def to_bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def to_text(encoded: bytes) -> str:
    return encoded.decode(errors="surrogatepass")
