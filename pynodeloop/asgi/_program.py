"""What a process that serves and one that supervises have in common."""

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from .. import _primary, _shutdown, process
from ._config import Config
from ._failures import log

STARTUP_FAILURE = 3  # uvicorn's exit status

Step = Callable[[], object]


@contextlib.contextmanager
def listening_for(signals: Mapping[str, Step], end: Step, cut: Step | None) -> Iterator[None]:
    """Listen for signals. `end` is called at a shutdown, and `cut` when its time runs out."""
    with contextlib.ExitStack() as stack:
        stack.callback(_shutdown.enlist(end, cut))
        stack.enter_context(_hearing(signals))
        yield


def answering_hangups(end: Step) -> contextlib.AbstractContextManager[None]:
    """For a process without workers. Under nohup, or if the app has a handler, it does nothing."""

    def explain() -> None:
        log.warning("Ignoring SIGHUP: to reload at it, start the server with --workers.")

    if _primary.exists() or signal.getsignal(signal.SIGHUP) != signal.SIG_DFL:
        return contextlib.nullcontext()
    return _hearing({"SIGHUP": end if _has_terminal() else explain})


def _has_terminal() -> bool:
    try:
        os.close(os.open(os.ctermid(), os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True


@contextlib.contextmanager
def _hearing(signals: Mapping[str, Step]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for name, listener in signals.items():
                process.on(name, listener)
                stack.callback(process.off, name, listener)
        yield


def announce(address: Any, config: Config) -> None:
    """Log where the server listens."""
    if isinstance(address, str):
        place = f"unix socket {address}"
    else:
        host = f"[{address.address}]" if address.family == "IPv6" else address.address
        place = f"{'https' if config.ssl_certfile else 'http'}://{host}:{address.port}"
    log.info("pynodeloop running on %s (Press CTRL+C to quit)", place)
