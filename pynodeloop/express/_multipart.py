"""The middleware for forms with files, shaped like npm's multer."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from .._native import Next
from ._body import Size, aborted, parse_size
from ._errors import HttpError
from ._handlers import Handler
from ._request import Request
from ._response import Response
from ._upload import Rules, Upload, UploadedFile

_Files = list[UploadedFile]


class Multipart:
    """Makes middleware that puts a form's text fields in `req.body`, and receives its files."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules

    def single(self, name: str) -> Handler:
        """Accept one file in the field `name`, as `req.file`."""
        return self._middleware({name: 1}, "file", lambda files: files[0] if files else None)

    def array(self, name: str, max_count: int | None = None) -> Handler:
        """Accept files in the field `name`, as the list `req.files`."""
        most = self._rules.files if max_count is None else max_count
        return self._middleware({name: most}, "files", list)

    def fields(self, max_counts: Mapping[str, int]) -> Handler:
        """Accept so many files in each of these fields, as lists in the dict `req.files`."""

        def by_field(files: _Files) -> dict[str, _Files]:
            names = {file.field_name: None for file in files}
            return {name: [file for file in files if file.field_name == name] for name in names}

        return self._middleware(dict(max_counts), "files", by_field)

    def any(self) -> Handler:
        """Accept files in any field, as the list `req.files`."""
        return self._middleware(None, "files", list)

    def none(self) -> Handler:
        """Accept text fields only."""
        return self._middleware({}, "files", list)

    def _middleware(
        self, expected: Mapping[str, int] | None, attribute: str, shape: Callable[[_Files], object]
    ) -> Handler:
        async def receive(req: Request, next: Next) -> None:
            upload = Upload(req, self._rules, expected)
            try:
                await upload.receive()
            except ConnectionError as error:
                raise aborted() if req.aborted else error from None
            finally:
                req.resume()  # a client may not read the answer until it has sent the rest
            req.body = upload.fields
            setattr(req, attribute, shape(upload.files))
            next()

        def parse_multipart(req: Request, res: Response, next: Next) -> object:
            if req.readable_ended or not req.is_("multipart/form-data"):
                return next()
            if req.headers.get("content-encoding", "identity").lower() != "identity":
                raise HttpError(415, "a form may not be compressed", code="encoding.unsupported")
            return receive(req, next)

        return parse_multipart


def multipart(
    dest: str | os.PathLike[str] | None = None,
    *,
    file_size: Size | None = None,
    files: int = 20,
    field_size: Size = "1mb",
    fields: int = 1000,
    file_filter: Callable[[Request, UploadedFile], Any] | None = None,
) -> Multipart:
    """Receive files into the directory `dest`, which is made, under random names; or into memory.

    `file_size` limits each file (100 MiB on disk, 1 MiB in memory), and `field_size` all text
    fields together. A file for which `file_filter(req, file)` is false is skipped.
    """
    if dest is not None:
        os.makedirs(dest, exist_ok=True)
    if file_size is None:
        file_size = "1mb" if dest is None else "100mb"
    rules = Rules(
        dest=None if dest is None else os.path.abspath(dest),
        file_size=parse_size("file_size", file_size),
        files=files,
        field_size=parse_size("field_size", field_size),
        fields=fields,
        file_filter=file_filter,
    )
    return Multipart(rules)
