"""The classic experiments on Node's model. Each runs for real, and gives a `Result`."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from ._keep_alive import keep_alive
from ._multitask import multitask
from ._ordering import ordering
from ._os_async import os_async
from ._phases import phases
from ._result import Result
from ._scaling import scaling
from ._spin import blocking, cluster, workers
from ._streams import streams
from ._thread_pool import thread_pool
from ._threads_vs_loop import threads_vs_loop
from ._trials import ExperimentError

__all__ = [
    "EXPERIMENTS",
    "ExperimentError",
    "Result",
    "blocking",
    "cluster",
    "keep_alive",
    "multitask",
    "ordering",
    "os_async",
    "phases",
    "run",
    "scaling",
    "streams",
    "thread_pool",
    "threads_vs_loop",
    "workers",
]

_IN_ORDER: tuple[Callable[..., Result], ...] = (
    *(ordering, phases, keep_alive, thread_pool, os_async, multitask),
    *(blocking, cluster, scaling, workers, streams, threads_vs_loop),
)

EXPERIMENTS: Mapping[str, Callable[..., Result]] = MappingProxyType(
    {experiment.__name__: experiment for experiment in _IN_ORDER}
)
"""Every experiment by its name, in the order to learn them."""


def run(name: str, /, **parameters: Any) -> Result:
    """Run the experiment that has this name."""
    if name not in EXPERIMENTS:
        raise ValueError(_unknown(name))
    return EXPERIMENTS[name](**parameters)


def _unknown(name: str) -> str:
    return f"there is no experiment {name!r}. There are: {', '.join(EXPERIMENTS)}"


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        raise AttributeError(_unknown(name))
