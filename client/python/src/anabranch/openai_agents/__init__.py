"""Runs agents of the OpenAI Agents SDK as durable jobs. It needs `anabranch[openai-agents]`."""

from .runner import run
from .session import AnabranchSession

__all__ = ["AnabranchSession", "run"]
