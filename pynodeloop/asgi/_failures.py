"""Which of an app's errors are worth a traceback."""

import asyncio
import errno
import logging

from .._errors import ProcessExit, is_sign_of_a_cut

# These are uvicorn's names, which existing configurations and filters refer to.
log = logging.getLogger("uvicorn.error")
access_log = logging.getLogger("uvicorn.access")

# What Starlette and Django raise when they are told that the client has left.
_DEPARTURES = {"ClientDisconnect", "WebSocketDisconnect", "RequestAborted"}


class ClientDisconnected(BrokenPipeError):
    """The app sent more to a client that has left."""

    code = "EPIPE"

    def __init__(self, number: int = errno.EPIPE, message: str = "the client has left") -> None:
        super().__init__(number, message)


def _tells_of_departure(error: BaseException) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return all(map(_tells_of_departure, error.exceptions))
    return (
        isinstance(error, asyncio.CancelledError)
        or is_sign_of_a_cut(error)
        or type(error).__name__ in _DEPARTURES
        or isinstance(error.__cause__, ClientDisconnected)
    )


def report(error: BaseException, client_has_left: bool) -> None:
    """Log what the app raised. Only a deliberate end of the process goes further."""
    if isinstance(error, KeyboardInterrupt | ProcessExit):
        raise error
    if not (client_has_left and _tells_of_departure(error)):
        log.error("Exception in ASGI application\n", exc_info=error)
