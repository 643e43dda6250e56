"""`parent_port`."""

from collections.abc import Hashable
from typing import Any, NoReturn, Self

from .._errors import ProcessExit
from .._native import EventEmitter, next_tick
from ._link import BlockingLink, Link
from ._payload import MESSAGE, encode


def _leave() -> NoReturn:
    raise ProcessExit(1)


class ParentPort(EventEmitter):
    """A worker's line to its parent. A listener for `"message"` keeps the worker alive."""

    def __init__(self, output: BlockingLink) -> None:
        self._output = output
        self._input: Link | None = None
        self._is_open = True

    def post_message(self, value: object) -> None:
        """Send a copy of `value` to the parent, at once, even from code that never yields."""
        payload = encode(value, "the message", MESSAGE)
        if self._is_open:
            self._output.post(payload)

    def close(self) -> None:
        """Stop sending and receiving, so that the worker can end. It emits `"close"`."""
        if self._is_open:
            self._is_open = False
            self.remove_all_listeners("message")
            self.unref()
            next_tick(self.emit, "close")

    def ref(self) -> Self:
        """Keep the worker alive for messages."""
        if self._input is not None and self._is_open:
            self._input.ref()
        return self

    def unref(self) -> Self:
        """Let the worker end although it listens."""
        if self._input is not None:
            self._input.unref()
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """A function that goes on to a worker's own worker means that one's port."""
        from pkgutil import resolve_name

        return resolve_name, (f"{__package__}:parent_port",)

    def _start_receiving(self) -> None:
        self._input = Link(self, self._output.descriptor, id, _leave).unref()
        self.on("newListener", self._on_new_listener)
        self.on("removeListener", self._on_removed_listener)

    def _on_new_listener(self, event: Hashable) -> None:
        if event == "message":
            self.ref()

    def _on_removed_listener(self, event: Hashable) -> None:
        if event == "message" and not self.listener_count("message"):
            self.unref()
