"""A worker, as its primary sees it."""

import contextlib
import errno
import itertools
import json
import os
import signal as signals
import socket
import time
import weakref
from collections.abc import Callable, Mapping
from typing import Any

from .. import _ipc, _native, _primary
from .._errors import coded
from .._native import Address, EventEmitter, Promise, Timeout, set_immediate, set_timeout
from .._run import now
from .._signals import signal_number
from ..child_process import ChildProcess
from ..net._bind import Options
from ..net._listening import Place
from ._ports import Ports

Launch = Callable[..., ChildProcess]

_TAIL_SIZE = 8192
_OUTPUT_WAIT = 100  # a process that the worker started may hold its pipes open for ever
_LEFTOVER_GRACE = 1.0
_LEFTOVER_CHECK = 10

_everyone: weakref.WeakSet["Worker"] = weakref.WeakSet()


def _disown_in_child() -> None:
    """A primary's forked child would hide its death from the workers, and keep its ports taken."""
    for worker in list(_everyone):
        worker._line.disown()
        worker._ports.disown()


os.register_at_fork(after_in_child=_disown_in_child)


class Worker(EventEmitter):
    """One process. It emits `"online"`, `"listening"`, `"message"`, `"disconnect"` and `"exit"`.

    Where its output is piped, it emits `"output"` with `"stdout"` or `"stderr"` and the bytes.
    """

    id: int
    """Counts up from 1, and is never used again."""
    process: ChildProcess
    """Its `ChildProcess`."""
    instance = 0
    """Its place in a `Group`, which is its `NODE_APP_INSTANCE` and passes to its successor."""
    restarts = 0
    """How many workers had that place before it."""
    started_at: int
    """When it was started, in milliseconds since 1970."""
    state = "none"
    """`"none"`, `"online"`, `"listening"`, `"disconnected"` or `"dead"`, as in Node."""
    ready = False
    """Whether its `Group` has counted it as started."""
    exited_after_disconnect = False
    """Whether it was asked to leave."""
    addresses: list[Address | str]
    """Where it has listened."""

    def __init__(
        self,
        number: int,
        ports: Ports,
        launch: Launch,
        stdio: list[Any],
        env: Mapping[str, object],
        *,
        supervised: bool,
    ) -> None:
        self.id = number
        self.started_at = now()
        self.addresses = []
        self._secure_ports: set[int] = set()
        self._ports = ports
        self._supervised = supervised
        self._inner_pid: int | None = None  # behind a shell or a launcher, which may pass no signal
        self._kill_time = 0.0
        self._tail = b""
        self._questions: dict[int, _native.Deferred] = {}
        self._serials = itertools.count()
        self._timer: Timeout | None = None
        self._gone = Promise.with_resolvers()
        self._failure: BaseException | None = None
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with ours, theirs, contextlib.ExitStack() as undo:
            theirs.setblocking(True)
            self._line = _native.line_open(ours.fileno(), self._on_packet)
            undo.callback(self._line.close)
            facts = f"{number},{int(not supervised)},{int(supervised and stdio[1] == 'pipe')}"
            end = _ipc.describe_end(theirs.fileno(), len(stdio), facts)
            # A service manager listens to the primary alone.
            env = {**env, _primary.VARIABLE: end, "NOTIFY_SOCKET": None}
            self.process = launch(stdio=[*stdio, theirs], env=env, detached=supervised)
            undo.pop_all()
        _everyone.add(self)
        self._follow(self.process)

    @property
    def pid(self) -> int | None:
        """None if the program could not be started."""
        return self.process.pid

    @property
    def last_output(self) -> str:
        """The end of what it has written, if that is piped."""
        return self._tail.decode(errors="replace")

    def is_connected(self) -> bool:
        """Say whether messages can be sent."""
        return self.process.connected

    def is_dead(self) -> bool:
        """Say whether the process has ended."""
        return self.process.exit_code is not None or self.process.signal_code is not None

    def send(self, message: object, callback: _ipc.Callback | None = None) -> bool:
        """Send a message, which is a `"message"` event of `process` there."""
        return self.process.send(message, callback)

    def ask(self, function: str, *args: object, timeout: float = 5000) -> Promise[Any]:
        """Call a function there, named as in `"pynodeloop.trace:metrics"`, and give its result.

        Arguments and result travel as messages do. It rejects with a `RuntimeError` if the function
        raises, a `ConnectionError` if the worker has gone, and a `TimeoutError` if it is blocked.
        """
        serial, answer = next(self._serials), Promise.with_resolvers()
        question = {"cluster": "ask", "serial": serial, "function": function, "args": args}
        self._command(question, lambda error: error and answer.reject(error))
        self._questions[serial] = answer
        late = TimeoutError(f"worker {self.id} did not answer within {timeout:g} ms")
        timer = set_timeout(answer.reject, timeout, coded(late, "ETIMEDOUT"))

        def forget() -> None:
            timer.close()
            del self._questions[serial]

        return answer.promise.finally_(forget)

    def disconnect(self) -> "Worker":
        """Have it drain its servers and close its channel, after which it can end by itself."""
        self.exited_after_disconnect = True
        self._command({"cluster": "disconnect"}, lambda _: None)
        return self

    def kill(self, signal: str | int = "SIGTERM") -> None:
        """Send a signal. At SIGTERM it drains its servers first."""
        self.process.kill(signal)

    destroy = kill

    def __repr__(self) -> str:
        return f"<Worker {self.id} pid={self.pid} {self.state}>"

    def _command(self, message: object, callback: _ipc.Callback) -> None:
        channel = self.process.channel or self.process._refuse_channel()
        channel._send(message, callback, internal=True)

    def _retire(self, signal: str | int, timeout: float) -> Promise[Any]:
        """Ask it to end, and kill it if it has not in time. Resolves once nothing of it is left."""
        if self._timer is None and not self.is_dead():
            self.exited_after_disconnect = True
            self._timer = set_timeout(self._signal_all, timeout, signals.SIGKILL)
            self._kill_time = time.monotonic() + timeout / 1000
            if self.state == "none" or self._inner_pid is not None:
                self._signal_all(signal_number(signal))
            else:
                self.process.kill(signal)
        return self._gone.promise

    def _signal_all(self, number: int) -> bool:
        """Signal the processes that it has started too, and say whether there were any."""
        if not self._supervised or self.pid is None:
            return self.process.kill(number)
        try:
            os.killpg(self.pid, number)
        except OSError:
            return False
        return True

    def _follow(self, child: ChildProcess) -> None:
        child.on("message", self._on_message).on("internalMessage", self._on_answer)
        child.on("disconnect", self._on_disconnect).on("error", self._on_error)
        child.on("exit", self._on_exit).on("close", self._conclude)
        for name, stream in ("stdout", child.stdout), ("stderr", child.stderr):
            if stream is not None and self._supervised:
                stream.on("data", lambda chunk, name=name: self._on_output(name, chunk))

    def _on_output(self, name: str, chunk: bytes) -> None:
        self._tail = (self._tail + chunk[-_TAIL_SIZE:])[-_TAIL_SIZE:]
        self.emit("output", name, chunk)

    def _on_error(self, error: BaseException) -> None:
        if self.pid is None:
            self._failure = error
        if not self._supervised or self.listener_count("error"):
            self.emit("error", error)

    def _come_online(self) -> None:
        if self.state == "none":
            self.state = "online"
            self.emit("online")

    def _on_message(self, message: object) -> None:
        self._come_online()
        self.emit("message", message)

    def _on_answer(self, message: object) -> None:
        match message:
            case {"serial": int(serial), "value": value} if serial in self._questions:
                self._questions[serial].resolve(value)
            case {"serial": int(serial), "error": error} if serial in self._questions:
                self._questions[serial].reject(RuntimeError(f"in worker {self.id}: {error}"))

    def _on_packet(self, packet: bytes) -> None:
        try:
            news = json.loads(packet)
        except (ValueError, RecursionError):  # it writes to a descriptor which it did not open
            return
        match news:
            case _ if self.state == "dead":
                pass
            case ["listen", {"place": place, "options": options}]:
                self._lend(place, options)
            case ["release", {"loan": int(loan)}]:
                self._ports.take_back(self, loan)
            case [
                "listening",
                {"address": str() | [str(), str(), int()] as where, "is_secure": tls},
            ]:
                self.addresses.append(where if isinstance(where, str) else Address(tuple(where)))
                if tls and not isinstance(where, str):
                    self._secure_ports.add(where[-1])
                if self.state == "online":
                    self.state = "listening"
                self.emit("listening", self.addresses[-1])
            case ["online", {"pid": int(pid)}]:
                self._inner_pid = None if pid == self.pid else pid
                self._come_online()
            case ["running", _]:
                self.emit("_running")
            case ["spent", _]:  # it asks to be replaced, which only a Group does
                if not self.emit("_spent"):
                    self.kill()
            case ["leaving", _]:
                self.exited_after_disconnect = True

    def _lend(self, place: Any, options: Any) -> None:
        answer: dict[str, object]
        try:
            loan = self._ports.lend(self, Place(*place), Options(*options))
            table, seat = self._ports.seat(self)
            answer = {"loan": loan.number, "seat": seat}
            sockets: tuple[object, ...] = (table, *loan.listening.sockets)
        except OSError as error:
            details = {"code": "EINVAL", **vars(error)}
            answer = {"errno": error.errno, "strerror": error.strerror, "details": details}
            sockets = ()
        except Exception as error:  # a worker's bad argument must not end its primary
            reason = f"cannot listen: {error}"
            answer = {"errno": errno.EINVAL, "strerror": reason, "details": {"code": "EINVAL"}}
            sockets = ()
        try:
            self._line.send(json.dumps(answer).encode(), sockets)
        except OSError:  # it has died, or else it would wait for ever
            self.process.kill("SIGKILL")

    def _on_disconnect(self) -> None:
        for question in self._questions.values():
            question.reject(_ipc.closed_error())
        if self.state != "dead":
            self.state = "disconnected"
            self.emit("disconnect")

    def _on_exit(self) -> None:
        self._set_timer(set_timeout(self._conclude, _OUTPUT_WAIT))

    def _set_timer(self, timer: Timeout | None) -> None:
        if self._timer is not None:
            self._timer.close()
        self._timer = timer

    def _conclude(self) -> None:
        """The exit is told after the last messages and output, which often give its cause."""
        if self.state == "dead":
            return
        self.state = "dead"
        self._set_timer(None)
        if not self._inner_lives():  # it would take us for dead, and discard its own output
            self._line.close()
        self._ports.forget(self)
        self._end_leftovers(signals.SIGTERM, time.monotonic() + _LEFTOVER_GRACE)
        self.emit("exit", self.process.exit_code, self.process.signal_code)

    def _inner_lives(self) -> bool:
        with contextlib.suppress(OSError, OverflowError):
            return self._inner_pid is not None and os.getpgid(self._inner_pid) == self.pid
        return False

    def _end_leftovers(self, number: int, deadline: float) -> None:
        if self._inner_lives() and time.monotonic() < self._kill_time:
            deadline = time.monotonic() + _LEFTOVER_GRACE  # the real worker is still draining
        if self._signal_all(number) and number != signals.SIGKILL:
            number = signals.SIGKILL if time.monotonic() > deadline else 0
            set_timeout(self._end_leftovers, _LEFTOVER_CHECK, number, deadline)
        else:
            set_immediate(self._let_go)  # after a poll, which reads what they wrote last

    def _let_go(self) -> None:
        self._line.close()
        if self._supervised:
            self.process._close_pipes()
        self._gone.resolve()
