"""Recording, and what can be done with a recording."""

import contextlib
import html
import os
import shutil
from typing import TYPE_CHECKING, Self

from .. import _charts, _native
from .._errors import invalid_type, invalid_value
from . import _chrome, _lanes, _plot, _text
from ._events import Event, Events

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

DEFAULT_CAPACITY = 1_000_000
_GREATEST_CAPACITY = 100_000_000
_TITLE = "What the loop and the pool did"
_SLOWEST_IN_A_NOTEBOOK = 5


class Trace:
    """A recording. It can be read while it goes on, and ends with `stop()` or its `with` block."""

    def __init__(self, capacity: int = DEFAULT_CAPACITY) -> None:
        if not isinstance(capacity, int) or isinstance(capacity, bool):
            raise invalid_type("capacity", "an int", capacity)
        if not 1 <= capacity <= _GREATEST_CAPACITY:
            raise invalid_value("capacity", f"from 1 to {_GREATEST_CAPACITY:,} events", capacity)
        self._recorder = _native.Recorder(capacity)
        self._stopped = False
        self._final: Events | None = None

    def stop(self) -> Self:
        """Record no more."""
        self._recorder.stop()
        self._stopped = True
        return self

    def __del__(self) -> None:
        # Nobody could read it or stop it any more. Only its own thread can, so this may fail.
        with contextlib.suppress(AttributeError, RuntimeError):
            self._recorder.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _read(self) -> Events:
        events = Events(self._recorder) if self._final is None else self._final
        if self._stopped:
            self._final = events
        return events

    def __len__(self) -> int:
        return len(self._read())

    @property
    def events(self) -> list[Event]:
        """Every event, in the order that they began."""
        return self._read().listed()

    @property
    def dropped(self) -> int:
        """How many of the oldest events made way for newer ones."""
        return self._read().dropped

    @property
    def duration(self) -> float:
        """The milliseconds from the start to the stop, or to now."""
        return self._read().end / 1e6

    def frame(self) -> "DataFrame":
        """The events as a pandas table, with a column for each field of `Event`."""
        return self._read().frame()

    def plot(self, title: str = _TITLE) -> "Figure":
        """A matplotlib timeline, with a lane for the loop and for each pool thread."""
        return _plot.timeline(self._read(), title)

    def text(self, width: int | None = None) -> str:
        """The timeline as text, by default as wide as the terminal."""
        return _text.timeline(self._read(), width or min(shutil.get_terminal_size().columns, 120))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write Chrome trace JSON, which https://ui.perfetto.dev opens."""
        events = self._read()
        with open(os.fspath(path), "w", encoding="ascii") as file:
            file.writelines(_chrome.pieces(events))

    def __str__(self) -> str:
        return self.text()

    def __repr__(self) -> str:
        return f"<Trace of {_lanes.summary(self._read())}>"

    def _repr_html_(self) -> str:
        events = self._read()
        try:
            chart = _charts.image_html(_plot.timeline(events, _TITLE), _lanes.summary(events))
        except _charts.MissingExtraError as error:
            return f"<pre>{html.escape(self.text())}</pre><p>{html.escape(str(error))}</p>"
        # As code, a name is also safe from the notebook's typesetting of $formulas$.
        rows = "".join(
            f'<tr><td>{time}</td><td style="text-align:left">'
            f"<code>{html.escape(place)}</code></td></tr>"
            for time, place in _text.slowest(events, _SLOWEST_IN_A_NOTEBOOK)
        )
        heading = '<tr><th>longest call</th><th style="text-align:left">callback</th></tr>'
        return f"{chart}<table>{heading}{rows}</table>" if rows else chart


def record(capacity: int = DEFAULT_CAPACITY) -> Trace:
    """Begin to record this thread's loop: its phases, callbacks, pool jobs and requests.

    The latest `capacity` events are kept, in 72 bytes each.
    """
    return Trace(capacity)
