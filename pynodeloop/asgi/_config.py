"""The options of a server. Their names and units are uvicorn's, so times are seconds."""

import contextlib
import dataclasses
import math
import os
import ssl
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from .. import _shutdown
from .._addresses import check_port
from .._errors import check_number, invalid_value
from ..websocket._handshake import format_head

File = str | os.PathLike[str]

LOG_LEVELS = {"critical": 50, "error": 40, "warning": 30, "info": 20, "debug": 10, "trace": 5}
LIFESPAN_MODES = ("auto", "on", "off")

_LARGEST = 2**31 - 1
FRAMING_FIELDS = ("content-length", "transfer-encoding", "connection")
_TLS_CEILINGS = {
    ssl.PROTOCOL_TLS_SERVER: "TLSv1.3",
    ssl.PROTOCOL_TLS: "TLSv1.3",
    ssl.PROTOCOL_TLSv1_2: "TLSv1.2",
}
# How the names of the options that are numbers begin.
_AMOUNTS = (
    "backlog",
    "fd",
    "h11_",
    "limit_",
    "reload_delay",
    "stall_",
    "timeout_",
    "ws_max_",
    "ws_ping_",
)
_WITHOUT_EFFECT = {
    "loop": "the loop is pynodeloop's",
    "http": "the HTTP parser is pynodeloop's",
    "ws": "the WebSocket is pynodeloop's",
    "timeout_worker_healthcheck": "a busy worker is never taken for dead",
}


class SetupError(ValueError):
    """An option, a file that one names, or the name of the app is wrong."""


@contextlib.contextmanager
def checking() -> Iterator[None]:
    """Make a `SetupError` of what goes wrong in reading options. No code of the app's runs here."""
    try:
        yield
    except (OSError, ValueError) as error:
        raise SetupError(str(error)) from None


@dataclasses.dataclass(kw_only=True)
class Config:
    """docs/asgi.md describes each."""

    host: str = "127.0.0.1"
    port: int = 8000
    uds: str | None = None
    fd: int | None = None
    backlog: int = 2048

    factory: bool = False
    app_dir: str | None = None
    env_file: File | None = None
    lifespan: str = "auto"
    interface: str = "auto"
    reset_contextvars: bool = False

    workers: int | None = None
    reload: bool = False
    reload_dirs: Sequence[str] | str | None = None
    reload_includes: Sequence[str] | str | None = None
    reload_excludes: Sequence[str] | str | None = None
    reload_delay: float = 0.25

    root_path: str = ""
    proxy_headers: bool = True
    forwarded_allow_ips: Sequence[str] | str | None = None
    server_header: bool = True
    date_header: bool = True
    headers: Sequence[Sequence[str]] | None = None

    log_config: Mapping[str, Any] | File | None = "default"
    log_level: str | int | None = None
    access_log: bool = True
    use_colors: bool | None = None
    stall_threshold: float = 0.1

    limit_concurrency: int | None = None
    limit_max_requests: int | None = None
    limit_max_requests_jitter: int = 0
    limit_connection_max_age: float | None = None
    h11_max_incomplete_event_size: int | None = None
    timeout_keep_alive: float = 75
    timeout_headers: float = 60
    timeout_request: float | None = None
    timeout_send: float = 900
    timeout_graceful_shutdown: float | None = None
    timeout_lame_duck: float = 0

    ws_max_size: int = 16 * 1024 * 1024
    ws_max_queue: int = 32
    ws_ping_interval: float | None = 20
    ws_ping_timeout: float | None = 20
    ws_per_message_deflate: bool = False

    ssl_certfile: File | None = None
    ssl_keyfile: File | None = None
    ssl_keyfile_password: str | None = None
    ssl_version: int = ssl.PROTOCOL_TLS_SERVER
    ssl_cert_reqs: int = ssl.CERT_NONE
    ssl_ca_certs: File | None = None
    ssl_ciphers: str | None = None

    loop: object = "auto"
    http: object = "auto"
    ws: object = "auto"
    timeout_worker_healthcheck: float | None = None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        """Check keywords, and refuse by name any that is not an option."""
        if unknown := options.keys() - {field.name for field in dataclasses.fields(cls)}:
            raise TypeError(f"pynodeloop's ASGI server has no option {min(unknown)!r}")
        with checking():
            return cls(**options)

    def __post_init__(self) -> None:
        self.port = check_port(self.port)
        for name, value in vars(self).items():
            if value is not None and name.startswith(_AMOUNTS):
                _check_amount(name, value)
        if self.lifespan not in LIFESPAN_MODES:
            raise invalid_value("lifespan", "'auto', 'on' or 'off'", self.lifespan)
        if self.interface not in ("auto", "asgi3"):
            raise invalid_value("interface", "'auto' or 'asgi3'", self.interface)
        if self.ws_per_message_deflate:
            raise ValueError("ws_per_message_deflate cannot be on: messages are never compressed")
        if isinstance(self.log_level, str) and self.log_level.lower() not in LOG_LEVELS:
            raise invalid_value("log_level", f"one of {', '.join(LOG_LEVELS)}", self.log_level)
        if self.ssl_certfile is None and (
            self.ssl_keyfile or self.ssl_ca_certs or self.ssl_cert_reqs
        ):
            raise ValueError("TLS needs ssl_certfile")
        if self.ssl_version not in _TLS_CEILINGS:
            raise invalid_value("ssl_version", "17, 2, or 5 for TLS 1.2 alone", self.ssl_version)
        if self.ssl_cert_reqs not in tuple(ssl.VerifyMode):
            raise invalid_value("ssl_cert_reqs", "0, 1 or 2", self.ssl_cert_reqs)
        self.default_fields()

    def grace(self) -> float:
        """Return how long requests get at a shutdown. The rest is for the app's hooks."""
        if self.timeout_graceful_shutdown is not None:
            return self.timeout_graceful_shutdown
        return 1 if self.reload else _shutdown.timeout() / 1000 * 2 / 3

    def notices(self) -> list[str]:
        """Name the options that were given and that change nothing."""
        return [
            f"--{name.replace('_', '-')} {value} has no effect: {reason}"
            for name, reason in _WITHOUT_EFFECT.items()
            if (value := getattr(self, name)) not in (None, "auto", "none")
        ]

    def default_fields(self) -> bytes:
        """Return the header lines that every response begins with."""
        headers = [(name.strip().lower(), value.strip()) for name, value in self.headers or ()]
        for name, _ in headers:
            if name in FRAMING_FIELDS:
                raise invalid_value("a default header", "one that does not frame a message", name)
        if self.server_header and "server" not in dict(headers):
            headers.insert(0, ("server", "pynodeloop"))
        return format_head(["", *(f"{name}: {value}" for name, value in headers)])[2:-2]

    def http_limits(self) -> dict[str, Any]:
        """Return the keywords of `http.Server`."""
        return {
            "keep_alive_timeout": milliseconds(self.timeout_keep_alive),
            "headers_timeout": milliseconds(self.timeout_headers),
            "request_timeout": milliseconds(self.timeout_request),
            "send_timeout": milliseconds(self.timeout_send),
            "max_header_size": self.h11_max_incomplete_event_size or 65536,
            "max_requests_per_socket": int(self.timeout_keep_alive == 0),
        }

    def tls_options(self) -> dict[str, Any]:
        """Return the keywords that `https.Server` has besides, or none for plain HTTP."""
        if self.ssl_certfile is None:
            return {}
        return {
            "cert": Path(self.ssl_certfile),
            "key": Path(self.ssl_keyfile or self.ssl_certfile),
            "passphrase": self.ssl_keyfile_password,
            "ca": Path(self.ssl_ca_certs) if self.ssl_ca_certs else None,
            "ciphers": self.ssl_ciphers,
            "max_version": _TLS_CEILINGS[ssl._SSLMethod(self.ssl_version)],
            "request_cert": self.ssl_cert_reqs != ssl.CERT_NONE,
            "reject_unauthorized": self.ssl_cert_reqs == ssl.CERT_REQUIRED,
        }


def milliseconds(seconds: float | None) -> int:
    """Convert to the engine's unit, in which 0 is no limit."""
    return min(math.ceil((seconds or 0) * 1000), _LARGEST)


def _check_amount(name: str, value: object) -> None:
    if not 0 <= check_number(value, name) <= _LARGEST:
        raise invalid_value(name, f"from 0 to {_LARGEST}", value)
