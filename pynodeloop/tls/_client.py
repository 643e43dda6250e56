"""tls.connect."""

from collections.abc import Callable, Iterable
from typing import Any

from .. import _native
from .._abort import AbortSignal
from .._addresses import is_ip, to_ascii
from .._native import SecureContext, Socket, TLSSocket
from ..net._arguments import Listener, Place, split_callback
from ..net._connect import Dialer, prepare
from ._certificate import Certificate
from ._context import PeerRule, Settings, choose_context, encode_protocols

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
        self.socket._begin_connecting(self)
        if not plain.connecting:
            self._take(plain)
            return
        plain.once("connect", lambda: self._take(plain))
        plain.once("error", self.socket.destroy).once("close", lambda: self.socket.destroy())

    def _take(self, plain: Socket) -> None:
        if self.socket.destroyed:
            plain.destroy()
            return
        self.cancel()
        self.socket._attach(plain._release())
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
        certificate = None if self._check is None else self.socket.get_peer_certificate()
        try:
            refusal = certificate and self._check and self._check(self._expected, certificate)
        except Exception as error:
            refusal = error
        if refusal:
            self.socket.destroy(refusal)
            return
        self.socket._end_connecting()
        self.socket.emit("secureConnect")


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
    expected = to_ascii(servername or name or "localhost", "host").removesuffix(".")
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
    secure = TLSSocket(allow_half_open=allow_half_open, signal=signal)
    if callback is not None:
        _native.check_callback(callback, "callback", 0, "nothing")
        secure.once("secureConnect", callback)
    dialer = _SecureDialer(secure, settings, check_server_identity, expected)
    # The handshake's last flight and the first request would otherwise wait on each other's ACK.
    options = prepare(secure, **{"no_delay": True, **options})
    if secure.destroyed:
        return secure
    if socket is None:
        dialer.start(where, name, **options)
    else:
        dialer.wrap(socket)
    return secure
