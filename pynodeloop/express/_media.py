"""Media types: those of files, of a request's body, and those that a client accepts."""

import functools
import mimetypes
import re
from collections.abc import Iterable
from typing import Any

OCTETS = "application/octet-stream"

_PARAMETER = re.compile(r';\s*([^\s;=]+)=(?:"([^"]*)"|([^\s;]*))')
_SHORTHANDS = {"urlencoded": "application/x-www-form-urlencoded", "multipart": "multipart/*"}
_WEB_TYPES = {
    "avif": "image/avif",
    "gz": "application/gzip",
    "js": "text/javascript",
    "map": "application/json",
    "md": "text/markdown",
    "mjs": "text/javascript",
    "ogg": "audio/ogg",
    "otf": "font/otf",
    "text": "text/plain",
    "ttf": "font/ttf",
    "webp": "image/webp",
    "woff": "font/woff",
    "woff2": "font/woff2",
    "xml": "application/xml",
    "yaml": "text/yaml",
    "yml": "text/yaml",
}


@functools.cache
def _types() -> dict[str, str]:
    """Python's own table rather than the system's, so that machines agree."""
    known = mimetypes.MimeTypes().types_map[True]
    return {extension[1:]: name for extension, name in known.items()} | _WEB_TYPES


def type_of_extension(name: str) -> str | None:
    """Look up "html", ".html" or "index.html"."""
    return _types().get(name.rpartition(".")[2].lower())


def with_charset(value: str) -> str:
    """Add UTF-8 to a textual type that names no charset."""
    is_text = value.startswith("text/") or essence(value) == "application/json"
    return f"{value}; charset=utf-8" if is_text and "charset" not in value.lower() else value


def as_utf8(value: str) -> str:
    """Make a type say UTF-8, whatever it said."""
    return re.sub(r"(?i);\s*charset=[^;]*", "", value) + "; charset=utf-8"


def essence(value: str) -> str:
    """Drop the parameters."""
    return value.partition(";")[0].strip().lower()


def parameters(value: str) -> dict[str, str]:
    """Give the parameters by lower-cased name."""
    return {name.lower(): quoted or bare for name, quoted, bare in _PARAMETER.findall(value)}


def flatten(names: Iterable[Any]) -> list[str]:
    """Accept names one by one, or in lists."""
    return [x for name in names for x in ([name] if isinstance(name, str) else name)]


@functools.lru_cache(maxsize=64)
def is_type(actual: str, name: str) -> bool:
    """Match an essence with a type, an extension, "text/*" or "+json"."""
    if "/" not in name:
        name = f"*/*{name}" if name[:1] == "+" else _SHORTHANDS.get(name) or _of(name)
    (kind, _, subtype), (actual_kind, _, actual_subtype) = (
        name.partition("/"),
        actual.partition("/"),
    )
    if not actual_subtype or kind.lower() not in ("*", actual_kind):
        return False
    if subtype.startswith("*"):
        return actual_subtype.endswith(subtype[1:])
    return subtype.lower() == actual_subtype


def _of(name: str) -> str:
    return name if "/" in name else type_of_extension(name) or ""


def _ranges(accept: str) -> list[tuple[str, dict[str, str], float]]:
    ranges = []
    for item in accept.split(","):
        details = parameters(item)
        try:
            quality = float(details.pop("q", 1))
        except ValueError:
            continue
        if "/" in essence(item):
            ranges.append((essence(item), details, quality))
    return ranges


def accepted_types(accept: str) -> list[str]:
    """List what an Accept header allows, best first."""
    return [name for name, _, q in sorted(_ranges(accept), key=lambda x: -x[2]) if q > 0]


@functools.lru_cache(maxsize=64)  # browsers send the same few headers
def choose_type(accept: str, *offers: str) -> str | None:
    """Pick the offer that the client likes best. The most specific range decides for each."""
    ranges = _ranges(accept)

    def rank(offer: str) -> tuple[float, int, int]:
        name, offered = essence(_of(offer)), parameters(offer).items()
        fits = [
            (len(details) - wanted.count("*"), quality, -position)
            for position, (wanted, details, quality) in enumerate(ranges)
            if is_type(name, wanted) and details.items() <= offered
        ]
        precision, quality, position = max(fits, default=(0, 0, 0))
        return quality, precision, position

    best = max(offers, key=rank)
    return best if rank(best)[0] > 0 else None
