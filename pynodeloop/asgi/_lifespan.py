"""The lifespan protocol: the app's start-up and shutdown."""

import asyncio
from typing import Any

from ._failures import log
from ._types import App, Message


class LifespanError(Exception):
    """The app's start-up or shutdown failed. The cause has been logged."""


class Lifespan:
    """One run of the app, which lasts as long as the server. It may fill `state`."""

    def __init__(self, app: App, mode: str, state: dict[str, Any]) -> None:
        self._state = state
        self._app = app
        self._mode = mode
        self._events: asyncio.Queue[Message] = asyncio.Queue()
        self._task: asyncio.Task[None] | None = None
        self._stage = ""
        self._has_spoken = False
        self._has_failed = False
        self._answered = asyncio.Event()

    async def start(self) -> None:
        """Run the start-up, or raise `LifespanError`."""
        if self._mode != "off":
            self._task = asyncio.create_task(self._run(), name="lifespan")
            await self._go_through("startup")

    async def stop(self) -> None:
        """Run the shutdown, or raise `LifespanError`."""
        if self._task is not None and not self._task.done():
            await self._go_through("shutdown")

    async def _go_through(self, stage: str) -> None:
        log.info("Waiting for application %s.", stage)
        self._stage = stage
        self._answered.clear()
        self._events.put_nowait({"type": f"lifespan.{stage}"})
        try:
            await self._answered.wait()
        except asyncio.CancelledError:
            if self._task is not None:
                self._task.cancel()
            raise
        if self._has_failed:
            raise LifespanError(f"Application {stage} failed. Exiting.")
        log.info("Application %s complete.", stage)

    async def _run(self) -> None:
        version = {"version": "3.0", "spec_version": "2.0"}
        try:
            scope = {"type": "lifespan", "asgi": version, "state": self._state}
            await self._app(scope, self._events.get, self._send)
        except (Exception, SystemExit) as error:
            self._note_error(error)
        finally:
            self._answered.set()

    def _note_error(self, error: BaseException) -> None:
        """The specification has a server go on when an app raises in place of any answer."""
        if self._mode == "auto" and not self._has_spoken:
            log.info("ASGI 'lifespan' protocol appears unsupported: the app raised %r", error)
        elif not self._has_failed:
            self._has_failed = True
            log.error("Exception in 'lifespan' protocol\n", exc_info=error)

    async def _send(self, message: Message) -> None:
        kind, prefix = message["type"], f"lifespan.{self._stage}"
        self._has_spoken |= kind.startswith("lifespan.")
        if self._answered.is_set() or kind not in (f"{prefix}.complete", f"{prefix}.failed"):
            raise RuntimeError(f"the ASGI app sent {kind!r}, which does not answer {prefix!r}")
        self._has_failed = kind.endswith(".failed")
        if self._has_failed and message.get("message"):
            log.error("%s", message["message"])
        self._answered.set()
