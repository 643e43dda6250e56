"""Connecting a socket: by name with fall-back across addresses, by address, or by path."""

import errno
import functools
import itertools
import os
import socket as stdlib_socket
from collections.abc import Callable
from typing import Any, TypeVar

from .. import _native, dns
from .._abort import AbortSignal
from .._addresses import check_port, is_ip, to_ascii
from .._errors import check_number, coded, invalid_type, invalid_value, with_syscall
from .._native import Socket, Timeout, Wire, clear_timeout, next_tick, set_timeout
from .._origin import find_caller
from ._arguments import Listener, Place, check_path, is_path, split_callback

_S = TypeVar("_S", bound=Socket)


def _failure(cause: OSError, address: str, port: int | None) -> OSError:
    place = address if port is None else f"{address} port {port}"
    number = cause.errno or errno.EINVAL
    error = OSError(number, f"cannot connect to {place}: {cause.strerror or cause}")
    return with_syscall(error, "connect", address=address, port=port)


def _addresses_in(found: Any) -> list[str]:
    """Check what a `lookup` gave, since it may be the program's own."""
    if isinstance(found, (list, tuple)) and all(
        isinstance(entry, (list, tuple)) and entry and is_ip(entry[0]) for entry in found
    ):
        return [entry[0] for entry in found]
    error = invalid_value("the result of lookup", "a list of (address, family)", found)
    raise coded(error, "ERR_INVALID_IP_ADDRESS")


def _alternate(addresses: list[str]) -> list[str]:
    """RFC 8305 4: the families take turns, so that a broken one costs a single attempt."""
    first = [each for each in addresses if is_ip(each) == is_ip(addresses[0])]
    other = [each for each in addresses if is_ip(each) != is_ip(addresses[0])]
    return list(dict.fromkeys(filter(None, itertools.chain(*itertools.zip_longest(first, other)))))


class destroying_on_error:  # noqa: N801 (a generator would cost each connection several calls)
    """Keep a socket from waiting, or staying tied to its signal, when nothing will connect it."""

    def __init__(self, socket: Socket) -> None:
        self._socket = socket

    def __enter__(self) -> None:
        pass

    def __exit__(self, error_type: object, error: object, traceback: object) -> None:
        if error_type is not None:
            self._socket.destroy()


class Dialer:
    """Does the connecting for one socket, which holds its writes meanwhile.

    The socket calls `configure` when its options change, and `cancel` when it is destroyed.
    """

    def __init__(self, socket: Socket) -> None:
        self.socket = socket
        self._origin = find_caller()
        self._is_looking_up = False
        self._addresses: list[str] = []
        self._attempts: dict[str, Wire] = {}
        self._errors: list[OSError] = []
        self._next_attempt: Timeout | None = None
        self._silence: Timeout | None = None

    def start(
        self,
        port: Place = None,
        host: str | None = None,
        *,
        path: str | os.PathLike[str] | None = None,
        family: int = 0,
        local_address: str | None = None,
        local_port: int = 0,
        lookup: Callable[..., object] = dns.lookup,
        auto_select_family_attempt_timeout: float = 250,
    ) -> None:
        """Check the options, and begin."""
        if is_path(port):
            path, port = os.fspath(port), None  # type: ignore[arg-type]
        if path is not None:
            path = check_path(path)
            self.socket._begin_connecting(self)
            next_tick(self._connect_to_path, path)
            return
        self._port = check_port(port)
        self._host = to_ascii("localhost" if host is None else host, "host")
        if local_address is not None and not is_ip(local_address):
            raise invalid_value("local_address", "an IP address", local_address)
        self._local = local_address, check_port(local_port)
        self._patience = check_number(
            auto_select_family_attempt_timeout, "auto_select_family_attempt_timeout"
        )
        if not callable(lookup):
            raise invalid_type("lookup", "callable", lookup)
        family = dns._check_family(family) or is_ip(local_address)
        self.socket._begin_connecting(self)
        vars(self.socket)["_host"] = self._host  # for TLS that starts over it later
        self.configure()
        if is_ip(self._host):
            self._addresses = [self._host]
            self._try_next()
        else:
            self._is_looking_up = True
            with destroying_on_error(self.socket):
                lookup(self._host, family, self._looked_up, all=True)

    def configure(self) -> None:
        """Follow the socket's `set_timeout`, `ref` and `unref`."""
        clear_timeout(self._silence)
        if self.socket.timeout:
            self._silence = set_timeout(self.socket.emit, self.socket.timeout, "timeout").unref()
        for wire in self._attempts.values():
            wire.set_referenced(self.socket.has_ref())

    def cancel(self) -> None:
        """Give up every attempt."""
        clear_timeout(self._silence)
        clear_timeout(self._next_attempt)
        self._is_looking_up = False
        self._addresses.clear()
        while self._attempts:
            self._attempts.popitem()[1].close()

    def connected(self) -> None:
        """Go on from the moment that the socket has its connection."""
        self.socket._end_connecting()
        self.socket.emit("connect")
        self.socket.emit("ready")

    def _connect_to_path(self, path: str) -> None:
        """A Unix socket connects or fails at once."""
        if self.socket.destroyed:
            return
        try:
            with stdlib_socket.socket(stdlib_socket.AF_UNIX) as unix:
                unix.setblocking(False)
                unix.connect(path)
                self.socket._open(unix.fileno(), True, True)
        except OSError as error:
            self.socket.destroy(_failure(error, path, None))
        else:
            self.cancel()
            self.connected()

    def _looked_up(self, error: BaseException | None, found: Any = None) -> None:
        if not self._is_looking_up:
            return
        self._is_looking_up = False
        try:
            addresses = [] if error else _addresses_in(found)
        except ValueError as malformed:
            addresses, error = [], malformed
        if not addresses:
            error = error or coded(OSError(f"{self._host} has no address"), "ENOTFOUND")
            self.socket.destroy(error)
            self.socket.emit("lookup", error, None, None, self._host)
            return
        self._addresses = _alternate(addresses)
        # A listener sees every address before any is tried, so that it can refuse one.
        with destroying_on_error(self.socket):
            for address in addresses:
                if not self.socket.destroyed:
                    self.socket.emit("lookup", None, address, is_ip(address), self._host)
        self._try_next()

    def _try_next(self) -> None:
        """Earlier attempts go on, so a slow address can still win."""
        clear_timeout(self._next_attempt)
        if not self._addresses:
            if not self._attempts and self._errors:
                first, *_ = self._errors
                vars(first)["errors"] = self._errors
                self.socket.destroy(first)
            return
        address = self._addresses.pop(0)
        ended = functools.partial(self._attempt_ended, address)
        try:
            wire = _native.dial(address, self._port, *self._local, self._origin, ended)
        except OSError as error:
            ended(error, None)
            return
        self._attempts[address] = wire
        wire.set_referenced(self.socket.has_ref())
        if self._addresses:
            self._next_attempt = set_timeout(self._try_next, self._patience).unref()

    def _attempt_ended(self, address: str, error: OSError | None, wire: Wire | None) -> None:
        self._attempts.pop(address, None)
        if error is not None:
            self._errors.append(_failure(error, address, self._port))
            self._try_next()
        elif wire is not None:
            self.cancel()
            self.socket._attach(wire)
            self.connected()


def prepare(
    socket: Socket,
    *,
    timeout: float | None = None,
    no_delay: bool = False,
    keep_alive: bool = False,
    keep_alive_initial_delay: float = 0,
    **rest: Any,
) -> dict[str, Any]:
    """Apply the options that are the socket's own, and return those that say where to connect."""
    if timeout:
        socket.set_timeout(timeout)
    if no_delay:
        socket.set_no_delay()
    if keep_alive:
        socket.set_keep_alive(True, keep_alive_initial_delay)
    return rest


def _connect(
    socket: _S,
    port: Place = None,
    host: str | Listener | None = None,
    callback: Listener | None = None,
    **options: Any,
) -> _S:
    (where, name), callback = split_callback([port, host], callback)
    if callback is not None:
        _native.check_callback(callback, "callback", 0, "nothing")
    Dialer(socket).start(where, name, **prepare(socket, **options))
    return socket if callback is None else socket.once("connect", callback)


def connect_socket(socket: _S, args: tuple[Any, ...], options: dict[str, Any] | None) -> _S:
    """`Socket.connect`, which the C code hands over."""
    if isinstance(socket, _native.TLSSocket):
        raise TypeError("a TLSSocket is connected by tls.connect()")
    return _connect(socket, *args, **(options or {}))


def connect(
    port: Place = None,
    host: str | Listener | None = None,
    callback: Listener | None = None,
    *,
    allow_half_open: bool = False,
    signal: AbortSignal | None = None,
    **options: Any,
) -> Socket:
    """Return a `Socket` that is connecting to a port of `host`, or to a Unix socket's path.

    It can be written to at once. It emits `"connect"`, which `callback` listens for, or `"error"`.
    """
    socket = Socket(allow_half_open=allow_half_open, signal=signal)
    with destroying_on_error(socket):
        return socket if socket.destroyed else _connect(socket, port, host, callback, **options)
