"""fetch, on the HTTP client."""

from ._headers import Headers
from ._request import fetch
from ._response import Response

__all__ = ["Headers", "Response", "fetch"]
