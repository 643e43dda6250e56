"""Express 5: routes, middleware and error handlers on top of `http`."""

from .._native import Next
from ._app import App
from ._body import json, raw, text, urlencoded
from ._errors import HttpError, UnansweredWarning
from ._multipart import Multipart, multipart
from ._request import Request
from ._response import Response
from ._router import Route, Router
from ._static import static
from ._upload import UploadedFile

__all__ = [
    "App",
    "HttpError",
    "Multipart",
    "Next",
    "Request",
    "Response",
    "Route",
    "Router",
    "UnansweredWarning",
    "UploadedFile",
    "json",
    "multipart",
    "raw",
    "static",
    "text",
    "urlencoded",
]
