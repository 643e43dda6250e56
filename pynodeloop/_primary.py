"""A worker's side of its ties to the primary. In any other process none of this does anything."""

import atexit
import contextlib
import errno
import os
import select
import signal
import stat
import threading
from typing import Any

from . import _ipc, _native, _shutdown
from ._errors import coded
from ._native import Promise
from ._uncaught import process_events
from .process import _channel

VARIABLE = "PYNODELOOP_WORKER"

worker_id = 0
"""This worker's number, or 0."""

is_leaving = False
"""Whether `disconnect` has been called, here or in the primary."""

_LARGEST_PACKET = 4096  # an answer may repeat it twice, and `line.c` carries 16 KiB

_line = -1
_owner = 0
_asking = threading.Lock()


def exists() -> bool:
    """Say whether this process, and not one that it was forked from, is a worker."""
    return _owner == os.getpid()


def _send(kind: str, details: dict[str, Any]) -> None:
    import json

    packet = json.dumps([kind, details]).encode()
    if len(packet) > _LARGEST_PACKET:  # it would be cut short, and never answered
        error = OSError(errno.ENAMETOOLONG, "cannot listen: the path or host name is too long")
        raise coded(error, "ENAMETOOLONG")
    os.write(_line, packet)


def tell(kind: str, **details: Any) -> None:
    """Send the primary some news, if there is one and it lives."""
    if exists():
        with contextlib.suppress(ConnectionError):
            _send(kind, details)


def ask(kind: str, **details: Any) -> tuple[dict[str, Any], tuple[int, ...]]:
    """Wait for the primary's answer, and return it with the descriptors that it carried."""
    import json

    with _asking:
        _send(kind, details)
        answer, descriptors = _native.line_receive(_line)
    return json.loads(answer), descriptors


def join() -> None:
    """Take up the line, if this process was started as a worker."""
    global worker_id, _line, _owner
    end = _ipc.claim_end(VARIABLE)
    if end is None:
        return
    _line, _owner = end[0], os.getpid()
    worker_id, is_forked, is_piped = map(int, end[1].split(","))
    spares = map(_spare_reader, (1, 2)) if is_piped else ()
    _native.set_exit_deadline(_shutdown.timeout(), _line, *spares)
    atexit.register(_end_children_if_orphaned)
    tell("online", pid=_owner)
    if _channel.exists() and threading.current_thread() is threading.main_thread():
        process_events.on("internalMessage", _obey)
        _channel.get_channel()
        _native.set_timeout(tell, 1, "running").unref()  # such an immediate would not end a wait
        if is_forked:  # as in Node, the channel keeps such a worker alive
            process_events.once("disconnect", _on_disconnect)


def _spare_reader(descriptor: int) -> int:
    """Keep a pipe to the primary whole, or its death would make each `print` raise mid-drain."""
    with contextlib.suppress(OSError):
        if _native.ON_LINUX and stat.S_ISFIFO(os.fstat(descriptor).st_mode):
            return os.open(f"/proc/self/fd/{descriptor}", os.O_RDONLY | os.O_NONBLOCK)
    return -1


def _end_children_if_orphaned() -> None:
    poller = select.poll()
    poller.register(_line, 0)
    is_orphan = any(events & select.POLLHUP for _, events in poller.poll(0))
    if exists() and is_orphan and os.getsid(0) == _owner:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        os.killpg(_owner, signal.SIGTERM)


def disconnect() -> None:
    """Drain the servers and then close the channel, which lets the worker end by itself."""
    global is_leaving
    if not is_leaving:
        is_leaving = True
        tell("leaving")
        _shutdown.drain().then(_close_channel)


def _close_channel() -> None:
    if _channel.is_connected():
        _channel.disconnect()


def _on_disconnect() -> None:
    if not is_leaving:
        _shutdown.begin()


def _obey(message: Any) -> None:
    match message:
        case {"cluster": "disconnect"}:
            disconnect()
        case {"cluster": "ask", "serial": serial, "function": name, "args": args}:
            _answer(serial, name, args)


def _answer(serial: int, name: str, args: list[Any]) -> None:
    from pkgutil import resolve_name

    def reply(**outcome: object) -> None:
        message = {"cluster": "answer", "serial": serial, **outcome}
        _channel.get_channel()._send(message, lambda _: None, internal=True)

    Promise.resolve().then(lambda: resolve_name(name)(*args)).then(
        lambda value: reply(value=value)
    ).catch(lambda error: reply(error=repr(error)))


def give_back(loan: int) -> None:
    """Be done with some shared sockets. After a shutdown they are kept for a successor."""
    if not _shutdown.has_begun():
        tell("release", loan=loan)
