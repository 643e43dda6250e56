"""Conditional requests and ranges (RFC 9110 13 and 14)."""

import re
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Any

from .._native import ServerResponse
from ._errors import HttpError

_RANGE = re.compile(r"\s*([0-9]{0,30})-([0-9]{0,30})\s*")


def _seconds(date: object) -> float:
    """NaN for what is no date, so that every comparison is false."""
    try:
        moment = parsedate_to_datetime(str(date))
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return float("nan")


def _lists_etag(header: str, res: ServerResponse) -> bool:
    etag = res.get_header("etag")
    tags = {tag.strip().removeprefix("W/") for tag in header.split(",")}
    return header == "*" or (isinstance(etag, str) and etag.removeprefix("W/") in tags)


def is_fresh(res: ServerResponse) -> bool:
    """Tell whether the client's copy is the one that the response's headers describe."""
    headers = res.req.headers
    etags, since = headers.get("if-none-match"), headers.get("if-modified-since")
    if not (etags or since) or res.req.method not in ("GET", "HEAD"):
        return False
    if res.status_code // 100 != 2 and res.status_code != 304:
        return False
    if "no-cache" in map(str.strip, headers.get("cache-control", "").split(",")):
        return False
    if etags:
        return _lists_etag(etags, res)
    return _seconds(res.get_header("last-modified")) <= _seconds(since)


def check_preconditions(res: ServerResponse) -> None:
    """Raise 412 if the client wants only a version that is gone."""
    headers = res.req.headers
    if etags := headers.get("if-match"):
        failed = not _lists_etag(etags, res)
    else:
        since = headers.get("if-unmodified-since")
        failed = bool(since) and _seconds(res.get_header("last-modified")) > _seconds(since)
    if failed:
        raise HttpError(412)


def _range_applies(headers: dict[str, Any], res: ServerResponse) -> bool:
    version = headers.get("if-range")
    if not version:
        return True
    if '"' in version:
        return bool(version == res.get_header("etag"))
    return _seconds(res.get_header("last-modified")) <= _seconds(version)


def choose_range(res: ServerResponse, size: int) -> tuple[int, int] | None:
    """Give the start and stop of the one range that was asked for, or None for everything."""
    headers = res.req.headers
    unit, _, listed = headers.get("range", "").partition("=")
    if unit != "bytes" or res.status_code != 200 or not _range_applies(headers, res):
        return None
    spans = []
    for item in listed.split(","):
        bounds = _RANGE.fullmatch(item)
        if bounds is None or not any(bounds.groups()):
            return None
        first, last = bounds.groups()
        start = int(first) if first else max(size - int(last), 0)
        stop = min(int(last) + 1, size) if first and last else size
        if start < stop:
            spans.append((start, stop))
    if not spans:
        raise HttpError(416, headers={"Content-Range": f"bytes */{size}"})
    start, stop = min(spans)
    for later_start, later_stop in sorted(spans):
        if later_start > stop:
            return None
        stop = max(stop, later_stop)
    return start, stop


def drop_content_headers(res: ServerResponse) -> None:
    """Prepare a response that has no body."""
    for name in ("Content-Type", "Content-Length", "Transfer-Encoding"):
        res.remove_header(name)
