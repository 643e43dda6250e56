"""Tests here are coroutines. What they open through these fixtures is closed when they end."""

import socket

import pytest
from http_sites import SITES
from on_the_loop import call_if_coroutine
from raw_http import Client

from pynodeloop import http


class Opened:
    def __init__(self):
        self.clients, self.servers, self.sites = [], [], []

    def connect(self, where):
        """`where` is a server, a site, a port or a path."""
        if isinstance(where, http.Server):
            where = getattr(where.address(), "port", where.address())
        where = getattr(where, "port", where)
        is_path = isinstance(where, str)
        client = Client(where, socket.AF_UNIX) if is_path else Client(("127.0.0.1", where))
        self.clients.append(client)
        return client

    async def __aenter__(self):
        return self

    async def __aexit__(self, *exception):
        for client in self.clients:
            client.close()
        for server in self.servers:
            server.close().close_all_connections()
        for site in self.sites:
            site.proceed.set()
            await site.close()


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    return call_if_coroutine(pyfuncitem, "opened")


@pytest.fixture(autouse=True)
def opened():
    return Opened()


@pytest.fixture
def connect(opened):
    return opened.connect


@pytest.fixture
def serve(opened):
    """Makes an http.Server for a handler, listening on a free port."""

    def serve(handler=None, **limits):
        opened.servers.append(http.create_server(handler, **limits).listen(0, "127.0.0.1"))
        return opened.servers[-1]

    return serve


@pytest.fixture(params=SITES)
def start(request, opened):
    """Starts the site on each kind of server in turn."""

    async def start(**limits):
        site = SITES[request.param]()
        await site.start(**limits)
        opened.sites.append(site)
        return site

    return start
