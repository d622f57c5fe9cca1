import os

import pytest
from attempts import Attempts
from harness import Proxy, Server

from anabranch import Client

# LangGraph would upload traces if the environment asked it to. This name outranks the others.
os.environ["LANGSMITH_TRACING_V2"] = "false"


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("data")) as server:
        yield server


@pytest.fixture
def own_server(tmp_path):
    """One that a test may stop."""
    with Server(tmp_path / "data") as server:
        yield server


@pytest.fixture
async def client(server, request):
    """Each test has a namespace of its own on the shared server."""
    async with Client(server.url, namespace=request.node.name) as client:
        yield client


@pytest.fixture
async def proxy(server):
    async with Proxy(server) as proxy:
        yield proxy


@pytest.fixture
async def proxied(proxy, request):
    """The namespace of `client`, reached through `proxy`."""
    async with Client(proxy.url, namespace=request.node.name) as client:
        yield client


@pytest.fixture
def attempts(client):
    return Attempts(client)
