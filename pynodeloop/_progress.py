"""A progress bar for a terminal or a notebook, which is gone once the work is."""

import contextlib
import html
import importlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

from . import _notebook

Advance = Callable[[float, str], None]


def bar(*, shown: bool = True) -> contextlib.AbstractContextManager[Advance]:
    """Give a function to call with the fraction done and a few words. A pipe gets no bar."""
    if shown and _notebook.in_kernel():
        return _in_notebook()
    if shown and sys.stderr is not None and sys.stderr.isatty():
        return _in_terminal()
    return contextlib.nullcontext(lambda fraction, words: None)


@contextlib.contextmanager
def _in_notebook() -> Iterator[Advance]:
    """Plain HTML: the bars of rich and tqdm need ipywidgets, or stay in the saved notebook."""
    display = importlib.import_module("IPython.display").display
    output: Any = None

    def advance(fraction: float, words: str) -> None:
        nonlocal output
        page = {"text/html": f'<progress value="{fraction:.3f}"></progress> {html.escape(words)}'}
        if output is None:
            output = display(page, raw=True, display_id=True)
        else:
            output.update(page, raw=True)

    try:
        yield advance
    finally:
        if output is not None:
            output.update({"text/plain": ""}, raw=True)


@contextlib.contextmanager
def _in_terminal() -> Iterator[Advance]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, auto_refresh=False) as progress:
        task = progress.add_task("", total=1)
        yield lambda fraction, words: progress.update(
            task, completed=fraction, description=escape(words), refresh=True
        )
