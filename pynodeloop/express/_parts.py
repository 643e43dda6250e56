"""A multipart/form-data body as a sequence of events."""

from collections.abc import AsyncGenerator
from typing import Any, NamedTuple

from ._errors import HttpError
from ._request import Request


class Part(NamedTuple):
    """The start of a part. `file_name` is None for a text field."""

    name: str
    file_name: str | None
    mimetype: str


Event = Part | bytes | None
"""A part begins, has data, or ends."""


def _malformed(problem: str) -> HttpError:
    return HttpError(400, f"malformed multipart body: {problem}", code="MALFORMED")


class _Splitter:
    """Collects what python-multipart reports, so that it can be acted on with awaits between."""

    def __init__(self, content_type: str) -> None:
        from python_multipart.multipart import MultipartParser, parse_options_header

        self.events: list[Event] = []
        self.ended = False
        self._parse_header = parse_options_header
        self._headers: dict[bytes, bytes] = {}
        self._name, self._value = bytearray(), bytearray()
        boundary = parse_options_header(content_type)[1].get(b"boundary")
        if not boundary:
            raise ValueError("it has no boundary")
        callbacks: Any = {
            "on_header_field": lambda data, start, end: self._name.extend(data[start:end]),
            "on_header_value": lambda data, start, end: self._value.extend(data[start:end]),
            "on_header_end": self._on_header_end,
            "on_headers_finished": self._on_headers_finished,
            "on_part_data": lambda data, start, end: self.events.append(bytes(data[start:end])),
            "on_part_end": lambda: self.events.append(None),
            "on_end": lambda: setattr(self, "ended", True),
        }
        self.write = MultipartParser(boundary, callbacks).write

    def _on_header_end(self) -> None:
        self._headers[bytes(self._name).lower()] = bytes(self._value)
        self._name.clear()
        self._value.clear()

    def _on_headers_finished(self) -> None:
        headers, self._headers = self._headers, {}
        _, details = self._parse_header(headers.get(b"content-disposition"))
        mimetype = self._parse_header(headers.get(b"content-type"))[0] or b"text/plain"
        name, file_name = details.get(b"name"), details.get(b"filename")
        if not name:
            raise ValueError("a part has no name")
        shown = None if file_name is None else file_name.decode(errors="replace")
        self.events.append(Part(name.decode(errors="replace"), shown, mimetype.decode("latin-1")))


async def read_parts(req: Request) -> AsyncGenerator[Event, None]:
    """Read no more of the request than the events that have been taken."""
    try:
        splitter = _Splitter(req.headers["content-type"])
        async for chunk in req.iterator(destroy_on_return=False):
            if not splitter.ended:
                splitter.write(chunk)
            events, splitter.events = splitter.events, []
            for event in events:
                yield event
    except ValueError as error:
        raise _malformed(str(error)) from error
    if not splitter.ended:
        raise _malformed("it ends before its last boundary")
