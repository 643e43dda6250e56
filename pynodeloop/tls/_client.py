"""tls.connect."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

from .. import _native
from .._abort import AbortSignal
from .._addresses import is_ip, to_ascii
from .._errors import invalid_type, invalid_value
from .._native import SecureContext, Socket, TLSSocket
from ..net._arguments import Listener, Place, split_callback
from ..net._connect import Dialer, destroying_on_error, prepare
from ._certificate import Certificate
from ._context import PeerRule, Settings, choose_context, encode_protocols
from ._errors import protocol_error

IdentityCheck = Callable[[str, Certificate], BaseException | None]


class _SecureDialer(Dialer):
    """Holds the socket's writes until the server has proved who it is."""

    socket: TLSSocket

    def __init__(
        self, socket: TLSSocket, settings: Settings, check: IdentityCheck | None, host: str
    ) -> None:
        super().__init__(socket)
        self._settings = settings
        self._check = check
        self._expected = host

    def wrap(self, plain: Socket) -> None:
        """Shake hands over a connection that exists, or is being made."""
        if not isinstance(plain, Socket) or isinstance(plain, TLSSocket):
            raise invalid_type("socket", "a plain net.Socket", plain)
        self.socket._begin_connecting(self)
        self.configure()
        self.socket.once("close", lambda: plain.destroy())
        if plain.pending or plain.writable_length:
            plain.once("error", self.socket.destroy).once("close", lambda: self.socket.destroy())
        self._take(plain)

    def _take(self, plain: Socket) -> None:
        """What was written to `plain` goes out first, as it is."""
        if self.socket.destroyed:
            return
        if plain.writable and plain.pending:
            plain.once("connect", lambda: self._take(plain))
            return
        if plain.writable and plain.writable_length:
            plain.write(b"", lambda error: None if error else self._take(plain))
            return
        self.cancel()
        try:
            self.socket._attach(plain._release())
        except OSError as error:
            self.socket.destroy(error)
        else:
            self.connected()

    def connected(self) -> None:
        try:
            self.socket._start_tls(self._settings)
        except OSError as error:
            self.socket.destroy(error)
        else:
            self.socket.emit("connect")

    def secured(self) -> None:
        """The C code calls this when the handshake has succeeded."""
        with destroying_on_error(self.socket):
            refusal = self._find_refusal()
        if refusal is not None:
            self.socket.destroy(refusal)
        if self.socket.destroyed:
            return
        self.socket._end_connecting()
        self.socket.emit("secureConnect")

    def _find_refusal(self) -> BaseException | None:
        """Only None accepts: a check that answers False must not pass."""
        if self._check is None:
            return None
        certificate = self.socket.get_peer_certificate()
        if certificate is None:
            return protocol_error("check_server_identity", "peer did not return a certificate")
        try:
            verdict = self._check(self._expected, certificate)
        except Exception as error:
            return error
        if verdict is None or isinstance(verdict, BaseException):
            return verdict
        return invalid_type("the result of check_server_identity", "None or an error", verdict)


def _expected_name(name: str) -> str:
    expected = to_ascii(name, "host").removesuffix(".")
    # To OpenSSL a leading dot means any subdomain.
    if not expected or expected.startswith("."):
        raise invalid_value("servername", "a host's name or address", name)
    return expected.partition("%")[0] if is_ip(expected) else expected


def connect(
    port: Place = None,
    host: str | Listener | None = None,
    callback: Listener | None = None,
    *,
    servername: str | None = None,
    reject_unauthorized: bool = True,
    check_server_identity: IdentityCheck | None = None,
    alpn_protocols: Iterable[str] | None = None,
    session: bytes | None = None,
    secure_context: SecureContext | None = None,
    socket: Socket | None = None,
    allow_half_open: bool = False,
    signal: AbortSignal | None = None,
    **options: Any,
) -> TLSSocket:
    """Return a `TLSSocket` that is connecting, or shaking hands over `socket`.

    The server's chain and name are checked; `check_server_identity(host, certificate)` replaces the
    check of the name, and refuses by returning or raising an error. It emits `"secureConnect"`,
    which `callback` listens for. Other options are those of `create_secure_context` and
    `net.connect`.
    """
    (where, name), callback = split_callback([port, host], callback)
    expected = _expected_name(servername or name or getattr(socket, "_host", "localhost"))
    if check_server_identity is not None and not callable(check_server_identity):
        raise invalid_type("check_server_identity", "callable", check_server_identity)
    # RFC 6066 3: SNI carries no addresses.
    announced = None if is_ip(expected) or servername == "" else expected
    settings = Settings(
        choose_context(secure_context, options),
        is_server=False,
        peer_rule=PeerRule.IGNORE if reject_unauthorized is False else PeerRule.REQUIRE,
        alpn=encode_protocols(alpn_protocols),
        servername=announced,
        host=expected if check_server_identity is None else None,
        session=bytes(session or b""),
    )
    if callback is not None:
        _native.check_callback(callback, "callback", 0, "nothing")
    secure = TLSSocket(allow_half_open=allow_half_open, signal=signal)
    if secure.destroyed:
        return secure
    dialer = _SecureDialer(secure, settings, check_server_identity, expected)
    with destroying_on_error(secure):
        # The handshake's last flight and the first request would wait on each other's ACK.
        options = prepare(secure, **{"no_delay": True, **options})
        if socket is None:
            dialer.start(where, name, **options)
        else:
            # These go unused, but one may be a misspelt check.
            inspect.signature(dialer.start).bind(**options)
            dialer.wrap(socket)
    return secure if callback is None else secure.once("secureConnect", callback)
