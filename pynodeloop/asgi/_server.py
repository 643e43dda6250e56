"""One server's life: start-up, listening, and a graceful end."""

import asyncio
import contextlib
import contextvars
import errno
import fcntl
import os
import socket
import stat
from collections.abc import Callable, Iterator
from typing import Any, Self

from .. import _shutdown
from .._native import Address, error_scope
from . import _app
from ._config import Config, checking
from ._failures import log
from ._http import AppServer, SecureAppServer
from ._lifespan import Lifespan

_TIME_TO_UNWIND = 1


@contextlib.contextmanager
def _claiming(path: str) -> Iterator[None]:
    """Clear away a dead server's socket file. Workers take turns, or one could take a new one."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as probe:
            directory = os.open(os.path.dirname(path) or ".", os.O_RDONLY)
            stack.callback(os.close, directory)
            fcntl.flock(directory, fcntl.LOCK_EX)
            probe.setblocking(False)
            if (
                stat.S_ISSOCK(os.lstat(path).st_mode)
                and probe.connect_ex(path) == errno.ECONNREFUSED
            ):
                os.unlink(path)
        yield


class Server:
    """Serves an app on the running loop, for tests, notebooks and programs that do more.

    It takes the keywords of `serve`, but ignores those that concern the whole process.
    `async with` starts and closes it.
    """

    def __init__(self, app: Any, **options: Any) -> None:
        self._config = config = Config.of(options)
        tls = config.tls_options()
        with checking():
            self._http = (SecureAppServer if tls else AppServer)(config, **tls)
        self._http.app = _app.load(app, config)
        self._lifespan = Lifespan(self._http.app, config.lifespan, self._http.state)
        self._has_started = False
        self._leave_shutdown: Callable[[], None] = lambda: None
        self._hurry = asyncio.Event()
        self._closing: asyncio.Task[None] | None = None

    def address(self) -> Address | str | None:
        """Return the (address, family, port) or the path that it listens on, or None."""
        return self._http.address()

    async def start(self) -> Self:
        """Run the app's start-up, and listen. Raises `LifespanError` or `OSError`."""
        await self._start()
        self._leave_shutdown = _shutdown.enlist(self.close, lambda: self.close(force=True))
        return self

    async def _start(self) -> None:
        if self._has_started:
            raise RuntimeError("an ASGI server can be started only once")
        self._has_started = True
        await self._lifespan.start()
        reset = self._config.reset_contextvars
        context = contextvars.Context() if reset else contextvars.copy_context()
        context.run(error_scope.set, self._http)
        try:
            context.run(self._listen)
            await self._http
        except BaseException:
            await self._lifespan.stop()
            raise

    async def close(self, *, force: bool = False) -> None:
        """Stop accepting, let requests end, and run the app's shutdown.

        What is left after `timeout_graceful_shutdown`, or at once with `force`, is cut off.
        """
        if force:
            self._hurry.set()
        self._closing = self._closing or asyncio.create_task(self._wind_down())
        await asyncio.shield(self._closing)

    async def __aenter__(self) -> Self:
        return await self.start()

    async def __aexit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        await self.close(force=error_type is not None)

    def _listen(self) -> None:
        config = self._config
        if config.fd is not None:
            self._http.listen(fd=config.fd, backlog=config.backlog)
        elif config.uds is not None:
            with _claiming(config.uds):
                self._http.listen(path=config.uds, backlog=config.backlog)
            if self._http.listening:
                os.chmod(config.uds, 0o666)  # for a proxy that runs as another user
        else:
            self._http.listen(config.port, config.host or "0.0.0.0", config.backlog)

    async def _wind_down(self) -> None:
        config, http = self._config, self._http
        if config.timeout_lame_duck:
            http.max_requests_per_socket = 1
            await self._wait_unless_hurried(asyncio.Event().wait(), config.timeout_lame_duck)
        await self._wait_unless_hurried(self._quiet(), config.grace())
        http.close().close_all_connections()
        await http
        if http.tasks:
            log.error(
                "Cancel %d running task(s), timeout graceful shutdown exceeded", len(http.tasks)
            )
            for task in http.tasks:
                task.cancel()
            await asyncio.wait(set(http.tasks), timeout=_TIME_TO_UNWIND)
        http.access_log.flush()
        try:
            await self._lifespan.stop()
        finally:
            self._leave_shutdown()

    async def _quiet(self) -> None:
        # Another process may take this one's place, so a request that is on its way is awaited.
        await (self._http._drain() if _shutdown.has_begun() else self._http.close())
        while self._http.tasks:
            await asyncio.wait(set(self._http.tasks))

    async def _wait_unless_hurried(self, work: Any, seconds: float) -> None:
        tasks = [asyncio.create_task(work), asyncio.create_task(self._hurry.wait())]
        await asyncio.wait(tasks, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        for task in tasks:
            task.cancel()
