"""As a guest, a handler's Task is the host's, which takes its steps outside the loop's turns."""

from collections.abc import Coroutine, Generator
from typing import Any

from .. import _native


class HostedCoroutine(Coroutine[Any, Any, Any]):
    """Stands in for a coroutine, so that its steps are recorded and watched all the same."""

    __slots__ = ("_coroutine", "_has_begun", "_loop")

    def __init__(self, loop: _native.NativeLoop, coroutine: Coroutine[Any, Any, Any]) -> None:
        self._loop = loop
        self._coroutine = coroutine
        self._has_begun = False

    def send(self, value: Any) -> Any:
        """Take a step. The first is traced by whoever starts the Task."""
        if not self._has_begun:
            self._has_begun = True
            return self._coroutine.send(value)
        return _native.trace_step(self._loop, self._coroutine, self._coroutine.send, (value,))

    def throw(self, *error: Any) -> Any:
        """Take a step that begins with an exception."""
        return _native.trace_step(self._loop, self._coroutine, self._coroutine.throw, error)

    def close(self) -> None:
        """Close the coroutine."""
        self._coroutine.close()

    def __await__(self) -> Generator[Any, None, Any]:
        return self._coroutine.__await__()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._coroutine, name)  # for a Task's repr and stack
