"""The Cookie and Set-Cookie headers."""

import json
import re
import time
from datetime import datetime
from email.utils import formatdate
from typing import Any

from .._errors import invalid_value
from .._native import read_cookies
from ._json import to_json
from ._url import encode_component

_NAME = re.compile(r"[!#$%&'*+\-.^_`|~0-9A-Za-z]+")
_ATTRIBUTE = re.compile(r"[ -:<-~]+")


def _revive(value: str) -> object:
    try:
        return json.loads(value.removeprefix("j:"))
    except (ValueError, RecursionError):
        return value


def parse_cookies(header: str) -> dict[str, Any]:
    """The first of a name counts. A value that begins with "j:" is JSON."""
    return read_cookies(header, _revive)


def _checked(argument: str, value: str, pattern: re.Pattern[str] = _ATTRIBUTE) -> str:
    if not pattern.fullmatch(value):
        raise invalid_value(f"a cookie's {argument}", "printable and without separators", value)
    return value


def _choice(argument: str, value: str, *choices: str) -> str:
    if value.lower() not in choices:
        raise invalid_value(argument, f"one of {choices}", value)
    return value.capitalize()


def format_cookie(
    name: str,
    value: object,
    *,
    max_age: float | None = None,
    expires: datetime | None = None,
    domain: str | None = None,
    path: str | None = "/",
    http_only: bool = False,
    secure: bool = False,
    partitioned: bool = False,
    priority: str | None = None,
    same_site: str | bool = False,
) -> str:
    """Make the value of a Set-Cookie header. `max_age` is in milliseconds."""
    text = value if isinstance(value, str) else to_json(value).decode()
    if value is None or (text is not value and text[0] in "[{"):
        text = f"j:{text}"
    elif not isinstance(value, str):
        text = text.strip('"')
    end = None if expires is None else expires.timestamp()
    if max_age is not None:
        end = time.time() + max_age / 1000
    same_site = "strict" if same_site is True else same_site
    parts = [
        f"{_checked('name', name, _NAME)}={encode_component(text)}",
        max_age is not None and f"Max-Age={int(max_age // 1000)}",
        domain and f"Domain={_checked('domain', domain)}",
        path and f"Path={_checked('path', path)}",
        end is not None and f"Expires={formatdate(end, usegmt=True)}",
        http_only and "HttpOnly",
        secure and "Secure",
        partitioned and "Partitioned",
        priority and f"Priority={_choice('priority', priority, 'low', 'medium', 'high')}",
        same_site and f"SameSite={_choice('same_site', same_site, 'strict', 'lax', 'none')}",
    ]
    return "; ".join(part for part in parts if part)
