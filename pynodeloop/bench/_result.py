"""The result of a load test, in each of its forms."""

import html
from collections.abc import Generator
from typing import TYPE_CHECKING, Any, Self

from .. import _charts
from . import _plot, _summary
from ._measurements import Measurements, Sample

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Result(Measurements):
    """What a load test found. Times are milliseconds. It prints as a report."""

    def frame(self) -> Any:
        """Return `samples()` as a pandas DataFrame."""
        frame = _charts.require("pandas").DataFrame(self.samples(), columns=Sample._fields)
        kinds = {"start": float, "latency": float, "status": "Int64", "outcome": "category"}
        return frame.astype(kinds)

    def plot(self) -> "Figure":
        """Return a matplotlib figure of latency and throughput over time, and the percentiles."""
        return _plot.draw(self)

    def __repr__(self) -> str:
        return _summary.to_text(self)

    def _repr_html_(self) -> str:
        try:
            chart = _charts.image_html(self.plot(), _plot.headline(self))
        except _charts.MissingExtraError as error:
            chart = f"<p>{html.escape(str(error))}</p>"
        # In <pre>, a URL is also safe from the notebook's typesetting of $formulas$.
        return f"{chart}<pre>{html.escape(repr(self))}</pre>"

    if TYPE_CHECKING:  # run() is declared to return this, and in async code is awaited

        def __await__(self) -> Generator[Any, None, Self]: ...
