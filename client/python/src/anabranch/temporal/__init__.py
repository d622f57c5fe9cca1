"""Streams for Temporal's workflows and activities. It needs `anabranch[temporal]`."""

from .activities import activity_producer, sync_activity_producer
from .plugin import AnabranchPlugin
from .runs import stream_of
from .workflows import WorkflowStream

__all__ = [
    "AnabranchPlugin",
    "WorkflowStream",
    "activity_producer",
    "stream_of",
    "sync_activity_producer",
]
