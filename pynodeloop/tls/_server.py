"""The TLS side of a server, which tls.Server and https.Server share."""

import logging
from collections.abc import Callable, Iterable
from typing import Any, Literal

from .. import _native, net
from .._addresses import to_ascii
from .._errors import check_number, coded, invalid_type
from .._native import SecureContext, TLSSocket, clear_timeout, set_timeout
from ..net._arguments import Listener
from ._context import CONTEXT_OPTIONS, PeerRule, Settings, choose_context, encode_protocols

_log = logging.getLogger("pynodeloop")
_HANDSHAKE_TIMEOUT = 120_000


def _refuse_others(options: dict[str, Any]) -> None:
    if unknown := options.keys() - CONTEXT_OPTIONS:
        raise TypeError(f"a secure context has no option {min(unknown)!r}")


class SecureServer(net.Server):
    """A server whose connections are TLS. A failed handshake is a `"tlsClientError"` event."""

    def _set_up_tls(self, options: dict[str, Any]) -> None:
        """Take TLS's options out of `options`."""
        self._named_contexts: dict[str, SecureContext] = {}
        self._sni_callback: Callable[[str], SecureContext | None] | None
        self._sni_callback = options.pop("sni_callback", None)
        if self._sni_callback is not None and not callable(self._sni_callback):
            raise invalid_type("sni_callback", "callable", self._sni_callback)
        rule = (
            PeerRule.ASK if options.pop("reject_unauthorized", True) is False else PeerRule.REQUIRE
        )
        self._peer_rule = rule if options.pop("request_cert", False) else PeerRule.IGNORE
        alpn: Iterable[str] | None = options.pop("alpn_protocols", None)
        given = options.pop("secure_context", None)
        if given is None and options.get("key") is None and self._sni_callback is None:
            raise ValueError("a TLS server needs key and cert, secure_context or sni_callback")
        self._ca: Any = []
        context = self._make_default_context(given, options)
        self._settings = Settings(context, True, self._peer_rule, encode_protocols(alpn))

    def set_secure_context(
        self, secure_context: SecureContext | None = None, **options: Any
    ) -> None:
        """Use another key and certificate for the connections to come."""
        _refuse_others(options)
        context = self._make_default_context(secure_context, options)
        self._settings = self._settings._replace(context=context)
        self._configure()

    def add_context(
        self, hostname: str, secure_context: SecureContext | None = None, **options: Any
    ) -> None:
        """Use this key and certificate for clients that ask for `hostname`, or for `*.domain`."""
        name = to_ascii(hostname, "hostname").lower()
        _refuse_others(options)
        if secure_context is None and options.get("ca") is None:
            options["ca"] = []  # the server's apply, and the system's need not be loaded
        self._named_contexts[name] = choose_context(secure_context, options)
        self._configure()

    def _make_default_context(
        self, given: SecureContext | None, options: dict[str, Any]
    ) -> SecureContext:
        """A renewal that names no `ca` keeps the one that was named last."""
        if given is None and options.get("ca") is None:
            options["ca"] = self._ca
        ca = options.get("ca") or []
        context = choose_context(given, options)
        if self._peer_rule == PeerRule.REQUIRE and not context._has_ca:
            raise ValueError("request_cert needs ca, the authorities that vouch for clients")
        self._ca = ca
        return context

    def _configure(self) -> None:
        super()._configure()
        if self._service is not None:
            by_name = self._named_contexts or self._sni_callback
            chooser = self._context_for if by_name else None
            self._service.tls = self._settings._replace(choose_context=chooser)

    def _context_for(self, asked: bytes) -> SecureContext | Literal[False] | None:
        """False refuses the client, which chose the name and must not be able to end the run."""
        name = asked.decode("latin1").lower()
        named = self._named_contexts
        context = named.get(name) or named.get("*." + name.partition(".")[2])
        if context is not None or self._sni_callback is None:
            return context
        try:
            context = self._sni_callback(name)
            if context is not None and not isinstance(context, SecureContext):
                raise invalid_type("the result of sni_callback", "a SecureContext or None", context)
        except Exception:
            _log.exception("error in sni_callback for %r", name)
            return False
        return context

    def _handshake_failed(self, error: OSError, wire: _native.Wire) -> None:
        """The C code calls this."""
        self.emit("tlsClientError", error, TLSSocket._of_wire(wire))


class Server(SecureServer):
    """Emits `"secureConnection"` with a `TLSSocket` for each client after its handshake."""

    def __init__(
        self,
        listener: Listener | None = None,
        *,
        handshake_timeout: float = _HANDSHAKE_TIMEOUT,
        **options: Any,
    ) -> None:
        self._set_up_tls(options)
        super().__init__(**{"no_delay": True, **options})
        check_number(handshake_timeout, "handshake_timeout")
        self._handshake_timeout = handshake_timeout or _HANDSHAKE_TIMEOUT
        if listener is not None:
            _native.check_callback(listener, "listener", 1, "(socket)")
            self.on("secureConnection", listener)

    def _accept(self, wire: _native.Wire) -> None:
        socket = self._adopt(TLSSocket, wire)
        deadline = set_timeout(self._give_up, self._handshake_timeout, socket).unref()

        def ignore_error() -> None:
            """Until the program has the socket, its errors are the server's to report."""

        def secured() -> None:
            clear_timeout(deadline)
            socket.off("error", ignore_error).off("close", deadline_off)
            self.emit("secureConnection", socket)

        def deadline_off() -> None:
            clear_timeout(deadline)

        socket.once("secure", secured).on("error", ignore_error).on("close", deadline_off)
        self.emit("connection", socket)

    def _give_up(self, socket: TLSSocket) -> None:
        socket.destroy()
        error = coded(TimeoutError("the TLS handshake timed out"), "ERR_TLS_HANDSHAKE_TIMEOUT")
        self.emit("tlsClientError", error, socket)


def create_server(listener: Listener | None = None, **options: Any) -> Server:
    """Make a `Server` that calls `listener(socket)` for each client. It needs `key` and `cert`."""
    return Server(listener, **options)
