"""`with` and `async with` for whatever has a `close()`."""

from typing import Self


class Closable:
    """Closes at the end of the block."""

    __slots__ = ()

    def close(self) -> object:
        """Release what it holds."""
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()
