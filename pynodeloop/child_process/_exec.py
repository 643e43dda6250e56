"""A child whose output is collected."""

import io
from collections.abc import Generator, Iterable
from typing import Any, NamedTuple

from .. import _native
from .._encoding import find_codec
from .._errors import coded
from .._ipc import Callback
from .._native import Promise, Socket
from .._text import Text, to_text
from ._child import ChildProcess
from ._command import check_limit, list_arguments


class ExecResult(NamedTuple):
    """What a program wrote: text, or bytes if there was no encoding."""

    stdout: Any
    """Its standard output."""
    stderr: Any
    """Its standard error."""


class ExecError(Exception):
    """A program ended with a status other than 0, by a signal, or for writing too much."""

    code: int | str | None
    """The status, None after a signal, or `"ERR_CHILD_PROCESS_STDIO_MAXBUFFER"`."""
    signal: str | None
    """The signal that ended it, or None."""
    killed: bool
    """Whether we sent it a signal."""
    cmd: str
    """The command line."""
    stdout: Any
    """What it had written to stdout."""
    stderr: Any
    """What it had written to stderr."""


class _Output:
    """What has been collected from one stream."""

    def __init__(self, name: str, is_text: bool) -> None:
        self.name = name
        self.size = 0
        # Bytes grow in place and are handed over with no copy, which halves the memory.
        self.file: Any = io.StringIO() if is_text else io.BytesIO()

    def take(self) -> Any:
        with self.file:
            return self.file.getvalue()


class ExecProcess(ChildProcess):
    """The child of `exec` or `exec_file`. Awaiting it gives an `ExecResult`, or raises."""

    def __init__(
        self,
        command: Text,
        args: Iterable[Text] | None,
        callback: Callback | None,
        *,
        encoding: str | None = "utf8",
        max_buffer: float = 1024 * 1024,
        **options: Any,
    ) -> None:
        if callback is not None:
            _native.check_callback(callback, "callback", 3, "(err, stdout, stderr)")
        if "stdio" in options:
            raise TypeError("exec() and exec_file() take no stdio: use spawn()")
        encoding = None if encoding == "buffer" else encoding
        if encoding is not None:
            find_codec(encoding)
        arguments = list_arguments(args, "args")
        self._cmd = " ".join([to_text(command, "command"), *arguments])
        self._max_buffer = check_limit(max_buffer, "max_buffer")
        self._callback = callback
        self._error: BaseException | None = None
        self._result: ExecResult | None = None
        self._awaited: _native.Deferred | None = None
        self._stopped = False
        super().__init__(command, arguments, **options)
        self._outputs = [
            self._collect("stdout", self.stdout, encoding),
            self._collect("stderr", self.stderr, encoding),
        ]
        self.on("error", self._fail).on("close", self._conclude)

    def __await__(self) -> Generator[Any, None, ExecResult]:
        # Made only now, since a failure that nobody awaits is no unhandled rejection.
        if self._awaited is None:
            self._awaited = Promise.with_resolvers()
            self._settle()
        promise: Promise[ExecResult] = self._awaited.promise
        return promise.__await__()

    def _collect(self, name: str, stream: Socket | None, encoding: str | None) -> _Output:
        output = _Output(name, encoding is not None)
        if stream is not None:
            if encoding is not None:
                stream.set_encoding(encoding)
            stream.on("data", lambda chunk: self._add(output, chunk, stream.bytes_read))
        return output

    def _add(self, output: _Output, chunk: str | bytes, size: int) -> None:
        if self._result is not None:
            return
        if size > self._max_buffer:
            chunk = chunk[: max(int(self._max_buffer) - output.size, 0)]
            error = ExecError(f"{output.name} is longer than max_buffer: {self._cmd}")
            self._error = self._error or coded(error, "ERR_CHILD_PROCESS_STDIO_MAXBUFFER")
            self._stop()
        output.file.write(chunk)
        output.size = size

    def _stop(self) -> bool:
        """Closing the pipes too spares the wait for whatever a shell has started."""
        if self._result is not None:
            return False
        self._stopped = True
        super()._stop()
        self._close_pipes()
        return True

    def _lift_limits(self) -> None:
        """They last until the output has ended, which a grandchild can delay."""

    def _fail(self, error: BaseException) -> None:
        self._error = self._error or error
        self._close_pipes()
        self._conclude()

    def _conclude(self) -> None:
        if self._result is not None:
            return
        super()._lift_limits()
        result = self._result = ExecResult(*(output.take() for output in self._outputs))
        if self._error is None and (self.exit_code != 0 or self._stopped):
            self._error = self._describe_failure(result.stderr)
        if self._error is not None:
            details = {"signal": self.signal_code, "killed": self.killed or self._stopped}
            vars(self._error).update(result._asdict(), cmd=self._cmd, **details)
        self._settle()
        if self._callback is not None:
            _native.run_error_first(self._callback, self._error, *result)

    def _describe_failure(self, stderr: str | bytes) -> ExecError:
        outcome = self.signal_code or f"status {self.exit_code}"
        reason = f"timed out ({outcome})" if self._stopped else f"failed with {outcome}"
        text = stderr.decode(errors="replace") if isinstance(stderr, bytes) else stderr
        error = ExecError(f"command {reason}: {self._cmd}\n{text}".rstrip())
        error.code = self.exit_code
        return error

    def _settle(self) -> None:
        if self._awaited is None or self._result is None:
            return
        if self._error is None:
            self._awaited.resolve(self._result)
        else:
            self._awaited.reject(self._error)
