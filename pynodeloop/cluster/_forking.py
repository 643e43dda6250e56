"""Node's form of the cluster: `fork()` runs the script again."""

import functools
import itertools
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from .. import _ipc, _native, _primary, _shutdown, _systemd, child_process, process
from .._errors import coded
from .._native import EventEmitter, Promise, next_tick
from .._text import Text
from ..child_process._command import build_environment
from ..child_process._stdio import expand_with_channel
from ..process import _channel
from ._ports import Ports
from ._worker import Worker

_RELAYED = ("online", "listening", "message", "disconnect", "exit")


@dataclass(frozen=True)
class Settings:
    """What `fork()` runs, and how. None stands for what this process was started with."""

    exec: Text | None = None
    """The script."""
    args: Iterable[Text] | None = None
    """The script's arguments."""
    exec_argv: Iterable[Text] | None = None
    """The interpreter's flags."""
    cwd: Text | None = None
    """The workers' directory."""
    silent: bool = False
    """Whether their standard streams are pipes, rather than ours."""
    stdio: object = None
    """As for `child_process.spawn`; it overrides `silent`."""
    serialization: str = "json"
    """Of messages: `"json"` or `"advanced"`."""
    uid: int | None = None
    """The user to run as."""
    gid: int | None = None
    """The group to run as."""


events = EventEmitter()
workers: dict[int, Worker] = {}
settings = Settings()

_numbers = itertools.count(1)
_ports = Ports()


def _refuse_in_worker(name: str) -> None:
    if _primary.exists():
        message = f"cluster.{name}() is for the primary: put it under `if cluster.is_primary:`"
        raise coded(RuntimeError(message), "ERR_INVALID_STATE")


def setup_primary(**changes: Any) -> None:
    """Change the named `settings` for the workers to come, and emit `"setup"`."""
    global settings
    changed = replace(settings, **changes)
    _ipc.check_serialization(changed.serialization)
    settings = changed
    next_tick(events.emit, "setup", settings)


def _own_script() -> str:
    """A notebook has none, and in a test it is pytest's."""
    script = getattr(sys.modules["__main__"], "__file__", None)
    is_test = "_pytest" in sys.modules and "PYTEST_CURRENT_TEST" in os.environ
    if not isinstance(script, str) or is_test:
        raise RuntimeError(
            "cluster.fork() runs the main script again, and here there is no script of yours: "
            "use cluster.start(fn, workers=4), or name one with cluster.setup_primary(exec=...)"
        )
    return script


def fork(env: Mapping[str, object] | None = None) -> Worker:
    """Start a worker, which runs the script with `env` added to our environment."""
    _refuse_in_worker("fork")
    launch = functools.partial(
        child_process.fork,
        settings.exec or _own_script(),
        sys.argv[1:] if settings.args is None else settings.args,
        exec_argv=settings.exec_argv,
        cwd=settings.cwd,
        serialization=settings.serialization,
        uid=settings.uid,
        gid=settings.gid,
    )
    entries = expand_with_channel(settings.stdio or ("pipe" if settings.silent else "inherit"))
    variables = {**os.environ, **build_environment({} if env is None else env)}
    worker = Worker(next(_numbers), _ports, launch, entries, variables, supervised=False)
    workers[worker.id] = worker
    leave_shutdown = _shutdown.enlist_children(functools.partial(_stop, worker))

    def forget() -> None:
        del workers[worker.id]
        leave_shutdown()
        # After the listeners of "exit", one of which may have forked a successor.
        next_tick(_close_if_deserted)

    worker.on("exit", forget).on("listening", _close_if_deserted)
    if _shutdown.has_begun():  # it is ended at once, and a listener of "exit" would fork again
        return worker
    worker.once("listening", _systemd.announce_ready)
    for event in _RELAYED:
        worker.on(event, functools.partial(events.emit, event, worker))
    next_tick(events.emit, "fork", worker)
    return worker


def _close_if_deserted() -> None:
    """A dead worker's port keeps its queue while another worker is still on its way to listen."""
    if all(worker.addresses for worker in workers.values()):
        _ports.close_unused()
    if not workers:
        _ports.close()


def _stop(worker: Worker) -> Promise[Any]:
    _ports.close()
    return worker._retire("SIGTERM", _shutdown.timeout())


def disconnect(callback: Callable[[], object] | None = None) -> Promise[Any] | None:
    """Disconnect every worker, and call back once all have done so."""
    _refuse_in_worker("disconnect")
    if callback is not None:
        _native.check_callback(callback, "callback", 0, "nothing")
    waits = []
    for worker in workers.values():
        if worker.is_connected():
            waits.append(Promise.with_resolvers())
            worker.once("disconnect", waits[-1].resolve).once("exit", waits[-1].resolve)
            worker.disconnect()
    done = Promise.all([wait.promise for wait in waits]).then(lambda: None)
    if callback is None:
        return done
    done.then(lambda: next_tick(callback))
    return None


class OwnWorker:
    """`cluster.worker`: a worker as it sees itself. Its events are those of `process`."""

    process = process
    on, once, off = (staticmethod(each) for each in (process.on, process.once, process.off))

    @property
    def id(self) -> int:
        """The same number as the primary has for it."""
        return _primary.worker_id

    @property
    def exited_after_disconnect(self) -> bool:
        """Whether it has been asked to leave."""
        return _primary.is_leaving

    def is_connected(self) -> bool:
        """Say whether messages can be sent."""
        return _channel.is_connected()

    def send(self, message: object, callback: _ipc.Callback | None = None) -> bool:
        """Send a message to the primary."""
        return _channel.send(message, callback)

    def disconnect(self) -> None:
        """Drain the servers and close the channel, after which the worker can end by itself."""
        _primary.disconnect()

    def kill(self) -> None:
        """Shut down, as at SIGTERM."""
        _primary.tell("leaving")
        _shutdown.begin()
