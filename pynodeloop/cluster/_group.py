"""Group, which keeps a number of workers of one program running."""

import functools
import itertools
import os
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from typing import Any, Self

from .. import _native, _shutdown, _systemd
from .._cpus import MOST_WORKERS
from .._errors import invalid_type, invalid_value
from .._native import Address, EventEmitter, Promise, Timeout, set_timeout
from .._run import now
from .._signals import signal_number
from .._text import Text
from ..child_process import ChildProcess
from ..child_process._command import check_limit, list_arguments
from ..net import _listening
from ._ports import Ports
from ._readiness import Readiness, StartError, describe_exit, stopped_error
from ._worker import Launch, Worker

_FIRST_DELAY = 100
_LONGEST_DELAY = 15_000
_RELAYED = ("online", "listening", "ready", "message", "output", "disconnect")


def check_count(workers: object) -> int:
    """Return a `workers` argument, or refuse it."""
    if not isinstance(workers, int) or isinstance(workers, bool):
        raise invalid_type("workers", "an int", workers)
    if not 1 <= workers <= MOST_WORKERS:
        raise invalid_value("workers", f"from 1 to {MOST_WORKERS}", workers)
    return workers


class _Instance:
    """One of a group's places, which passes from a worker to its successor."""

    def __init__(self, index: int) -> None:
        self.index = index
        self.worker: Worker | None = None
        self.starts = 0
        self.failures = 0  # in a row
        self.timer: Timeout | None = None

    def cancel_restart(self) -> None:
        if self.timer is not None:
            self.timer.close()
        self.timer = None


class Group(EventEmitter):
    """Keeps `workers` processes of a command running, and owns the sockets that they share.

    `command` is a program and its arguments (see `script_command`), or a function that takes
    `ChildProcess`'s options and makes one. `env` is the whole environment, by default ours. These
    two and `cwd` are attributes, which are read at each start of a worker. Times are milliseconds.

    A worker is ready once it listens or, with `wait_ready`, once it calls `process.send("ready")`.
    One that never listens is ready when its loop has run for a moment, or after `listen_timeout`;
    but not with `must_listen`, nor in place of one that did listen. One that is not ready within
    `ready_timeout` has failed.

    A worker that ends is replaced at once. If they keep ending before `min_uptime`, the delay
    grows from `restart_delay`, and after `max_restarts` of those in a row the place is given up.

    A worker is stopped with `kill_signal`, and killed after `kill_timeout`, together with the
    processes that it started. SIGTERM to this process stops the group.

    Each event passes the `Worker` first: `"fork"`, `"online"`, `"listening"` (address), `"ready"`,
    `"message"` (message), `"output"` (`"stdout"` or `"stderr"`, bytes; only with `stdio="pipe"`),
    `"disconnect"`, `"exit"` (code, signal) and `"errored"` (the last worker of a place given up).
    """

    state = "stopped"
    """`"stopped"`, `"launching"`, `"online"`, `"stopping"`, or `"errored"` once all have failed."""

    def __init__(
        self,
        command: Sequence[Text] | Launch,
        *,
        workers: int = 1,
        stdio: str = "inherit",
        **options: Any,
    ) -> None:
        if stdio not in ("inherit", "pipe", "ignore"):
            raise invalid_value("stdio", "'inherit', 'pipe' or 'ignore'", stdio)
        self._size = check_count(workers)
        self._stdio = stdio
        self.configure(command, **options)
        self._ports = Ports()
        self._numbers = itertools.count(1)
        self._instances: list[_Instance] = []
        self._living: set[Worker] = set()  # with those that are starting or draining
        self._last_change: Promise[Any] = Promise.resolve()
        self._stops = 0
        self._leave_shutdown: Callable[[], None] = lambda: None

    def configure(
        self,
        command: Sequence[Text] | Launch,
        *,
        cwd: Text | None = None,
        env: Mapping[str, object] | None = None,
        wait_ready: bool = False,
        must_listen: bool = False,
        listen_timeout: float = 3000,
        ready_timeout: float = 120_000,
        kill_signal: str | int = "SIGTERM",
        kill_timeout: float | None = None,
        autorestart: bool | Callable[[Worker], bool] = True,
        restart_delay: float = 0,
        min_uptime: float = 10_000,
        max_restarts: int = 6,
    ) -> None:
        """Set every option anew, for the workers to come. `autorestart` may judge each exit."""
        if not callable(command) and not list_arguments(command, "command"):
            raise invalid_value("command", "a program and its arguments", command)
        readiness = Readiness(
            wait_ready,
            must_listen,
            check_limit(listen_timeout, "listen_timeout"),
            check_limit(ready_timeout, "ready_timeout"),
        )
        kill_timeout = _shutdown.timeout() if kill_timeout is None else kill_timeout
        killing = signal_number(kill_signal), check_limit(kill_timeout, "kill_timeout")
        restarting = (
            check_limit(restart_delay, "restart_delay"),
            check_limit(min_uptime, "min_uptime"),
            check_limit(max_restarts, "max_restarts"),
        )
        # Only now, so that a refusal changes nothing.
        self.command, self.cwd, self.env = command, cwd, env
        """What new workers are started with, as `configure` last set it."""
        self._readiness, self._autorestart = readiness, autorestart
        self._kill_signal, self._kill_timeout = killing
        self._restart_delay, self._min_uptime, self._max_restarts = restarting

    @property
    def size(self) -> int:
        """How many workers it is to keep."""
        return self._size

    @property
    def workers(self) -> list[Worker]:
        """The latest worker of each instance. One that has not been replaced `is_dead()`."""
        return [instance.worker for instance in self._instances if instance.worker is not None]

    @property
    def addresses(self) -> list[Address | str]:
        """Where the workers listen."""
        living = [worker for worker in self.workers if not worker.is_dead()]
        return list(dict.fromkeys(address for worker in living for address in worker.addresses))

    def state_of(self, worker: Worker) -> str:
        """Return the `state` of one worker's instance, which may also be `"waiting restart"`."""
        if not worker.is_dead():
            if worker.exited_after_disconnect:
                return "stopping"
            return "online" if worker.ready else "launching"
        instance = self._instance_of(worker)
        if instance is not None and instance.timer is not None:
            return "waiting restart"
        has_failed = instance is not None and instance.failures > self._max_restarts
        return "errored" if has_failed or self.state == "errored" else "stopped"

    def start(self) -> Promise[Self]:
        """Start the workers that are not running, and resolve once they are ready.

        If one fails, the others are stopped, and it rejects with a `StartError`.
        """
        return self._in_turn(self._fill)

    def reload(self, workers: Iterable[Worker] | None = None) -> Promise[Self]:
        """Replace all the workers, or those of the given that still serve, and lose no request.

        The old drain once all the new are ready, and it resolves when they have gone. If a new one
        fails, the old stay, and it rejects with a `StartError`.
        """
        if workers is None:
            return self._in_turn(lambda: self._replace(self._resize()))
        return self._in_turn(functools.partial(self._renew, set(workers)))

    def scale(self, workers: int) -> Promise[Self]:
        """Start or drain workers until there are this many. A stopped group stays stopped."""
        return self._in_turn(functools.partial(self._scale, check_count(workers)))

    def stop(self) -> Promise[Self]:
        """Drain the workers and close the sockets. A change that is under way is given up."""
        self._stops += 1
        self._wind_down()
        return self._in_turn(functools.partial(self._finish, "stopped"), self._stops)

    async def __aenter__(self) -> Self:
        return await self.start()

    async def __aexit__(self, *_: object) -> None:
        await self.stop()

    def _in_turn(
        self, change: Callable[[], Coroutine[Any, Any, None]], stop: int = 0
    ) -> Promise[Self]:
        """Changes are made one at a time, in the order in which they were asked for."""
        stops = self._stops

        def begin() -> Promise[Any]:
            if self._stops != stops and not stop:
                raise stopped_error()
            return _native.spawn(change())

        outcome = self._last_change.then(begin)
        self._last_change = outcome.catch(lambda: None)
        return outcome.then(lambda: self)

    def _resize(self) -> list[_Instance]:
        self._instances += map(_Instance, range(len(self._instances), self._size))
        return list(self._instances)

    async def _fill(self) -> None:
        await self._replace(
            [each for each in self._resize() if each.worker is None or each.worker.is_dead()]
        )

    async def _renew(self, workers: set[Worker]) -> None:
        """By its turn, a worker may have been replaced already, or the group stopped."""
        instances = [each for each in self._instances if each.worker in workers]
        if instances and self.state == "online":
            await self._replace(instances)

    async def _scale(self, size: int) -> None:
        before, self._size = self._size, size
        surplus, self._instances = self._instances[size:], self._instances[:size]
        for instance in surplus:
            instance.cancel_restart()
        await self._retire(instance.worker for instance in surplus)
        if self.state == "online" and size < before:  # those that are left may have been given up
            has_failed = any(self.state_of(worker) == "errored" for worker in self.workers)
            self._rest_if_over("errored" if has_failed else "stopped")
        elif self.state == "online" and size > before:
            try:
                await self._replace(self._resize()[before:])
            except BaseException:
                self._size, self._instances = before, self._instances[:before]
                raise

    async def _replace(self, instances: list[_Instance]) -> None:
        is_first, stops = self.state != "online", self._stops
        if is_first:
            self.state = "launching"
            self._leave_shutdown()
            self._leave_shutdown = _shutdown.enlist_children(self.stop)
            _systemd.starting.add(self)
        servers = max((len(set(each.addresses)) for each in self.workers), default=0)
        fresh: list[Worker] = []
        waits = []
        try:
            for instance in instances:
                fresh.append(self._fork(instance))
                waits.append(self._readiness.wait(fresh[-1], 0 if is_first else servers))
                waits[-1].catch(lambda: None)  # a later fork may fail first
                if is_first:
                    instance.worker = fresh[-1]
            await Promise.all(waits)
            if self._stops != stops:
                raise stopped_error()
            for worker in fresh:
                if worker.is_dead() and worker.process.exit_code != 0:
                    raise StartError(describe_exit(worker), worker)
        except Exception:
            if is_first:
                self._wind_down()
            await (self._finish("errored") if is_first else self._retire(fresh))
            self._ports.close_unused()
            if self._stops != stops:
                raise stopped_error() from None
            self._rest_if_over("errored")
            raise
        await self._take_over(instances, fresh)

    async def _take_over(self, instances: list[_Instance], fresh: list[Worker]) -> None:
        old = [instance.worker for instance in instances if instance.worker not in fresh]
        self.state = "online"
        for instance, worker in zip(instances, fresh, strict=True):
            instance.cancel_restart()
            instance.worker, instance.failures = worker, 0
            instance.starts = worker.restarts + 1
        for instance, worker in zip(instances, fresh, strict=True):
            if worker.state == "dead":
                self._plan_restart(instance, worker)
        if self in _systemd.starting:
            _systemd.starting.remove(self)
            _listening.announce(*self.addresses)
        await self._retire(old)
        if any(old):
            self._ports.close_unused()

    def _retire(self, workers: Iterable[Worker | None]) -> Promise[Any]:
        limits = self._kill_signal, self._kill_timeout
        return Promise.all([worker._retire(*limits) for worker in workers if worker is not None])

    def _wind_down(self) -> None:
        if self.state in ("launching", "online"):
            self.state = "stopping"
        for instance in self._instances:
            instance.cancel_restart()
        self._ports.close()
        self._retire(list(self._living))

    async def _finish(self, state: str) -> None:
        await self._retire(list(self._living))
        if state == "stopped":
            for instance in self._instances:
                instance.failures = 0
        self._come_to_rest(state)

    def _come_to_rest(self, state: str) -> None:
        self.state = state
        self._ports.close()
        self._leave_shutdown()
        _systemd.starting.discard(self)

    def _launch(self, **options: Any) -> ChildProcess:
        if callable(self.command):
            return self.command(cwd=self.cwd, **options)
        return ChildProcess(self.command[0], self.command[1:], cwd=self.cwd, **options)

    def _fork(self, instance: _Instance) -> Worker:
        env = {
            **({"PYTHONUNBUFFERED": 1} if self._stdio == "pipe" else {}),
            **(os.environ if self.env is None else self.env),
            "NODE_APP_INSTANCE": instance.index,
            _shutdown.VARIABLE: int(min(self._kill_timeout, _shutdown.LONGEST_TIMEOUT)),
        }
        stdio = ["ignore", self._stdio, self._stdio, "ipc"]
        try:
            worker = Worker(
                next(self._numbers), self._ports, self._launch, stdio, env, supervised=True
            )
        except OSError as error:
            raise StartError(f"a worker cannot be started: {error}") from error
        worker.instance, worker.restarts = instance.index, instance.starts
        self._living.add(worker)
        worker._gone.promise.then(lambda: self._living.remove(worker))
        for event in _RELAYED:
            worker.on(event, functools.partial(self.emit, event, worker))
        worker.on("exit", functools.partial(self._on_exit, worker))
        worker.on("_spent", lambda: self.reload([worker]).catch(lambda: None))
        _native.next_tick(self.emit, "fork", worker)
        return worker

    def _instance_of(self, worker: Worker) -> _Instance | None:
        return next((each for each in self._instances if each.worker is worker), None)

    def _on_exit(self, worker: Worker, code: int | None, signal: str | None) -> None:
        instance = self._instance_of(worker)
        if instance is not None and self.state == "online":
            is_stable = worker.ready and now() - worker.started_at >= self._min_uptime
            instance.failures = 0 if is_stable else instance.failures
            self._plan_restart(instance, worker)
        self.emit("exit", worker, code, signal)

    def _plan_restart(self, instance: _Instance, worker: Worker) -> None:
        instance.failures += 1
        is_wanted = self._autorestart(worker) if callable(self._autorestart) else self._autorestart
        if is_wanted and instance.failures <= self._max_restarts:
            doublings = min(instance.failures - 2, 16)
            growing = min(_FIRST_DELAY * 2**doublings, _LONGEST_DELAY) if doublings >= 0 else 0
            delay = self._restart_delay + growing
            instance.timer = set_timeout(self._restart, delay, instance, worker)
            return
        has_failed = is_wanted or worker.process.exit_code != 0
        if has_failed:
            _native.next_tick(self.emit, "errored", worker)
        self._rest_if_over("errored" if has_failed else "stopped")

    def _rest_if_over(self, state: str) -> None:
        is_over = all(each.state == "dead" for each in (*self._living, *self.workers))
        if is_over and not any(each.timer for each in self._instances):
            self._come_to_rest(state)

    def _restart(self, instance: _Instance, last: Worker) -> None:
        instance.timer = None
        try:
            worker = instance.worker = self._fork(instance)
        except StartError:
            self._plan_restart(instance, last)
            return
        instance.starts += 1
        self._readiness.wait(worker).catch(lambda: self._retire([worker]))
