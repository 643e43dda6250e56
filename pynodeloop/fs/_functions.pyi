from collections.abc import Callable
from os import PathLike
from typing import Any, ParamSpec, Protocol, TypeAlias, TypeVar, overload

from _typeshed import ReadableBuffer

from .._native import Promise

_P = ParamSpec("_P")
_T = TypeVar("_T")
_T_co = TypeVar("_T_co", covariant=True)
_Callback: TypeAlias = Callable[..., object]
_Path: TypeAlias = str | bytes | PathLike[str] | PathLike[bytes]

class _ErrorFirst(Protocol[_P, _T_co]):
    @overload
    def __call__(self, *args: _P.args, **keywords: _P.kwargs) -> Promise[_T_co]: ...
    @overload
    def __call__(self, *args: *tuple[*tuple[Any, ...], _Callback], **keywords: Any) -> None: ...
    @overload
    def __call__(self, *args: Any, callback: _Callback, **keywords: Any) -> None: ...

def _error_first(function: Callable[_P, _T]) -> _ErrorFirst[_P, _T]: ...
@_error_first
def read_file(path: _Path | int, encoding: str | None = None, flag: str | int = "r") -> Any: ...
@_error_first
def write_file(
    path: _Path | int,
    data: str | ReadableBuffer,
    encoding: str = "utf8",
    mode: int | str = 0o666,
    flag: str | int = "w",
    flush: bool = False,
) -> None: ...

append_file = write_file
