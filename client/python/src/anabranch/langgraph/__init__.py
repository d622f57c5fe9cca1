"""A checkpointer and a runner for LangGraph. See docs/adapters/langgraph.md."""

from importlib.util import find_spec

if find_spec("langgraph") is None:
    raise ImportError("anabranch.langgraph needs its extra: pip install 'anabranch[langgraph]'")

from .runner import run_graph
from .saver import AnabranchSaver

__all__ = ["AnabranchSaver", "run_graph"]
