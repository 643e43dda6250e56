"""What every chart and table shares: the `lab` extra, one style, and display in a notebook."""

import base64
import functools
import html
import importlib
import io
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Told apart with any kind of colour vision. Work is blue, a wait that hurts orange, rest grey.
BLUE, ORANGE, GREEN, PURPLE, SKY, RED = COLORS = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#cc79a7",
    "#56b4e9",
    "#d55e00",
)
GREY = "#d5d9de"

_WIDTH_INCHES = 9
_DOTS_PER_INCH = 110


class MissingExtraError(ImportError):
    """A chart or a table was asked for, and the `lab` extra is not installed."""


def require(module: str) -> Any:
    """Import a module of the `lab` extra, or say how to get it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        message = f"charts and tables need {error.name}: pip install 'pynodeloop[lab]'"
        raise MissingExtraError(message, name=error.name) from None


@functools.cache
def _figure_type() -> Any:
    """A figure that shows itself in a notebook, with no help from pyplot and its global state."""
    return type("Chart", (require("matplotlib.figure").Figure,), {"_repr_png_": png})


def new_figure(title: str, height: float = 4) -> "Figure":
    """Make an empty figure, `height` inches high. Fill it with `add_axes` and `add_legend`."""
    size = _WIDTH_INCHES, height
    figure = _figure_type()(figsize=size, dpi=_DOTS_PER_INCH, layout="constrained")
    figure.suptitle(title, x=0.01, ha="left", fontweight="bold", parse_math=False)
    return figure


def add_axes(
    figure: "Figure", x_label: str, y_label: str = "", place: tuple[int, int, int] = (1, 1, 1)
) -> Any:
    """Add a panel at (rows, columns, number). The labels should name their units."""
    axes = figure.add_subplot(*place)
    axes.set_xlabel(x_label, parse_math=False)
    axes.set_ylabel(y_label, parse_math=False)
    axes.set_prop_cycle(color=COLORS)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#eceef1")
    axes.set_axisbelow(True)
    return axes


def add_legend(figure: "Figure") -> None:
    """Explain, once and below the panels, all that was drawn with a `label`."""
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True):
            entries.setdefault(label, handle)
    if entries:
        columns = len(entries) if len(entries) <= 4 else 3
        legend = figure.legend(
            entries.values(), entries, loc="outside lower center", ncols=columns, frameon=False
        )
        for text in legend.get_texts():
            text.set_parse_math(False)


def png(figure: "Figure") -> bytes:
    """Draw the figure."""
    image = io.BytesIO()
    figure.savefig(image, format="png", facecolor="white", metadata={"Software": None})
    return image.getvalue()


def image_html(figure: "Figure", description: str) -> str:
    """The figure as an element of a page, with a description for those who cannot see it."""
    data = base64.b64encode(png(figure)).decode()
    return f'<img alt="{html.escape(description)}" src="data:image/png;base64,{data}">'
