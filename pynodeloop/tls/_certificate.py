"""What a handshake settled, as records. The C code makes them."""

import datetime
import hashlib
import ipaddress
import json
import re
from typing import NamedTuple

_IP_ADDRESS = 7
# By the tags of RFC 5280's GeneralName.
_NAME_KINDS = {1: "email", 2: "DNS", 6: "URI", _IP_ADDRESS: "IP Address"}


class Cipher(NamedTuple):
    """A cipher suite."""

    name: str
    """OpenSSL's name for it."""
    standard_name: str
    """The name that the RFCs have."""
    version: str
    """The earliest version of TLS that has it."""


class Certificate(NamedTuple):
    """A peer's certificate. In `subject` and `issuer`, a part that is repeated is a list."""

    subject: dict[str, str | list[str]]
    """Whom it names, by parts such as `"CN"`."""
    issuer: dict[str, str | list[str]]
    """Who signed it, by parts such as `"CN"`."""
    subjectaltname: str
    """The names and addresses that it is valid for, as one text."""
    valid_from: datetime.datetime
    """When it becomes valid."""
    valid_to: datetime.datetime
    """When it expires."""
    serial_number: str
    """Its serial number, in hexadecimal."""
    fingerprint256: str
    """Its SHA-256 digest, in hexadecimal with colons."""
    raw: bytes
    """All of it, as DER."""


def _as_dict(parts: list[tuple[str, bytes]]) -> dict[str, str | list[str]]:
    grouped: dict[str, list[str]] = {}
    for key, value in parts:
        grouped.setdefault(key, []).append(value.decode(errors="replace"))
    return {key: values[0] if len(values) == 1 else values for key, values in grouped.items()}


def _alternative_name(kind: int, value: bytes) -> str:
    is_address = kind == _IP_ADDRESS and len(value) in (4, 16)
    text = str(ipaddress.ip_address(value)) if is_address else value.decode("latin1")
    # One name must not be able to pass for two.
    if re.search(r"[^ -~]|[,\"'\\]", text):
        text = json.dumps(text).replace(",", "\\u002c")
    return f"{_NAME_KINDS[kind]}:{text}"


def describe(
    raw: bytes,
    subject: list[tuple[str, bytes]],
    issuer: list[tuple[str, bytes]],
    names: list[tuple[int, bytes]],
    serial: bytes,
    start: int,
    end: int,
) -> Certificate:
    """Make a `Certificate` from the parts that OpenSSL decoded."""
    return Certificate(
        _as_dict(subject),
        _as_dict(issuer),
        ", ".join(_alternative_name(*name) for name in names),
        datetime.datetime.fromtimestamp(start, datetime.UTC),
        datetime.datetime.fromtimestamp(end, datetime.UTC),
        serial.hex().upper(),
        hashlib.sha256(raw).digest().hex(":").upper(),
        raw,
    )
