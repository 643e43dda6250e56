"""What an experiment gives, and the words and tables that it is told in."""

import html
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from .. import _charts
from ._inside import Row

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


class Result:
    """An experiment's `data`, a dict for each row, and the `finding` that follows from it."""

    def __init__(
        self, name: str, data: list[Row], finding: str, draw: Callable[[list[Row]], "Figure"]
    ) -> None:
        self.name = name
        """The experiment's name."""
        self.data = data
        """The measurements, a dict for each row. A column's name ends in its unit."""
        self.finding = finding
        """One sentence, worked out from this run's data."""
        self._draw = draw

    def frame(self) -> "DataFrame":
        """Return the data as a pandas table."""
        frame: DataFrame = _charts.require("pandas").DataFrame(self.data)
        return frame

    def plot(self) -> "Figure":
        """Return the chart, as a matplotlib figure."""
        figure = self._draw(self.data)
        _charts.add_legend(figure)
        return figure

    def __str__(self) -> str:
        return f"{_table(self.data)}\n\n{self.finding}"

    def __repr__(self) -> str:
        return f"<{self.name}: {self.finding}>"

    def _repr_html_(self) -> str:
        try:
            chart = _charts.image_html(self.plot(), f"Chart of the {self.name} experiment")
        except _charts.MissingExtraError as error:
            chart = f"<pre>{html.escape(_table(self.data))}</pre><p>{html.escape(str(error))}</p>"
        return f"{chart}<p><b>{html.escape(self.finding)}</b></p>"


def _table(rows: list[Row]) -> str:
    columns = []
    for key in rows[0]:
        cells = [key, *(_cell(row[key]) for row in rows)]
        align = str.ljust if any(isinstance(row[key], str) for row in rows) else str.rjust
        width = max(map(len, cells))
        columns.append([align(cell, width) for cell in cells])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def _cell(value: object) -> str:
    return "-" if value is None else f"{value:,.1f}" if isinstance(value, float) else str(value)


def where(rows: Iterable[Row], **wanted: object) -> list[Row]:
    """Return the rows that have these values."""
    return [row for row in rows if all(row[key] == value for key, value in wanted.items())]


def distinct(rows: Iterable[Row], key: str) -> list[Any]:
    """Return a column's different values, in their order."""
    return list(dict.fromkeys(row[key] for row in rows))


def figure_of(value: float) -> str:
    """Return a measurement with no more digits than matter."""
    return f"{value:,.{0 if abs(value) >= 10 else 1}f}"


def ms(value: float) -> str:
    """Return a time with its unit."""
    return f"{figure_of(value)} ms"


def several(number: int, noun: str) -> str:
    """Return a count with its noun."""
    plural = "es" if noun.endswith("sh") else "s"
    return f"{number:,} {noun}{plural * (number != 1)}"


def listed(words: Iterable[str]) -> str:
    """Return "a, b and c"."""
    *first, last = words
    return f"{', '.join(first)} and {last}" if first else last
