"""The script of the generator's process. It takes one order, and answers with (kind, value).

It has a process to itself because nothing else keeps a server in the caller's process from holding
the GIL, and with it the generator's clock. Any further message stops the test, and so does the
caller's exit.
"""

import math
import resource
import socket
from typing import Any

import pynodeloop as node
from pynodeloop import _native, process
from pynodeloop._addresses import is_ip
from pynodeloop._errors import with_syscall

_PROGRESS_INTERVAL = 100
_NANOSECONDS = 1e6  # in a millisecond
_OWN_DESCRIPTORS = 32


def _allow_descriptors(connections: int) -> None:
    _, limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    if connections + _OWN_DESCRIPTORS > limit:
        raise ValueError(
            f"concurrency must be at most {limit - _OWN_DESCRIPTORS}, not {connections}: "
            f"a process may have only {limit} open files (ulimit -Hn)"
        )
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))


def _look_up(hostname: str, port: int) -> list[str]:
    try:
        return [
            str(row[4][0]) for row in socket.getaddrinfo(hostname, port, type=socket.SOCK_STREAM)
        ]
    except socket.gaierror as error:
        raise socket.gaierror(error.errno, f"cannot find {hostname}: {error.strerror}") from None


def _tls_settings(order: dict[str, Any]) -> tuple[object, ...] | None:
    if order["tls"] is None:
        return None
    from pynodeloop.tls._client import _expected_name
    from pynodeloop.tls._context import PeerRule, Settings, choose_context

    name = _expected_name(order["hostname"])
    return Settings(
        choose_context(None, order["tls"]),
        is_server=False,
        peer_rule=PeerRule.REQUIRE if order["verifies"] else PeerRule.IGNORE,
        servername=None if is_ip(name) else name,
        host=name,
    )


class _Test:
    def __init__(self, order: dict[str, Any]) -> None:
        _allow_descriptors(min(order["concurrency"], order["requests"] or order["concurrency"]))
        self._order = order
        self._tls = _tls_settings(order)
        self._addresses = _look_up(order["hostname"], order["port"])
        self._start()
        self._telling = False
        node.set_interval(self._tell_progress, _PROGRESS_INTERVAL)
        process.on("message", lambda: self._load.close())

    def _start(self) -> None:
        order = self._order
        self._load = _native.start_load(
            self._addresses.pop(0),
            order["port"],
            self._tls,
            order["request"],
            order["method"] == "HEAD",
            order["keep_alive"],
            order["concurrency"],
            order["requests"] or math.inf,
            (order["duration"] or math.inf) * _NANOSECONDS,
            order["timeout"] * _NANOSECONDS,
            order["rate"] or 0,
            self._ended,
        )

    def _tell_progress(self) -> None:
        """While the caller is blocked these would pile up, so each waits for the one before."""
        if not self._telling:
            self._telling = True
            _send("progress", self._load.progress(), lambda _: setattr(self, "_telling", False))

    def _ended(self, error: BaseException | None, report: object) -> None:
        if error is None:
            _finish("report", report)
        elif not isinstance(error, OSError) or getattr(error, "syscall", None) != "connect":
            _finish("error", error)
        elif self._addresses:  # nothing has been sent yet
            self._start()
        else:
            place = f"{self._order['hostname']} port {self._order['port']}"
            named = OSError(error.errno, f"cannot connect to {place}: {error.strerror}")
            _finish("error", with_syscall(named, "connect"))


def _send(kind: str, value: object, callback: Any) -> None:
    assert process.send is not None
    process.send((kind, value), callback)


def _finish(kind: str, value: object) -> None:
    _send(kind, value, lambda _: process.exit())


def _begin(order: dict[str, Any]) -> None:
    try:
        _Test(order)
    except (OSError, TypeError, ValueError) as error:
        _finish("error", error)


if __name__ == "__main__":
    process.once("message", _begin)
    process.once("disconnect", lambda: process.exit())
