"""Request: what Express adds to an IncomingMessage."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from .._native import IncomingMessage, express_path, express_response
from . import _media
from ._conditions import is_fresh
from ._cookies import parse_cookies
from ._errors import HttpError
from ._settings import DEFAULTS, Settings

if TYPE_CHECKING:
    from ._response import Response

_T = TypeVar("_T")


class Lazy(Generic[_T]):
    """`functools.cached_property`, without the lock that it takes in Python 3.11."""

    def __init__(self, make: Callable[[Any], _T]) -> None:
        self._make = make
        self.__doc__ = make.__doc__

    def __get__(self, instance: object, owner: type) -> _T:
        if instance is None:
            return self  # type: ignore[return-value]
        value = self._make(instance)
        setattr(instance, self._make.__name__, value)
        return value


class Request(IncomingMessage):
    """The server's own request object, which takes this class when it enters a router."""

    app: Any = None
    """The app that is handling it."""
    base_url = ""
    """The path under which the current router was mounted."""
    original_url: str
    """The URL as it came, before any mount trimmed it."""
    body: Any = None
    """What a body parser made of the body; until then, None."""
    file: Any = None
    """The `UploadedFile` that `multipart().single()` took, or None."""
    files: Any = None
    """The files that `multipart()`'s other forms took, or None."""

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: Any) -> None: ...

    @property
    def _settings(self) -> Settings:
        return DEFAULTS if self.app is None else self.app._settings

    @Lazy
    def params(self) -> dict[Any, Any]:
        """What the current route's path captured."""
        return {}

    @Lazy
    def query(self) -> Any:
        """The query string as a dict. A name that is repeated has a list."""
        try:
            return self._settings.parse_query(self.url.partition("#")[0].partition("?")[2])
        except ValueError as error:
            raise HttpError(400, str(error)) from error

    @Lazy
    def cookies(self) -> dict[str, Any]:
        """The cookies as a dict."""
        return parse_cookies(self.headers.get("cookie", ""))

    @property
    def res(self) -> "Response | None":
        """The response, until it has been sent."""
        res: Response | None = express_response(self)
        return res

    @property
    def path(self) -> str:
        """The path of `url`, not decoded."""
        return express_path(self.url)

    def get(self, name: str) -> Any:
        """Return a header by its name in any case, or None."""
        name = name.lower()
        if name in ("referer", "referrer"):
            return self.headers.get("referrer") or self.headers.get("referer")
        return self.headers.get(name)

    header = get

    def _hops(self) -> list[str]:
        """The addresses from the peer's back to the first that is not a trusted proxy's."""
        hops = [self.socket.remote_address or ""]
        for address in reversed(self.headers.get("x-forwarded-for", "").replace(",", " ").split()):
            if not self._settings.trusts(hops[-1], len(hops) - 1):
                break
            hops.append(address)
        return hops

    def _forwarded(self, name: str) -> str | None:
        value: str | None = self.headers.get(name)
        if value and self._settings.trusts(self.socket.remote_address or "", 0):
            return value.partition(",")[0].strip()
        return None

    @property
    def ip(self) -> str | None:
        """The client's address, as far as the "trust proxy" setting lets it be known."""
        return self._hops()[-1] or None

    @property
    def ips(self) -> list[str]:
        """The believed addresses of X-Forwarded-For, the client's first."""
        return self._hops()[:0:-1]

    @property
    def host(self) -> str | None:
        """The Host header, or a trusted X-Forwarded-Host."""
        return self._forwarded("x-forwarded-host") or self.headers.get("host") or None

    @property
    def hostname(self) -> str | None:
        """`host` without its port."""
        host = self.host
        colon = host.find(":", host.find("]") + 1) if host else -1
        return host[:colon] if host and colon >= 0 else host

    @property
    def protocol(self) -> str:
        """Either "http" or "https", or a trusted X-Forwarded-Proto."""
        own = "https" if getattr(self.socket, "encrypted", False) else "http"
        return self._forwarded("x-forwarded-proto") or own

    @property
    def secure(self) -> bool:
        """Whether `protocol` is "https"."""
        return self.protocol == "https"

    @property
    def fresh(self) -> bool:
        """Whether the client has cached what the response's ETag or Last-Modified describes."""
        res = self.res
        return res is not None and is_fresh(res)

    @property
    def stale(self) -> bool:
        """The opposite of `fresh`."""
        return not self.fresh

    def accepts(self, *types: str | Iterable[str]) -> Any:
        """Return the best of the types or extensions, or None. Given none, list the client's."""
        accept, offers = self.headers.get("accept") or "*/*", _media.flatten(types)
        return _media.choose_type(accept, *offers) if offers else _media.accepted_types(accept)

    def is_(self, *types: str | Iterable[str]) -> str | bool | None:
        """Return the first of the types that the body has, or False. None without a body."""
        if not has_body(self):
            return None
        actual = _media.essence(self.headers.get("content-type", ""))
        for name in _media.flatten(types) or ["*/*"]:
            if _media.is_type(actual, name):
                return actual if "*" in name or name[0] == "+" else name
        return False


def has_body(req: IncomingMessage) -> bool:
    """Tell whether a body was announced, even an empty one."""
    return "content-length" in req.headers or "transfer-encoding" in req.headers
