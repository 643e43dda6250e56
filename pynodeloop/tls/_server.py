"""The TLS side of a server, which tls.Server and https.Server share."""

from collections.abc import Callable, Iterable
from typing import Any

from .. import _native, net
from .._addresses import to_ascii
from .._errors import coded
from .._native import SecureContext, TLSSocket, clear_timeout, set_timeout
from ..net._arguments import Listener
from ._context import PeerRule, Settings, choose_context, encode_protocols


class SecureServer(net.Server):
    """A server whose connections are TLS. A failed handshake is a `"tlsClientError"` event."""

    def _set_up_tls(self, options: dict[str, Any]) -> None:
        """Take TLS's options out of `options`."""
        self._named_contexts: dict[str, SecureContext] = {}
        self._sni_callback: Callable[[str], SecureContext | None] | None
        self._sni_callback = options.pop("sni_callback", None)
        rule = (
            PeerRule.ASK if options.pop("reject_unauthorized", True) is False else PeerRule.REQUIRE
        )
        self._peer_rule = rule if options.pop("request_cert", False) else PeerRule.IGNORE
        alpn: Iterable[str] | None = options.pop("alpn_protocols", None)
        given = options.pop("secure_context", None)
        if given is None and options.get("key") is None and self._sni_callback is None:
            raise ValueError("a TLS server needs key and cert, secure_context or sni_callback")
        # Not the system's authorities: any of their customers would pass as a client.
        self._ca = options.get("ca") or []
        if self._peer_rule == PeerRule.REQUIRE and given is None and not self._ca:
            raise ValueError("request_cert needs ca, the authorities that vouch for clients")
        context = self._make_context(given, options)
        self._settings = Settings(context, True, self._peer_rule, encode_protocols(alpn))

    def set_secure_context(
        self, secure_context: SecureContext | None = None, **options: Any
    ) -> None:
        """Use another key and certificate for the connections to come."""
        context = self._only_context(secure_context, options)
        self._settings = self._settings._replace(context=context)
        self._configure()

    def add_context(
        self, hostname: str, secure_context: SecureContext | None = None, **options: Any
    ) -> None:
        """Use this key and certificate for clients that ask for `hostname`, or for `*.domain`."""
        name = to_ascii(hostname, "hostname").lower()
        self._named_contexts[name] = self._only_context(secure_context, options)
        self._configure()

    def _make_context(self, given: SecureContext | None, options: dict[str, Any]) -> SecureContext:
        if given is None and options.get("ca") is None:
            options["ca"] = self._ca
        return choose_context(given, options)

    def _only_context(self, given: SecureContext | None, options: dict[str, Any]) -> SecureContext:
        context = self._make_context(given, options)
        if options:
            raise TypeError(f"a secure context has no option {next(iter(options))!r}")
        return context

    def _configure(self) -> None:
        super()._configure()
        if self._service is not None:
            by_name = self._named_contexts or self._sni_callback
            chooser = self._context_for if by_name else None
            self._service.tls = self._settings._replace(choose_context=chooser)

    def _context_for(self, asked: bytes) -> SecureContext | None:
        name = asked.decode("latin1").lower()
        named = self._named_contexts
        context = named.get(name) or named.get("*." + name.partition(".")[2])
        return context or (self._sni_callback(name) if self._sni_callback else None)

    def _handshake_failed(self, error: OSError, wire: _native.Wire) -> None:
        """The C code calls this."""
        self.emit("tlsClientError", error, TLSSocket._of_wire(wire))


class Server(SecureServer):
    """Emits `"secureConnection"` with a `TLSSocket` for each client after its handshake."""

    def __init__(
        self,
        listener: Listener | None = None,
        *,
        handshake_timeout: float = 120_000,
        **options: Any,
    ) -> None:
        self._set_up_tls(options)
        super().__init__(**{"no_delay": True, **options})
        self._handshake_timeout = handshake_timeout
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
