"""Receiving one form: its limits, its files, and their removal if it fails."""

import inspect
import os
import re
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any

from .. import fs
from .._native import Promise
from ._errors import HttpError
from ._parts import Part, read_parts
from ._request import Request
from ._url import add_value


@dataclass
class UploadedFile:
    """A file of a form: on disk at `path`, or without a `dest` in `buffer`.

    `original_name` and `mimetype` are what the client claimed, less any directory.
    """

    field_name: str
    """The form's field."""
    original_name: str
    """The name that the client gave it, less any directory."""
    mimetype: str
    """The type that the client claimed."""
    size: int = 0
    """Its length in bytes."""
    path: str | None = None
    """Where it is on disk, or None without a `dest`."""
    buffer: bytes | None = field(default=None, repr=False)
    """Its contents, or None with a `dest`."""


@dataclass(frozen=True)
class Rules:
    """Where files go, and how much a form may hold."""

    dest: str | None
    file_size: int
    files: int
    field_size: int
    fields: int
    file_filter: Callable[[Request, UploadedFile], Any] | None


def _base_name(name: str) -> str:
    name = re.sub(r"[\0-\x1f\x7f]", "", name).replace("\\", "/").rpartition("/")[2]
    return "" if name in (".", "..") else name


class Upload:
    """`expected` holds the most files of each field, or is None where any field may have them."""

    def __init__(self, req: Request, rules: Rules, expected: Mapping[str, int] | None) -> None:
        self.fields: dict[str, Any] = {}
        self.files: list[UploadedFile] = []
        self._req = req
        self._rules = rules
        self._expected = expected
        self._used: Counter[str] = Counter()
        self._part = Part("", None, "")
        self._file: UploadedFile | None = None
        self._handle: fs.FileHandle | None = None
        self._pieces: list[bytes] = []

    async def receive(self) -> None:
        """Read the whole form. If that fails for any reason, none of its files is left."""
        try:
            async with aclosing(read_parts(self._req)) as events:
                async for event in events:
                    if isinstance(event, Part):
                        await self._begin(event)
                    elif event is not None:
                        await self._add(event)
                    else:
                        await self._end()
        except BaseException:
            removals = [fs.rm(file.path, force=True) for file in self.files if file.path]
            await Promise.all_settled([*removals, self._handle and self._handle.close()])
            raise

    def _spend(self, limit: str, amount: int, code: str) -> None:
        self._used[limit] += amount
        if self._used[limit] > getattr(self._rules, limit):
            message = f"the form exceeds {limit}={getattr(self._rules, limit)}"
            raise HttpError(413, f"{message} at {self._part.name!r}", code=code)

    async def _begin(self, part: Part) -> None:
        self._part = part
        self._used["file_size"] = 0
        # A browser sends an empty name for a file input that was left alone.
        if not part.file_name:
            self._spend("fields", 1, "LIMIT_FIELD_COUNT")
            self._spend("field_size", len(part.name), "LIMIT_FIELD_VALUE")
            return
        self._spend("files", 1, "LIMIT_FILE_COUNT")
        earlier = sum(file.field_name == part.name for file in self.files)
        if self._expected is not None and earlier >= self._expected.get(part.name, 0):
            raise HttpError(400, f"unexpected file in {part.name!r}", code="LIMIT_UNEXPECTED_FILE")
        file = UploadedFile(part.name, _base_name(part.file_name), part.mimetype)
        if not await self._is_wanted(file):
            return
        self._file = file
        self.files.append(file)
        if self._rules.dest is not None:
            file.path = os.path.join(self._rules.dest, os.urandom(16).hex())
            self._handle = await fs.open(file.path, "wx", 0o600)

    async def _is_wanted(self, file: UploadedFile) -> object:
        verdict = self._rules.file_filter is None or self._rules.file_filter(self._req, file)
        return await verdict if inspect.isawaitable(verdict) else verdict

    async def _add(self, data: bytes) -> None:
        if self._part.file_name is None:
            self._spend("field_size", len(data), "LIMIT_FIELD_VALUE")
        else:
            self._spend("file_size", len(data), "LIMIT_FILE_SIZE")
        if self._handle is not None:
            await self._handle.write_file(data)
        elif self._file is not None or self._part.file_name is None:
            self._pieces.append(data)

    async def _end(self) -> None:
        file, self._file = self._file, None
        data, self._pieces = b"".join(self._pieces), []
        if self._part.file_name is None:
            add_value(self.fields, self._part.name, data.decode(errors="replace"))
        if file is None:
            return
        file.size = self._used["file_size"]
        if self._handle is None:
            file.buffer = data
        else:
            await self._handle.close()
            self._handle = None
