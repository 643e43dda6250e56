"""Secure contexts, and the settings of one handshake."""

import codecs
import enum
import functools
import os
import ssl
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from .._errors import invalid_type, invalid_value
from .._native import SecureContext

Pem = str | bytes | os.PathLike[str]

CONTEXT_OPTIONS = ("key", "cert", "ca", "passphrase", "ciphers", "min_version", "max_version")

_VERSIONS = {"TLSv1.2": ssl.TLSVersion.TLSv1_2, "TLSv1.3": ssl.TLSVersion.TLSv1_3}
_LONGEST_PROTOCOL = 255


class PeerRule(enum.IntEnum):
    """What is done about the peer's certificate."""

    IGNORE = 0
    ASK = 1
    REQUIRE = 2


class Settings(NamedTuple):
    """For one handshake. csrc/io/tls.c reads the fields by position."""

    context: SecureContext
    is_server: bool
    peer_rule: PeerRule
    alpn: bytes = b""
    servername: str | None = None
    host: str | None = None
    session: bytes = b""
    choose_context: Callable[[bytes], SecureContext | Literal[False] | None] | None = None


def encode_protocols(protocols: Iterable[str] | None) -> bytes:
    """Return ALPN names in their wire format."""
    if isinstance(protocols, str | bytes):
        raise invalid_type("alpn_protocols", "a list of names", protocols)
    names = [name.encode() for name in protocols or ()]
    if not all(0 < len(name) <= _LONGEST_PROTOCOL for name in names):
        raise invalid_value("alpn_protocols", "names of 1 to 255 bytes", protocols)
    return b"".join(bytes([len(name)]) + name for name in names)


def _pem(value: Pem | Sequence[Pem] | None, argument: str) -> bytes | None:
    if value is None:
        return None
    if isinstance(value, list | tuple):
        return b"\n".join(_pem(item, argument) or b"" for item in value)
    if isinstance(value, os.PathLike):
        value = Path(value).read_bytes()
    elif isinstance(value, str):
        value = value.encode()
    elif not isinstance(value, bytes):
        raise invalid_type(argument, "PEM text, bytes or a Path", value)
    if b"-----BEGIN " not in value:
        raise ValueError(f"{argument} has no PEM block: pass a file's contents, or a pathlib.Path")
    # Files that were joined may each have had a BOM, and text in a program is often indented.
    return b"\n".join(line.strip() for line in value.replace(codecs.BOM_UTF8, b"").splitlines())


def _version(name: str, argument: str) -> int:
    if name not in _VERSIONS:
        raise invalid_value(argument, "'TLSv1.2' or 'TLSv1.3'", name)
    return _VERSIONS[name]


def _system_roots() -> tuple[str | None, ...]:
    """Python's `ssl` knows where they are even when our OpenSSL was built on another system."""
    paths = ssl.get_default_verify_paths()
    return paths.cafile, paths.capath, os.environ.get("NODE_EXTRA_CA_CERTS") or None


def create_secure_context(
    *,
    key: Pem | None = None,
    cert: Pem | Sequence[Pem] | None = None,
    ca: Pem | Sequence[Pem] | None = None,
    passphrase: str | None = None,
    ciphers: str | None = None,
    min_version: str = "TLSv1.2",
    max_version: str = "TLSv1.3",
) -> SecureContext:
    """Prepare a key, its chain, and the authorities to trust in place of the system's."""
    if (key is None) != (cert is None):
        raise ValueError("key and cert must be given together")
    if ciphers is not None and not isinstance(ciphers, str):
        raise invalid_type("ciphers", "a str", ciphers)
    least, most = _version(min_version, "min_version"), _version(max_version, "max_version")
    if ciphers and all(name.startswith("TLS_") for name in ciphers.split(":")):
        least = ssl.TLSVersion.TLSv1_3  # or TLS 1.2 would go on with ciphers that were not named
    if least > most:
        raise ValueError("min_version, max_version and ciphers leave no version of TLS")
    versions = least, most
    trusted = _system_roots() if ca is None else _pem(ca, "ca") or b""
    return _build(_pem(key, "key"), _pem(cert, "cert"), trusted, passphrase, ciphers, versions)


# Building one takes milliseconds, which a client should not pay for each connection.
@functools.lru_cache(maxsize=32)
def _build(
    key: bytes | None,
    cert: bytes | None,
    trusted: bytes | tuple[str | None, ...],
    passphrase: str | None,
    ciphers: str | None,
    versions: tuple[int, int],
) -> SecureContext:
    context = SecureContext(*versions)
    if ciphers is not None:
        names = ciphers.split(":")
        suites = [name for name in names if name.startswith("TLS_")]
        context._set_ciphers(
            ":".join(name for name in names if name not in suites), ":".join(suites)
        )
    if key is not None and cert is not None:
        context._use_chain(cert)
        context._use_key(key, passphrase)
    if isinstance(trusted, tuple):
        file, directory, extra = trusted
        context._trust_paths(file, directory)
        context._trust_paths(extra, None)
    elif trusted:
        context._trust(trusted)
    return context


def choose_context(given: SecureContext | None, options: dict[str, object]) -> SecureContext:
    """Return `given`, or make one from the options that are a context's, which it takes out."""
    taken = {
        name: value for name in CONTEXT_OPTIONS if (value := options.pop(name, None)) is not None
    }
    if given is None:
        return create_secure_context(**taken)  # type: ignore[arg-type]
    if not isinstance(given, SecureContext):
        raise invalid_type("secure_context", "a SecureContext", given)
    if taken:
        raise ValueError(f"secure_context cannot be combined with {', '.join(taken)}")
    return given
