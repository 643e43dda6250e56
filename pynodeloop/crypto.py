"""Key derivation, random bytes, hashes and HMACs."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypedDict, Unpack, overload

from . import _native
from ._encoding import find_codec
from ._errors import coded
from ._native import Hash, Promise, create_hash, create_hmac

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

    _Data = str | ReadableBuffer

__all__ = ["Hash", "create_hash", "create_hmac", "pbkdf2", "pbkdf2_sync", "random_bytes", "scrypt"]

_Callback = Callable[..., object]
# Any other encoding would turn different digests into the same text.
_DIGEST_ENCODINGS = ("hex", "base64", "base64url", "latin1", "binary")


@functools.lru_cache
def _find_hash_converter(encoding: str, for_output: bool) -> Callable[[Any], Any]:
    if for_output:
        if encoding.lower() in _DIGEST_ENCODINGS:
            return find_codec(encoding).decode
        problem = "encoding must be 'hex', 'base64', 'base64url' or 'latin1'"
    else:
        try:
            return find_codec(encoding).encode
        except ValueError:
            problem = "input_encoding must be the name of an encoding"
    raise coded(ValueError(f"{problem}, not {encoding!r}"), "ERR_UNKNOWN_ENCODING")


_native.install_hooks(find_hash_converter=_find_hash_converter)


@overload
def pbkdf2(
    password: _Data, salt: _Data, iterations: int, keylen: int, digest: str, callback: None = None
) -> Promise[bytes]: ...
@overload
def pbkdf2(
    password: _Data, salt: _Data, iterations: int, keylen: int, digest: str, callback: _Callback
) -> None: ...
def pbkdf2(
    password: _Data,
    salt: _Data,
    iterations: int,
    keylen: int,
    digest: str,
    callback: _Callback | None = None,
) -> Promise[bytes] | None:
    """Derive `keylen` bytes with PBKDF2 on the pool, for a promise or `callback(err, key)`."""
    return _native.pbkdf2(password, salt, iterations, keylen, digest, callback)


def pbkdf2_sync(password: _Data, salt: _Data, iterations: int, keylen: int, digest: str) -> bytes:
    """Derive `keylen` bytes with PBKDF2 on this thread. Other threads run, and Ctrl-C works."""
    return _native.pbkdf2_sync(password, salt, iterations, keylen, digest)


class _ScryptOptions(TypedDict, total=False):
    cost: int | None
    block_size: int | None
    parallelization: int | None
    N: int | None
    r: int | None
    p: int | None
    maxmem: int | None


def _either(names: str, first: int | None, second: int | None, default: int) -> int:
    if first is None:
        return default if second is None else second
    if second is not None:
        raise coded(TypeError(f"{names} are one option: give one"), "ERR_INCOMPATIBLE_OPTION_PAIR")
    return first


@overload
def scrypt(
    password: _Data, salt: _Data, keylen: int, callback: None = None, **_: Unpack[_ScryptOptions]
) -> Promise[bytes]: ...
@overload
def scrypt(
    password: _Data, salt: _Data, keylen: int, callback: _Callback, **_: Unpack[_ScryptOptions]
) -> None: ...
def scrypt(
    password: _Data,
    salt: _Data,
    keylen: int,
    callback: _Callback | None = None,
    *,
    cost: int | None = None,
    block_size: int | None = None,
    parallelization: int | None = None,
    N: int | None = None,  # noqa: N803
    r: int | None = None,
    p: int | None = None,
    maxmem: int | None = None,
) -> Promise[bytes] | None:
    """Derive `keylen` bytes with scrypt on the pool, for a promise or `callback(err, key)`.

    `N`, `r` and `p` are other names for `cost` (16384), `block_size` (8) and `parallelization` (1).
    It needs `128 * r * (N + p + 2)` bytes, and raises if that is more than `maxmem` (32 MiB).
    """
    return _native.scrypt(
        password,
        salt,
        keylen,
        _either("cost and N", cost, N, 16384),
        _either("block_size and r", block_size, r, 8),
        _either("parallelization and p", parallelization, p, 1),
        32 * 1024 * 1024 if maxmem is None else maxmem,
        callback,
    )


@overload
def random_bytes(size: int, callback: None = None) -> Promise[bytes]: ...
@overload
def random_bytes(size: int, callback: _Callback) -> None: ...
def random_bytes(size: int, callback: _Callback | None = None) -> Promise[bytes] | None:
    """Make `size` secure random bytes, for a promise or `callback(err, data)`.

    The synchronous form is Python's own `secrets.token_bytes`.
    """
    return _native.random_bytes(size, callback)
