"""Tests here are coroutines. What they start through these fixtures is stopped when they end."""

import asyncio
import contextlib
import inspect

import pytest
import trustme
from client_tools import Mock

import pynodeloop as node
from pynodeloop import http, https

PATIENCE = 30


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if not inspect.iscoroutinefunction(pyfuncitem.obj):
        return None
    names = inspect.signature(pyfuncitem.obj).parameters

    async def run():
        async with pyfuncitem.funcargs["stack"], asyncio.timeout(PATIENCE):
            await pyfuncitem.obj(**{name: pyfuncitem.funcargs[name] for name in names})

    node.run(run())
    return True


@pytest.fixture(autouse=True)
def stack():
    return contextlib.AsyncExitStack()


@pytest.fixture
def agent(stack):
    """Makes an agent."""
    return lambda kind=http.Agent, **options: stack.enter_context(kind(**options))


@pytest.fixture
def serve(stack):
    """Starts our own server, with TLS if it is given a key, and returns it with a `url`."""

    def serve(handler=None, **options):
        module, scheme = (https, "https") if "key" in options else (http, "http")
        server = module.create_server(handler, **options).listen(0, "127.0.0.1")
        server.url = f"{scheme}://127.0.0.1:{server.address().port}"
        stack.callback(lambda: server.close().close_all_connections())
        return server

    return serve


@pytest.fixture
def mock(stack):
    """Starts a Mock."""
    return lambda *replies, **options: stack.enter_async_context(Mock(*replies, **options))


@pytest.fixture(scope="session")
def authority():
    return trustme.CA()


@pytest.fixture(scope="session")
def trusted(authority):
    return authority.cert_pem.bytes()


@pytest.fixture(scope="session")
def identity(authority):
    """`key` and `cert`, for a server or a client."""
    leaf = authority.issue_cert("127.0.0.1", "site.test")
    return {"key": leaf.private_key_pem.bytes(), "cert": leaf.cert_chain_pems[0].bytes()}
