"""`workers` and `reload`: a cluster's `Group` of servers."""

import asyncio
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from .. import _shutdown
from .._native import Promise
from .._shipping import Shipment
from ..cluster import Group, StartError, Worker
from ..cluster._group import check_count
from ..net._bind import Options
from ..net._listening import Listening, Place, open_descriptor, open_sockets
from ._config import Config, checking
from ._failures import log
from ._program import STARTUP_FAILURE, announce, listening_for

_INHERITED = "inherited.invalid"  # the host by which a worker asks for the socket of `fd`


def _importable(app: str) -> str:
    """A worker has another `__main__`, and imports the script by its name."""
    module, _, attribute = app.partition(":")
    main = sys.modules["__main__"]
    if module != "__main__" or not hasattr(main, "__file__"):
        return app
    return f"{main.__spec__.name if main.__spec__ else Path(str(main.__file__)).stem}:{attribute}"


class Supervisor:
    """Runs `work(app, options)` in each worker, whose environment is `environment`."""

    def __init__(
        self,
        work: Callable[..., object],
        app: str,
        config: Config,
        options: Mapping[str, Any],
        environment: Mapping[str, str],
    ) -> None:
        if config.fd is not None:
            options = {**options, "fd": None, "uds": None, "host": _INHERITED}
        self._config = config
        self._group = Group(
            Shipment(work, _importable(app), options).spawn,
            env=environment,
            must_listen=True,
            ready_timeout=_shutdown.LONGEST_TIMEOUT,  # an app may load a model for minutes
            autorestart=not config.reload,
        )
        self._group._ports.open = self._open
        self._group.on("exit", self._on_exit).on("errored", self._on_errored)
        self._kept: dict[Place, Listening] = {}
        self._announced = False
        self._stop = asyncio.Event()
        self._status = 0

    async def run(self, workers: int) -> int:
        """Keep the workers until a signal, and return the exit status."""
        with checking():
            await self._group.scale(check_count(workers))
        signals = {"SIGINT": self._on_interrupt, "SIGHUP": self._on_hangup}
        if not self._config.reload:
            signals |= {"SIGTTIN": lambda: self._resize(1), "SIGTTOU": lambda: self._resize(-1)}
        with listening_for(signals, self._stop.set, None):
            log.info("Started parent process [%d]", os.getpid())
            work = asyncio.create_task(self._follow() if self._config.reload else self._start())
            work.add_done_callback(self._on_work_done)
            await self._stop.wait()
            work.cancel()
            await self._group.stop()
            await asyncio.wait([work])
        for listening in self._kept.values():
            for listener in listening.sockets:
                listener.close()
            listening.release()
        log.info("Stopping parent process [%d]", os.getpid())
        return self._status

    def _open(self, place: Place, options: Options) -> Listening:
        """With `reload` a socket outlasts its worker, so that clients wait instead of failing."""
        if place not in self._kept:
            if place.host == _INHERITED and self._config.fd is not None:
                listening = open_descriptor(self._config.fd, options)
            else:
                listening = open_sockets(place, options)
            if not self._config.reload:
                return listening
            self._kept[place] = listening
        return Listening([listener.dup() for listener in self._kept[place].sockets])

    async def _start(self) -> None:
        await self._group.start()
        if not self._announced:
            self._announced = True
            announce(self._group.addresses[-1], self._config)

    async def _follow(self) -> None:
        """The old worker ends before the new starts, since an app may hold a file or a device."""
        from ._changes import Changes

        async with Changes(self._config) as changes:
            while True:
                starting = asyncio.create_task(self._start_or_wait())
                names = await changes.next()
                log.warning("Detected changes in %s. Reloading...", ", ".join(map(repr, names)))
                starting.cancel()
                await self._group.stop()

    async def _start_or_wait(self) -> None:
        try:
            await self._start()
        except StartError as error:
            log.error("%s; waiting for a change", error)

    def _on_work_done(self, work: "asyncio.Task[None]") -> None:
        error = None if work.cancelled() else work.exception()
        if error is not None and not self._stop.is_set():
            log.error("%s", error, exc_info=None if isinstance(error, StartError) else error)
            self._status = STARTUP_FAILURE
            self._stop.set()

    def _on_interrupt(self) -> None:
        if self._stop.is_set():
            for worker in self._group._living:
                worker.kill("SIGINT")  # which hurries one that is ending
        self._stop.set()

    def _on_hangup(self) -> None:
        log.info("Received SIGHUP, reloading the workers.")
        self._change(self._group.reload().then(lambda: log.info("Reloaded the workers.")))

    def _resize(self, step: int) -> None:
        self._change(Promise.resolve().then(lambda: self._group.scale(self._group.size + step)))

    def _change(self, change: Promise[Any]) -> None:
        def on_failure(error: object) -> None:
            if not self._stop.is_set():
                log.error("The workers go on as they were: %s", error)

        change.catch(on_failure)

    def _on_exit(self, worker: Worker, code: int | None, signal: str | None) -> None:
        if worker.ready and not worker.exited_after_disconnect:
            log.warning("Child process [%s] died (%s)", worker.pid, signal or f"status {code}")

    def _on_errored(self) -> None:
        if not self._config.reload:
            log.error("A worker keeps failing, and is not started again.")
            if self._group.state == "errored":
                self._status = 1
                self._stop.set()
