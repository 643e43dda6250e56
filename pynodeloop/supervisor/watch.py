"""`--watch`: noticing that an app's files have changed."""

import fnmatch
import glob
import os
from collections.abc import Callable, Iterable

from .. import Timeout, fs, set_timeout
from . import home
from .logs import note
from .spec import Spec

# What editors, Python and the app itself write. Reloading for those would never end.
_IGNORED = (
    *(".*", "*~", "#*#", "4913", "*.tmp"),
    *("__pycache__", "*.pyc", "*.egg-info", "node_modules"),
    *("*.log", "*.log.[0-9]*", "*.pid", "*.sock"),
    *("*.db", "*.sqlite", "*.sqlite3", "*-journal", "*-wal", "*-shm"),
)


class Watcher:
    """Calls `changed(path)` once changes have paused.

    Each directory has a watch of its own: a recursive one would spend thousands on a virtual
    environment.
    """

    def __init__(self, spec: Spec, changed: Callable[[str], object]) -> None:
        self._spec = spec
        self._changed = changed
        self._roots = [os.path.normpath(os.path.join(spec.cwd, path)) for path in spec.watch]
        self._patterns = [*_IGNORED, *map(os.path.normpath, spec.ignore_watch)]
        logs = [glob.escape(path) + "*" for path in (spec.out_file, spec.error_file) if path]
        self._patterns += [glob.escape(home.path()), *logs]
        self._watches: dict[str, fs.FSWatcher] = {}
        self._timer: Timeout | None = None
        self._scan()

    def close(self) -> None:
        """Stop watching."""
        if self._timer is not None:
            self._timer.close()
        self._close(self._watches.values())

    @staticmethod
    def _close(watches: Iterable[fs.FSWatcher]) -> None:
        for watch in watches:
            watch.close()

    def _counts(self, path: str) -> bool:
        if path in self._roots:
            return True
        forms = (path, os.path.basename(path), os.path.relpath(path, self._spec.cwd))
        return (
            any(path.startswith(os.path.join(root, "")) for root in self._roots)
            and not any(fnmatch.filter(forms, pattern) for pattern in self._patterns)
            and not os.path.exists(os.path.join(path, "pyvenv.cfg"))
        )

    def _scan(self) -> None:
        earlier, self._watches = self._watches, {}
        for root in self._roots:
            if not os.path.isdir(root):  # editors replace a file, which ends a watch on it
                self._add(os.path.dirname(root))
            for directory, inner, _ in os.walk(root):
                self._add(directory)
                inner[:] = [name for name in inner if self._counts(os.path.join(directory, name))]
        self._close(earlier.values())

    def _add(self, directory: str) -> None:
        def heard(_event: str, name: str) -> None:
            path = os.path.join(directory, name)
            if self._counts(path):
                if self._timer is not None:
                    self._timer.close()
                self._timer = set_timeout(self._settled, self._spec.watch_delay, path)

        def failed(error: OSError) -> None:
            note(f"{self._spec.name}: cannot watch {directory}: {error.strerror}")

        try:
            if directory not in self._watches:
                self._watches[directory] = fs.watch(directory, heard).on("error", failed)
        except OSError as error:
            failed(error)

    def _settled(self, path: str) -> None:
        self._scan()
        self._changed(path)
