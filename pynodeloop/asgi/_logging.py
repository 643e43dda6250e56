"""uvicorn's log formats and configurations, and the access log."""

import asyncio
import configparser
import copy
import http
import json
import logging
import logging.config
import os
import select
import string
import sys
import urllib.parse
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from ._app import read_text
from ._config import LOG_LEVELS, Config, SetupError
from ._failures import access_log, log
from ._types import Scope

_stall_log = logging.getLogger("pynodeloop.trace")

_ACCESS_FORMAT = '%(levelprefix)s %(client_addr)s - "%(request_line)s" %(status_code)s'
_ACCESS_MESSAGE = '%s - "%s %s HTTP/%s" %d'
_MOST_LINES = 256  # a client that pipelines can fit tens of thousands of requests in one turn
_PHRASES = {status.value: status.phrase for status in http.HTTPStatus}

# Parameters of ANSI's "select graphic rendition".
_BOLD = 1
_LEVEL_STYLES = {5: 34, 10: 36, 20: 32, 30: 33, 40: 31, 50: 91}
_STATUS_STYLES = {1: 97, 2: 32, 3: 33, 4: 31, 5: 91}


class DefaultFormatter(logging.Formatter):
    """Adds the field `levelprefix`. Colours are by default for a terminal only."""

    def __init__(
        self,
        fmt: str | None = None,
        datefmt: str | None = None,
        style: Literal["%", "{", "$"] = "%",
        use_colors: bool | None = None,
    ) -> None:
        super().__init__(fmt, datefmt, style)
        self.use_colors = self._is_for_terminal() if use_colors is None else use_colors
        """Whether it writes colours."""

    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        """Format a copy with the added fields, so that other handlers do not see them."""
        record = copy.copy(record)
        vars(record).update(self._fields(record))
        return super().formatMessage(record)

    def _is_for_terminal(self) -> bool:
        return os.isatty(2)

    def _fields(self, record: logging.LogRecord) -> dict[str, str]:
        name = self._paint(record.levelname, _LEVEL_STYLES.get(record.levelno))
        return {"levelprefix": f"{name}:{' ' * (8 - len(record.levelname))}"}

    def _paint(self, text: str, style: int | None) -> str:
        return f"\x1b[{style}m{text}\x1b[0m" if style and self.use_colors else text


class AccessFormatter(DefaultFormatter):
    """Adds `client_addr`, `request_line` and `status_code` as well, for the access log."""

    def _is_for_terminal(self) -> bool:
        return os.isatty(1)

    def _fields(self, record: logging.LogRecord) -> dict[str, str]:
        args: Any = record.args
        client, method, target, version, status = args
        outcome = f"{status} {_PHRASES.get(status, '')}"
        return super()._fields(record) | {
            "client_addr": client,
            "request_line": self._paint(f"{method} {target} HTTP/{version}", _BOLD),
            "status_code": self._paint(outcome, _STATUS_STYLES.get(status // 100)),
        }


_OUR_FORMATTERS = {
    "uvicorn.logging.ColourizedFormatter": "pynodeloop.asgi.DefaultFormatter",
    "uvicorn.logging.DefaultFormatter": "pynodeloop.asgi.DefaultFormatter",
    "uvicorn.logging.AccessFormatter": "pynodeloop.asgi.AccessFormatter",
}


def _set_up_default(use_colors: bool | None) -> None:
    """Not by dictConfig(), which would close every handler that the program has made."""
    errors, accesses = logging.StreamHandler(sys.stderr), logging.StreamHandler(sys.stdout)
    errors.setFormatter(DefaultFormatter("%(levelprefix)s %(message)s", use_colors=use_colors))
    accesses.setFormatter(AccessFormatter(_ACCESS_FORMAT, use_colors=use_colors))
    for logger in logging.getLogger("uvicorn"), _stall_log, access_log:
        logger.handlers = [accesses if logger is access_log else errors]
        logger.propagate = False
        logger.setLevel(logging.INFO)
    log.setLevel(logging.INFO)


def _apply_mapping(settings: Any, use_colors: bool | None) -> None:
    if not isinstance(settings, Mapping):
        raise ValueError("it must be a mapping, as for logging.config.dictConfig()")
    formatters = {name: dict(spec) for name, spec in settings.get("formatters", {}).items()}
    for spec in formatters.values():
        for key in ("()", "class"):
            if isinstance(spec.get(key), str) and spec[key] in _OUR_FORMATTERS:
                spec[key] = _OUR_FORMATTERS[spec[key]]
                if key == "()" and use_colors is not None:
                    spec["use_colors"] = use_colors
    logging.config.dictConfig({**settings, "formatters": formatters})


def _apply_file(path: str, use_colors: bool | None) -> None:
    text = read_text(path)
    if path.lower().endswith(".json"):
        _apply_mapping(json.loads(text), use_colors)
    elif path.lower().endswith((".yaml", ".yml")):
        import yaml

        _apply_mapping(yaml.safe_load(text), use_colors)
    else:
        for theirs, ours in _OUR_FORMATTERS.items():
            text = text.replace(theirs, ours)
        parser = configparser.ConfigParser()
        parser.read_string(text, path)
        logging.config.fileConfig(parser, disable_existing_loggers=False)


def configure(config: Config) -> None:
    """Set up logging for the process."""
    logging.addLevelName(LOG_LEVELS["trace"], "TRACE")
    source = config.log_config
    if source == "default":
        _set_up_default(config.use_colors)
    elif isinstance(source, Mapping):
        _apply_mapping(source, config.use_colors)
    elif source is not None:
        try:
            _apply_file(os.fspath(source), config.use_colors)
        except Exception as error:
            cause = f": {error.__cause__}" if error.__cause__ else ""
            raise SetupError(f"cannot use the log configuration {source}: {error}{cause}") from None
    if source is not None:
        # A configuration disables the loggers that exist and that it does not name; the server's
        # exist only because this module was imported first.
        log.disabled = access_log.disabled = _stall_log.disabled = False
    if (level := config.log_level) is not None:
        for logger in log, access_log, _stall_log:
            logger.setLevel(LOG_LEVELS[level.lower()] if isinstance(level, str) else level)


def describe(scope: Scope) -> tuple[str, str]:
    """Return a request's client and target as they are logged, with nothing that ends a field."""
    host, port = scope.get("client") or ("", None)
    if not host.isprintable() or " " in host or '"' in host:
        host = host.encode("unicode_escape").decode().replace(" ", r"\x20").replace('"', r"\x22")
    try:
        target, query = scope["raw_path"], scope["query_string"]
        target = (target + b"?" + query if query else target).decode("latin-1")
    except (LookupError, TypeError, AttributeError):  # middleware has rewritten the scope
        target = urllib.parse.quote(str(scope.get("path")))
    if " " in target or not target.isprintable():
        target = urllib.parse.quote(target, string.punctuation, "latin-1")
    return f"{host}:{port}" if host else "", target.replace('"', "%22")


def _plain_handler() -> "logging.StreamHandler[Any] | None":
    """The access log's handler, if nobody could tell its records from lines written directly."""
    if len(access_log.handlers) != 1 or access_log.filters or access_log.propagate:
        return None
    [handler] = access_log.handlers
    formatter = handler.formatter
    if (
        type(handler) is logging.StreamHandler
        and type(formatter) is AccessFormatter
        and formatter._fmt == _ACCESS_FORMAT
        and not (formatter.use_colors or handler.filters or handler.level > logging.INFO)
        and logging.getLogRecordFactory() is logging.LogRecord
        and logging.Logger.callHandlers.__module__ == "logging"  # error trackers wrap it
    ):
        return handler
    return None


class AccessLog:
    """While the logger is as it was set up, the lines of one turn skip it and share one write."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._handler: logging.StreamHandler[Any] | None = None

    def add(self, scope: Scope, status: int) -> None:
        """Log a response."""
        if not self._lines and not access_log.isEnabledFor(logging.INFO):
            return
        client, target = describe(scope)
        method, version = scope["method"], scope["http_version"]
        if not self._lines:
            self._handler = _plain_handler()
            if self._handler is None:
                access_log.info(_ACCESS_MESSAGE, client, method, target, version, status)
                return
            asyncio.get_running_loop().call_soon(self.flush)
        self._lines.append(
            f'INFO:     {client} - "{method} {target} HTTP/{version}" '
            f"{status} {_PHRASES.get(status, '')}\n"
        )
        if len(self._lines) >= _MOST_LINES:
            self.flush()

    def flush(self) -> None:
        """Write the lines that wait."""
        lines, self._lines, handler = self._lines, [], self._handler
        if handler is None or not lines:
            return
        try:
            # Workers share the stream, and a pipe keeps only a small write in one piece.
            for text in _joined(lines, select.PIPE_BUF):
                handler.stream.write(text)
                handler.stream.flush()
        except (OSError, ValueError):
            handler.handleError(logging.makeLogRecord({"msg": lines[-1]}))


def _joined(lines: list[str], limit: int) -> Iterator[str]:
    count = max(1, limit // max(map(len, lines)))
    return ("".join(lines[start : start + count]) for start in range(0, len(lines), count))
