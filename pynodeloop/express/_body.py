"""The middleware that reads a whole body into `req.body`."""

import contextvars
import json as standard_json
import re
from collections.abc import Callable, Sequence
from typing import NoReturn

from .. import zlib
from .._errors import invalid_value
from .._native import Next, Readable, json_depth
from . import _media
from ._errors import HttpError
from ._handlers import Handler
from ._request import Request, has_body
from ._response import Response
from ._url import nest, parse_flat

Size = int | str
_Types = str | Sequence[str] | Callable[[Request], object]
_Parse = Callable[[bytes, str | None], object]

_DECODERS = {"gzip": zlib.create_gunzip, "deflate": zlib.create_inflate}
_UNICODE = {f"utf-{form}" for form in ("8", "16", "16le", "16be", "32", "32le", "32be")}
# Python has codecs that are no charsets, and some of those take quadratic time.
_CHARSET = re.compile(
    r"utf-?(8|16|32)([lb]e)?|(us-)?ascii|latin-?1|iso-8859-\d+|windows-125\d|koi8-[ru]"
    r"|shift_jis|euc-(jp|kr)|gb(k|2312|18030)|big5"
)


def parse_size(argument: str, size: Size) -> int:
    """Read a number of bytes, or a text such as "100kb". The units are powers of 1024."""
    parts = re.fullmatch(r"(\d+(?:\.\d+)?) *(?:([kmg])i?)?b?", str(size).lower())
    if parts is None:
        raise invalid_value(argument, "a number of bytes, or a size such as '100kb'", size)
    return int(float(parts[1]) * 1024 ** " kmg".index(parts[2] or " "))


def _too_large() -> HttpError:
    return HttpError(413, "request entity too large", code="entity.too.large")


def aborted() -> HttpError:
    """Make the error for a body that the client did not finish."""
    return HttpError(400, "request aborted", code="request.aborted")


def _open_body(req: Request, limit: int, inflate: bool) -> Readable:
    encoding = req.headers.get("content-encoding", "identity").lower()
    if req.destroyed:
        raise aborted()
    if encoding == "identity":
        if int(req.headers.get("content-length", 0)) > limit:
            raise _too_large()
        return req
    if not inflate or encoding not in _DECODERS:
        message = f"unsupported content encoding {encoding!r}"
        raise HttpError(415, message, code="encoding.unsupported")
    return req.pipe(_DECODERS[encoding](chunk_size=65536))


class _Reading:
    """Gathers one body, and calls `next` once, in the context of the handlers before it."""

    def __init__(self, req: Request, next: Next, limit: int, parse: _Parse) -> None:
        self._req = req
        self._next: Next | None = next
        self._room = limit
        self._parse = parse
        self._chunks: list[bytes] = []
        self._context = contextvars.copy_context()

    def start(self, source: Readable) -> None:
        self._source = source
        self._req.on("error", self._on_abort)
        if source is not self._req:
            source.on("error", self._on_corruption)
        source.on("data", self._on_data).on("end", self._on_end).resume()

    def _on_abort(self) -> None:
        self._finish(aborted())

    def _on_corruption(self, error: Exception) -> None:
        self._finish(aborted() if self._req.aborted else _unparsable(error))

    def _on_data(self, chunk: bytes) -> None:
        self._room -= len(chunk)
        if self._room < 0:
            self._finish(_too_large())
        else:
            self._chunks.append(chunk)

    def _on_end(self) -> None:
        content_type = self._req.headers.get("content-type", "")
        charset = _media.parameters(content_type).get("charset") if ";" in content_type else None
        try:
            self._req.body = self._parse(b"".join(self._chunks), charset and charset.lower())
        except (ValueError, RecursionError) as error:
            self._finish(_unparsable(error))
        except HttpError as error:
            self._finish(error)
        else:
            self._finish(None)

    def _finish(self, error: HttpError | None) -> None:
        next, self._next = self._next, None
        if next is None:
            return
        self._chunks.clear()
        self._req.off("error", self._on_abort)
        self._source.off("data", self._on_data).off("end", self._on_end)
        if self._source is not self._req:
            self._source.destroy()
        self._context.run(next, error)


def _unparsable(error: Exception) -> HttpError:
    return HttpError(400, str(error), code="entity.parse.failed")


def _parser(parse: _Parse, types: _Types, limit: Size, inflate: bool) -> Handler:
    most = parse_size("limit", limit)
    names = [] if callable(types) else _media.flatten([types])

    def is_wanted(req: Request) -> object:
        if callable(types):
            return types(req)
        return req.headers.get("content-type") in names or req.is_(names)

    def parse_body(req: Request, res: Response, next: Next) -> None:
        if req.readable_ended or not (has_body(req) and is_wanted(req)):
            next()
        else:
            _Reading(req, next, most, parse).start(_open_body(req, most, inflate))

    return parse_body


def _refuse_charset(charset: str) -> NoReturn:
    raise HttpError(415, f"unsupported charset {charset!r}", code="charset.unsupported")


def _decode(data: bytes, charset: str) -> str:
    try:
        if charset == "utf-8" or _CHARSET.fullmatch(charset):
            return data.decode(charset, "replace").removeprefix("\ufeff")
    except LookupError:
        pass
    _refuse_charset(charset)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


def json(
    *,
    limit: Size = "100kb",
    type: _Types = "application/json",
    inflate: bool = True,
    strict: bool = True,
    depth: int = 128,
) -> Handler:
    """Parse JSON, nested at most `depth` deep. Under `strict` it must be an object or an array."""
    decode = standard_json.JSONDecoder(parse_constant=_refuse_constant).decode

    def parse(data: bytes, charset: str | None) -> object:
        if charset and charset not in _UNICODE:
            _refuse_charset(charset)
        source = _decode(data, charset or "utf-8")
        if json_depth(source) > depth:
            raise ValueError(f"the JSON is nested more than {depth} deep")
        value = decode(source) if source else {}
        if strict and not isinstance(value, dict | list):
            raise ValueError("the JSON must be an object or an array")
        return value

    return _parser(parse, type, limit, inflate)


def urlencoded(
    *,
    limit: Size = "100kb",
    type: _Types = "application/x-www-form-urlencoded",
    inflate: bool = True,
    extended: bool = False,
    parameter_limit: int = 1000,
    depth: int = 32,
) -> Handler:
    """Parse a form. Under `extended`, names such as `a[b]` and `a[]` make dicts and lists."""

    def parse(data: bytes, charset: str | None) -> object:
        charset = charset or "utf-8"
        if charset not in ("utf-8", "iso-8859-1"):
            _refuse_charset(charset)
        if data.count(b"&") >= parameter_limit:
            raise HttpError(413, "too many parameters", code="parameters.too.many")
        fields = parse_flat(_decode(data, charset), parameter_limit, charset)
        return nest(fields, depth) if extended else fields

    return _parser(parse, type, limit, inflate)


def text(
    *,
    limit: Size = "100kb",
    type: _Types = "text/plain",
    inflate: bool = True,
    default_charset: str = "utf-8",
) -> Handler:
    """Read a body as a str."""
    return _parser(lambda data, name: _decode(data, name or default_charset), type, limit, inflate)


def raw(*, limit: Size = "100kb", type: _Types = _media.OCTETS, inflate: bool = True) -> Handler:
    """Read a body as bytes."""
    return _parser(lambda data, charset: data, type, limit, inflate)
