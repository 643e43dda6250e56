"""Blocking until one promise settles, while the servers of this thread go on."""

import asyncio
from collections.abc import Awaitable

from .. import _guest
from .._compat import running_asyncio_loop
from .._run import _cut_short, as_coroutine, get_loop


def wait_for(promise: Awaitable[object]) -> None:
    """Unlike `pynodeloop.run`, this returns though a server is still listening."""
    host, loop = running_asyncio_loop(), get_loop()
    _cut_short.add(loop)  # that server need not be told of at exit
    if host is None:
        loop.run_until_complete(as_coroutine(promise))
    elif isinstance(host, asyncio.BaseEventLoop):
        _guest.run_in(host, loop, as_coroutine(promise), drains=False)
    else:
        with _guest.host_set_aside(loop, host):
            wait_for(promise)
