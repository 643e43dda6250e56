"""ASGI's shapes."""

from collections.abc import Awaitable, Callable
from typing import Any

Scope = dict[str, Any]
Message = dict[str, Any]
Send = Callable[[Message], Awaitable[None]]
App = Callable[..., Awaitable[object]]


def channel_model(sends: bool) -> Callable[..., object]:
    """Return the function that `inspect` takes the C code's `send` or `receive` for."""

    async def send(message: Message) -> None: ...

    async def receive() -> None: ...

    return send if sends else receive
