"""Tests here are coroutines. What they start through these fixtures is stopped when they end."""

import contextlib

import pytest
from client_tools import Mock
from on_the_loop import call_if_coroutine

from pynodeloop import http, https


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    return call_if_coroutine(pyfuncitem, "stack")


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
def identity(credentials):
    """`key` and `cert`, for a server or a client."""
    return credentials("127.0.0.1", "site.test")
