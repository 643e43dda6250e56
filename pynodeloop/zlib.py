"""gzip and deflate on the thread pool, as streams or for whole buffers."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, overload

from . import _native
from ._errors import coded, invalid_type, invalid_value
from ._native import Promise, Zlib

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

    _Data = str | ReadableBuffer

__all__ = [
    "Z_BEST_COMPRESSION",
    "Z_BEST_SPEED",
    "Z_BLOCK",
    "Z_DEFAULT_COMPRESSION",
    "Z_DEFAULT_STRATEGY",
    "Z_FILTERED",
    "Z_FINISH",
    "Z_FIXED",
    "Z_FULL_FLUSH",
    "Z_HUFFMAN_ONLY",
    "Z_NO_COMPRESSION",
    "Z_NO_FLUSH",
    "Z_PARTIAL_FLUSH",
    "Z_RLE",
    "Z_SYNC_FLUSH",
    "Zlib",
    "ZlibError",
    "create_deflate",
    "create_deflate_raw",
    "create_gunzip",
    "create_gzip",
    "create_inflate",
    "create_inflate_raw",
    "create_unzip",
    "deflate",
    "deflate_raw",
    "gunzip",
    "gzip",
    "inflate",
    "inflate_raw",
    "unzip",
]

Z_NO_FLUSH, Z_PARTIAL_FLUSH, Z_SYNC_FLUSH, Z_FULL_FLUSH, Z_FINISH, Z_BLOCK = range(6)
Z_DEFAULT_COMPRESSION, Z_NO_COMPRESSION, Z_BEST_SPEED, Z_BEST_COMPRESSION = -1, 0, 1, 9
Z_DEFAULT_STRATEGY, Z_FILTERED, Z_HUFFMAN_ONLY, Z_RLE, Z_FIXED = range(5)

_CODES = {
    2: "Z_NEED_DICT",
    -2: "Z_STREAM_ERROR",
    -3: "Z_DATA_ERROR",
    -5: "Z_BUF_ERROR",
    -6: "Z_VERSION_ERROR",
}


class ZlibError(ValueError):
    """The input is corrupt, cut short or needs a dictionary. `code` and `errno` are zlib's."""

    def __init__(self, message: str, errno: int) -> None:
        super().__init__(message, errno)
        self.errno = errno
        """zlib's number for the error."""
        self.code = _CODES[errno]
        """zlib's name for the error, such as `"Z_DATA_ERROR"`."""

    def __str__(self) -> str:
        return str(self.args[0])


class _Format(NamedTuple):
    compresses: bool
    spell_window: Callable[[int], int]  # zlib reads the format from its windowBits
    least_window: int = 8
    has_dictionary: bool = True


_GZIP = _Format(True, lambda bits: bits + 16, least_window=9, has_dictionary=False)
_GUNZIP = _Format(False, lambda bits: bits + 16, has_dictionary=False)
_DEFLATE = _Format(True, lambda bits: bits)
_INFLATE = _Format(False, lambda bits: bits)
# zlib refuses a window of 8 bits here. With 9 it never looks back further than 8 would.
_DEFLATE_RAW = _Format(True, lambda bits: -max(bits, 9))
_INFLATE_RAW = _Format(False, lambda bits: -bits)
_UNZIP = _Format(False, lambda bits: bits + 32)


def _take_int(options: dict[str, Any], name: str, default: int, least: int, most: int) -> int:
    value = options.pop(name, None)
    if value is None:
        return default
    if not isinstance(value, int):
        raise invalid_type(name, "an int", value)
    if not least <= value <= most:
        message = f"{name} must be from {least} to {most}, not {value}"
        raise coded(ValueError(message), "ERR_OUT_OF_RANGE")
    return value


def _take_dictionary(options: dict[str, Any], form: _Format) -> bytes:
    dictionary = options.pop("dictionary", None)
    if dictionary is None:
        return b""
    if not form.has_dictionary:
        raise invalid_value("dictionary", "None for gzip", dictionary)
    try:
        return bytes(memoryview(dictionary))
    except TypeError:
        raise invalid_type("dictionary", "a bytes-like object", dictionary) from None


def _take_settings(options: dict[str, Any], form: _Format) -> _native._ZlibSettings:
    return (
        form.compresses,
        form.spell_window(_take_int(options, "window_bits", 15, form.least_window, 15)),
        _take_int(options, "level", Z_DEFAULT_COMPRESSION, -1, 9),
        _take_int(options, "mem_level", 8, 1, 9),
        _take_int(options, "strategy", Z_DEFAULT_STRATEGY, Z_DEFAULT_STRATEGY, Z_FIXED),
        _take_dictionary(options, form),
    )


def _take_flush(options: dict[str, Any], name: str, default: int) -> int:
    return _take_int(options, name, default, Z_NO_FLUSH, Z_BLOCK)


def _create(form: _Format, options: dict[str, Any]) -> Zlib:
    return _native.zlib_stream(
        _take_settings(options, form),
        _take_flush(options, "flush", Z_NO_FLUSH),
        _take_flush(options, "finish_flush", Z_FINISH),
        _take_int(options, "chunk_size", 256 * 1024, 64, 2**30),
        options,
    )


def create_gzip(**options: Any) -> Zlib:
    """Make a stream that compresses to gzip."""
    return _create(_GZIP, options)


def create_gunzip(**options: Any) -> Zlib:
    """Make a stream that decompresses gzip, of one member or several."""
    return _create(_GUNZIP, options)


def create_deflate(**options: Any) -> Zlib:
    """Make a stream that compresses to the zlib format, which HTTP calls deflate."""
    return _create(_DEFLATE, options)


def create_inflate(**options: Any) -> Zlib:
    """Make a stream that decompresses the zlib format."""
    return _create(_INFLATE, options)


def create_deflate_raw(**options: Any) -> Zlib:
    """Make a stream that compresses to deflate, with no header or checksum."""
    return _create(_DEFLATE_RAW, options)


def create_inflate_raw(**options: Any) -> Zlib:
    """Make a stream that decompresses deflate that has no header or checksum."""
    return _create(_INFLATE_RAW, options)


def create_unzip(**options: Any) -> Zlib:
    """Make a stream that decompresses gzip or the zlib format, whichever it is given."""
    return _create(_UNZIP, options)


class _OneShot(Protocol):
    @overload
    def __call__(self, data: _Data, callback: None = None, **options: Any) -> Promise[bytes]: ...
    @overload
    def __call__(self, data: _Data, callback: Callable[..., object], **options: Any) -> None: ...


def _one_shot(name: str, form: _Format) -> _OneShot:
    def convert(data: _Data, callback: Callable[..., object] | None = None, **options: Any) -> Any:
        settings = _take_settings(options, form)
        finish_flush = _take_flush(options, "finish_flush", Z_FINISH)
        limit = _take_int(options, "max_output_length", sys.maxsize, 0, sys.maxsize)
        if options:
            raise TypeError(f"{name}() has no option {next(iter(options))!r}")
        return _native.zlib_buffer(settings, data, finish_flush, limit, callback)

    convert.__name__ = convert.__qualname__ = name
    convert.__doc__ = (
        f"Do to `data` what `create_{name}` does, for a promise or `callback(err, output)`."
    )
    return convert


gzip = _one_shot("gzip", _GZIP)
gunzip = _one_shot("gunzip", _GUNZIP)
deflate = _one_shot("deflate", _DEFLATE)
inflate = _one_shot("inflate", _INFLATE)
deflate_raw = _one_shot("deflate_raw", _DEFLATE_RAW)
inflate_raw = _one_shot("inflate_raw", _INFLATE_RAW)
unzip = _one_shot("unzip", _UNZIP)
