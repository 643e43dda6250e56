"""The daemon's life, in the background or, with `--no-daemon`, as the command itself."""

import contextlib
import os
import signal
from collections.abc import Awaitable, Callable

from .. import process, run, set_immediate, spawn
from . import Refusal, control, home
from .logs import keep_notes_in, note
from .reaper import reap_orphans
from .registry import Registry
from .spec import Spec

# Each app's own kill_timeout bounds a shutdown, so the daemon's must not come first.
_NO_DEADLINE = {"PYNODELOOP_SHUTDOWN_TIMEOUT": str(2**31 - 1)}


class _Daemon:
    def __init__(self, foreground: bool) -> None:
        self.registry = Registry(foreground, self._on_app_ended if foreground else lambda: None)
        self.failure: Refusal | None = None

    def run(self, first: Callable[[], Awaitable[object]] | None = None) -> None:
        os.environ.update(_NO_DEADLINE, **{home.VARIABLE: home.path()})  # it may be relative
        with open(home.path(home.PID), "w", opener=home.open_private) as file:
            print(os.getpid(), file=file)
        process.on("shutdown", self._close)
        process.on("SIGINT", self._leave)
        process.on("SIGHUP", self._reload_all)
        process.on("uncaughtException", lambda error: note(control.describe_fault(error)))
        reap_orphans(lambda pid: any(app.has_worker(pid) for app in self.registry.apps.values()))
        if first is not None:
            spawn(self._begin(first))
        # Once the apps are starting, so that this socket is not taken for the service being ready.
        set_immediate(self._listen)
        with contextlib.suppress(SystemExit):
            run()
        if self.failure is not None:
            raise self.failure

    def _listen(self) -> None:
        registry = self.registry
        names = ("rows", "start", "renew", "stop", "delete", "scale", "flush", "reopen_logs")
        commands = {name: getattr(registry, name) for name in (*names, "save", "resurrect")}
        control.listen(commands | {"kill": self._kill}).on("error", self._fail)

    async def _begin(self, first: Callable[[], Awaitable[object]]) -> None:
        try:
            await first()
        except Refusal as refusal:
            if any(app.is_running for app in self.registry.apps.values()):
                note(str(refusal))
            elif not self.registry.closed:
                self._fail(refusal)
        else:
            self._on_app_ended()

    async def _reload_all(self) -> None:
        running = [name for name, app in self.registry.apps.items() if app.is_running]
        try:
            await self.registry.renew(running, "reload", None)
        except Refusal as refusal:
            note(str(refusal))

    def _on_app_ended(self) -> None:
        """Whatever runs this process should learn that it no longer serves."""
        apps = self.registry.apps.values()
        if any(app.is_running or (app.spec.watch and app.status == "errored") for app in apps):
            return
        if failed := [app.spec.name for app in apps if app.status == "errored"]:
            self._fail(Refusal(f"{', '.join(failed)} has failed"))
        else:
            self._leave()

    def _fail(self, error: Exception) -> None:
        self.failure = error if isinstance(error, Refusal) else Refusal(str(error))
        self._leave()

    def _leave(self) -> None:
        process.kill(os.getpid(), signal.SIGTERM)

    async def _kill(self) -> bool:
        await self.registry.close()
        set_immediate(self._leave)  # after the answer
        return True

    async def _close(self) -> None:
        await self.registry.close()
        with contextlib.suppress(FileNotFoundError):
            os.unlink(home.path(home.PID))


def run_daemon() -> None:
    """Serve until `kill` or SIGTERM. The command that started this process took the lock."""
    keep_notes_in(home.path(home.LOG))
    _Daemon(foreground=False).run()


def run_in_foreground(specs: list[Spec] | None) -> None:
    """Be the daemon, for these apps or else the saved ones, until they end or a signal comes."""
    home.prepare()
    if home.take_lock() is None:
        raise Refusal(
            f"a daemon already uses {home.path()}: kill it, or set another {home.VARIABLE}"
        )
    daemon = _Daemon(foreground=True)
    registry = daemon.registry
    daemon.run(
        registry.resurrect if specs is None else lambda: registry.start(list(map(vars, specs)))
    )
