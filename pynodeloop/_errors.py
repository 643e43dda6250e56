"""The exceptions and warnings of the package."""

import errno
import os
from collections.abc import Iterable
from typing import Any, NoReturn, TypeVar

_E = TypeVar("_E", bound=BaseException)

_SIGNS_OF_A_CUT = ("ECONNRESET", "EPIPE", "ERR_STREAM_DESTROYED", "ERR_STREAM_PREMATURE_CLOSE")


class PromiseRejection(Exception):
    """Raised in place of a rejection's `reason`, or an emitted error, that is no exception."""

    def __init__(self, reason: Any) -> None:
        super().__init__(reason)
        self.reason = reason
        """The value that stood for the error."""


class AggregateError(Exception):
    """Every promise given to `Promise.any` was rejected; `errors` holds the reasons in order."""

    def __init__(self, errors: Iterable[Any]) -> None:
        self.errors = list(errors)
        """The reasons, in the order of the promises."""
        super().__init__(self.errors)

    def __str__(self) -> str:
        return f"all {len(self.errors)} promises were rejected"


class AbortError(Exception):
    """An operation was stopped by its `AbortSignal`."""

    code = "ABORT_ERR"


class StuckTasksError(RuntimeError):
    """The loop ran out of work while spawned tasks were still waiting."""


class ProcessExit(SystemExit):
    """Raised by `process.exit()`, after which the loop takes no turn, not even to cancel tasks."""


class CutByShutdown(Exception):
    """Work was given up since the process is shutting down. Uncaught, it lets that go on."""


class MaxListenersExceededWarning(RuntimeWarning):
    """An event has so many listeners that they are probably leaking."""


def coded(error: _E, code: str, **details: object) -> _E:
    """Give an exception Node's `code`, and any other attributes."""
    vars(error).update(details, code=code)
    return error


def with_syscall(error: OSError, syscall: str, **details: object) -> OSError:
    """Give an OSError Node's `code` and `syscall`, and any other attributes."""
    return coded(
        error, errno.errorcode.get(error.errno or 0, "UNKNOWN"), syscall=syscall, **details
    )


def os_error(number: int, syscall: str, path: object = None, destination: object = None) -> OSError:
    """Make the OSError for a system call that failed. The C code calls this."""
    files = () if path is None else (path, None, destination)
    return with_syscall(OSError(number, os.strerror(number), *files), syscall)


def invalid_type(argument: str, expected: str, value: object) -> TypeError:
    """Make the error for an argument of the wrong type."""
    message = f"{argument} must be {expected}, not {type(value).__name__}"
    return coded(TypeError(message), "ERR_INVALID_ARG_TYPE")


def invalid_value(argument: str, expected: str, value: object) -> ValueError:
    """Make the error for an argument of the right type and a wrong value."""
    message = f"{argument} must be {expected}, not {value!r}"
    return coded(ValueError(message), "ERR_INVALID_ARG_VALUE")


def check_number(value: object, argument: str) -> float:
    """Return an argument that is an int or a float, or refuse it."""
    if not isinstance(value, (int, float)):
        raise invalid_type(argument, "a number", value)
    return value


def as_exception(reason: object) -> BaseException:
    """Return what awaiting a promise rejected with `reason` raises."""
    return reason if isinstance(reason, BaseException) else PromiseRejection(reason)


def throw(error: BaseException) -> NoReturn:
    """Raise it. As a tick's callback, this makes an error an uncaught one."""
    raise error


def is_sign_of_a_cut(error: BaseException) -> bool:
    """Whether it is what reading or writing raises once the peer has gone."""
    return getattr(error, "code", None) in _SIGNS_OF_A_CUT
