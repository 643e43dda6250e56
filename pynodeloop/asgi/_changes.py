"""The changes to files that `reload` acts on."""

import asyncio
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import watchfiles

from ._config import Config
from ._failures import log

_EXCLUDED = (".*", "*.py[cod]", ".sw.*", "~*")


def _listed(value: Sequence[str] | str | None) -> list[str]:
    return [os.fspath(each) for each in ([value] if isinstance(value, str) else value or ())]


class Changes:
    """Watches from `async with` on."""

    def __init__(self, config: Config) -> None:
        includes, excludes = _listed(config.reload_includes), _listed(config.reload_excludes)
        roots = [*(_listed(config.reload_dirs) or ["."]), *filter(os.path.isdir, includes)]
        self._roots = sorted({os.path.realpath(root) for root in roots})
        self._includes = [*includes, "*.py"]
        self._excludes = [*excludes, *_EXCLUDED]
        self._named = [each for each in includes if each.startswith(".")]
        self._shunned = [Path(each).resolve() for each in excludes if os.path.isdir(each)]
        self._delay = max(round(config.reload_delay * 1000), 1)
        self._is_source = watchfiles.DefaultFilter()
        self._names: set[str] = set()
        self._changed = asyncio.Event()
        self._ended = asyncio.Event()

    async def __aenter__(self) -> Self:
        log.info("Will watch for changes in these directories: %s", self._roots)
        self._task = asyncio.create_task(self._watch())
        self._task.add_done_callback(lambda _: self._changed.set())
        await asyncio.sleep(0)  # in which it sets up its watches
        return self

    async def __aexit__(self, *_: object) -> None:
        self._ended.set()  # cancelling would wait seconds for its thread
        await self._task

    async def next(self) -> list[str]:
        """Wait for changes, and name the files."""
        await self._changed.wait()
        if self._task.done():
            self._task.result()
        self._changed.clear()
        names, self._names = self._names, set()
        return sorted(map(os.path.relpath, names))

    async def _watch(self) -> None:
        async for batch in watchfiles.awatch(
            *self._roots,
            watch_filter=self._matters,
            stop_event=self._ended,
            debounce=self._delay,
            ignore_permission_denied=True,
        ):
            self._names.update(name for _, name in batch)
            self._changed.set()

    def _matters(self, change: watchfiles.Change, name: str) -> bool:
        path = Path(name)
        if any(map(path.is_relative_to, self._shunned)):
            return False
        if any(map(path.match, self._named)):  # such as .env, which is otherwise hidden
            return True
        root = next((root for root in self._roots if path.is_relative_to(root)), "/")
        return (
            self._is_source(change, str(path.relative_to(root)))
            and any(map(path.match, self._includes))
            and not any(map(path.match, self._excludes))
        )
