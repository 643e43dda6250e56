"""ChildProcess."""

import errno
import functools
import os
import signal as signals
from collections.abc import Callable, Iterable, Mapping
from typing import Self

from .. import _ipc, _native
from .._abort import AbortSignal, abort_error, check_signal, on_abort
from .._errors import coded, with_syscall
from .._native import EventEmitter, Promise, Socket, next_tick, set_timeout
from .._signals import signal_number
from .._text import Text, to_text
from ._command import build_argv, build_environment, check_id, check_limit, list_paths
from ._stdio import Plumbing

# Node emits these failures to start, and raises the others.
_EMITTED = (errno.ENOENT, errno.EACCES, errno.EAGAIN, errno.EMFILE, errno.ENFILE)
# More than a stream and the largest pipe hold together.
_UNREAD_LIMIT = 4 * 1024 * 1024
_LONGEST_TIMEOUT = 2**31 - 1


def _signal_name(number: int) -> str:
    try:
        return signals.Signals(number).name
    except ValueError:
        return f"SIGRTMIN{number - signals.SIGRTMIN:+}"


class ChildProcess(EventEmitter):
    """A running program. It emits `"spawn"` or `"error"`, then `"exit"`, then `"close"`."""

    pid: int | None = None
    """None if the program could not be started."""
    exit_code: int | None = None
    """The status, once it has exited by itself; minus the errno if it could not be started."""
    signal_code: str | None = None
    """The name of the signal that ended it."""
    killed = False
    """Whether `kill` has sent it a signal."""
    channel: _ipc.Channel | None = None
    """The message channel, if it was given one."""

    _handle: _native.Process | None = None

    def __init__(
        self,
        command: Text,
        args: Iterable[Text] | None = None,
        *,
        cwd: Text | None = None,
        env: Mapping[str, object] | None = None,
        argv0: Text | None = None,
        stdio: object = None,
        detached: bool = False,
        uid: int | None = None,
        gid: int | None = None,
        shell: bool | Text = False,
        serialization: str = "json",
        timeout: float | None = None,
        kill_signal: str | int = "SIGTERM",
        signal: AbortSignal | None = None,
    ) -> None:
        self.spawnargs = build_argv(command, args, shell)
        """The command line, as a list."""
        self.spawnfile = self.spawnargs[0]
        """The program."""
        if argv0 is not None:
            self.spawnargs[0] = to_text(argv0, "argv0")
        self._cwd = "" if cwd is None else to_text(cwd, "cwd")
        self._kill_signal = signal_number(kill_signal)
        variables = None if env is None else build_environment(env)
        identity = check_id(uid, "uid"), check_id(gid, "gid"), bool(detached)
        timeout = check_limit(timeout or 0, "timeout")
        _ipc.check_serialization(serialization)
        if signal is not None:
            check_signal(signal)
        plumbing = Plumbing("pipe" if stdio is None else stdio)

        self.stdio = plumbing.streams
        """The stream of each descriptor that is a pipe, and None for the others."""
        self._unfinished: set[object] = {"exit"}  # what "close" waits for
        self._at_exit: list[Callable[[], object]] = []
        try:
            with plumbing:
                self._start(plumbing, variables, identity, serialization)
        except OSError as error:
            plumbing.stand_in_for_missing()
            self._fail_to_start(error)
        except BaseException:
            self._close_pipes()
            raise
        else:
            next_tick(self.emit, "spawn")
            plumbing.hand_over()
            self._limit(timeout, signal)
        self.stdin, self.stdout, self.stderr = self.stdio[:3]
        """The stream that leads to this descriptor of the child, or None unless it is a pipe."""

    @property
    def connected(self) -> bool:
        """Whether messages can be sent."""
        return self.channel is not None and self.channel.connected

    def kill(self, signal: str | int = "SIGTERM") -> bool:
        """Send a signal, by name or number. False if the child has gone."""
        number = signal_number(signal)
        try:
            sent = self._handle is not None and self._handle.kill(number)
        except OSError as error:
            self.emit("error", error)
            return False
        self.killed |= sent and number != 0
        return sent

    def ref(self) -> Self:
        """Keep the loop alive until the child exits."""
        if self._handle is not None:
            self._handle.set_referenced(True)
        return self

    def unref(self) -> Self:
        """Let the loop end before the child does. Its pipes and channel have an `unref` each."""
        if self._handle is not None:
            self._handle.set_referenced(False)
        return self

    def send(self, message: object, callback: _ipc.Callback | None = None) -> bool:
        """Send a message, and say whether more is welcome. `callback(err)` follows its writing."""
        return (self.channel or self._refuse_channel()).send(message, callback)

    def disconnect(self) -> None:
        """Close the channel, after the messages that have been sent."""
        (self.channel or self._refuse_channel()).disconnect()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} pid={self.pid} {self.spawnargs}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill(self._kill_signal)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self.kill(self._kill_signal):
            await Promise(lambda resolve: self.ref().once("exit", lambda: resolve(None)))

    def _refuse_channel(self) -> _ipc.Channel:
        error = RuntimeError("the child has no message channel: use fork(), or 'ipc' in stdio")
        raise coded(error, "ERR_IPC_CHANNEL_CLOSED")

    def _start(
        self,
        plumbing: Plumbing,
        variables: dict[str, str] | None,
        identity: tuple[int, int, bool],
        serialization: str,
    ) -> None:
        plumbing.connect()
        for stream in filter(None, self.stdio[1:]):
            self._await_output(stream)
        if plumbing.channel is not None:
            ours, place = plumbing.channel
            finish = functools.partial(self._finish, "channel")
            self.channel = _ipc.Channel(self, ours, serialization, finish)
            self._unfinished.add("channel")
            end = _ipc.describe_end(plumbing.descriptors[place], place, serialization)
            variables = {**(os.environ if variables is None else variables), _ipc.VARIABLE: end}
        self._handle = _native.process_start(
            list_paths(self.spawnfile, os.environ if variables is None else variables),
            tuple(map(os.fsencode, self.spawnargs)),
            None if variables is None else [os.fsencode("=".join(v)) for v in variables.items()],
            os.fsencode(self._cwd),
            tuple(plumbing.descriptors),
            *identity,
            self._exited,
        )
        self.pid = self._handle.pid

    def _await_output(self, stream: Socket) -> None:
        self._unfinished.add(stream)
        # In a tick, so that the stream's other listeners are told first.
        finish = functools.partial(next_tick, self._finish, stream)
        stream.on("close", lambda: finish()).on("_input_kept", finish)

    def _fail_to_start(self, error: OSError) -> None:
        is_cwd = getattr(error, "syscall", None) == "chdir"
        error.filename = self._cwd if is_cwd else self.spawnfile
        number = error.errno or errno.EINVAL
        details = {"path": self.spawnfile, "spawnargs": self.spawnargs[1:]}
        call = "chdir" if is_cwd else f"spawn {self.spawnfile}"
        with_syscall(error, call, **details)
        if number not in _EMITTED:
            self._close_pipes()
            raise error
        self.exit_code = -number
        next_tick(self.emit, "error", error)
        if self.stdio[0] is not None:
            self.stdio[0].on("error", lambda _: None)  # a write's EPIPE would hide the cause
            next_tick(self.stdio[0].destroy)
        next_tick(self._wind_up)

    def _close_pipes(self) -> None:
        for stream in filter(None, self.stdio):
            stream.destroy()
        if self.connected:
            self.disconnect()

    def _limit(self, timeout: float, signal: AbortSignal | None) -> None:
        if 0 < timeout <= _LONGEST_TIMEOUT:
            self._at_exit.append(set_timeout(self._stop, timeout).close)
        if signal is not None and signal.aborted:
            next_tick(self._abort, signal.reason)
        elif signal is not None:
            self._at_exit.append(on_abort(signal, self._abort))

    def _stop(self) -> bool:
        return self.kill(self._kill_signal)

    def _abort(self, reason: object) -> None:
        if self._stop():
            self.emit("error", abort_error(reason))

    def _exited(self, error: OSError | None, code: int | None, signal: int | None) -> None:
        self.exit_code = code
        self.signal_code = None if signal is None else _signal_name(signal)
        if self.stdio[0] is not None:
            self.stdio[0].destroy()
        if error is not None:
            error.strerror = "the child's status was taken by os.wait(), or by ignoring SIGCHLD"
            next_tick(self.emit, "error", error)
        next_tick(self.emit, "exit", self.exit_code, self.signal_code)
        next_tick(self._wind_up)
        self._lift_limits()

    def _lift_limits(self) -> None:
        while self._at_exit:
            self._at_exit.pop()()

    def _wind_up(self) -> None:
        for stream in filter(None, self.stdio[1:]):
            stream._keep_input(_UNREAD_LIMIT)
        if self.channel is not None:
            self.channel._read_to_end()
        self._finish("exit")

    def _finish(self, part: object) -> None:
        if part in self._unfinished:
            self._unfinished.remove(part)
            if not self._unfinished:
                self.emit("close", self.exit_code, self.signal_code)
