"""The middleware that reads a whole body into `req.body`."""

import contextvars
import json as standard_json
import re
from collections.abc import Callable, Sequence
from typing import NoReturn

from .. import zlib
from .._errors import invalid_value
from .._native import Next, PassThrough, Readable, Transform, json_depth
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


def _unparsable(error: BaseException) -> HttpError:
    return HttpError(400, str(error), code="entity.parse.failed")


def _limited(req: Request, filter: Transform, limit: int) -> Readable:
    """Pipe the body through `filter`, which fails past the limit. The request stays answerable."""

    def count(chunk: bytes) -> None:
        nonlocal limit
        limit -= len(chunk)
        if limit < 0:
            filter.destroy(_too_large())

    req.once("error", filter.destroy).pipe(filter)
    return filter.on("data", count).on("error", lambda: None)


def _open_body(req: Request, limit: int, inflate: bool) -> Readable:
    """Give a stream of the decoded body that yields little more than `limit`, and then closes."""
    headers = req.headers
    encoding = headers.get("content-encoding", "identity").lower()
    if req.destroyed:
        raise aborted()
    if encoding != "identity":
        if not inflate or encoding not in _DECODERS:
            message = f"unsupported content encoding {encoding!r}"
            raise HttpError(415, message, code="encoding.unsupported")
        return _limited(req, _DECODERS[encoding](chunk_size=65536), limit)
    if "content-length" not in headers:
        return _limited(req, PassThrough(), limit)
    if int(headers["content-length"]) > limit:
        raise _too_large()
    return req.resume()


def _store_body(req: Request, source: Readable, data: bytes, parse: _Parse) -> HttpError | None:
    if isinstance(failure := source.errored, HttpError):
        return failure
    if not source.readable_ended:
        return _unparsable(failure) if failure and not req.aborted else aborted()
    content_type = req.headers.get("content-type", "")
    charset = _media.parameters(content_type).get("charset") if ";" in content_type else None
    try:
        req.body = parse(data, charset and charset.lower())
    except (ValueError, RecursionError) as error:
        return _unparsable(error)
    except HttpError as error:
        return error
    return None


def _parser(parse: _Parse, types: _Types, limit: Size, inflate: bool) -> Handler:
    most = parse_size("limit", limit)
    names = [] if callable(types) else _media.flatten([types])

    def is_wanted(req: Request) -> object:
        return has_body(req) and (types(req) if callable(types) else req.is_(names))

    def parse_body(req: Request, res: Response, next: Next) -> None:
        headers = req.headers
        is_usual = headers.get("content-type") in names and "content-length" in headers
        if req.readable_ended or not (is_usual or is_wanted(req)):
            next()
            return
        source = _open_body(req, most, inflate)
        chunks: list[bytes] = []
        context = contextvars.copy_context()  # with what async handlers before this one have set

        def finish() -> None:
            data = b"".join(chunks)
            chunks.clear()
            context.run(next, _store_body(req, source, data, parse))

        source.on("data", chunks.append).once("close", finish)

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
    decode = standard_json.JSONDecoder(parse_constant=_refuse_constant).raw_decode

    def parse(data: bytes, charset: str | None) -> object:
        if charset and charset not in _UNICODE:
            _refuse_charset(charset)
        source = _decode(data, charset or "utf-8")
        if len(source) > depth and json_depth(source) > depth:
            raise ValueError(f"the JSON is nested more than {depth} deep")
        source = source.strip(" \t\r\n")
        value, end = decode(source) if data else ({}, 0)
        if end < len(source):
            raise ValueError("the JSON is followed by other text")
        if strict and not isinstance(value, (dict, list)):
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
