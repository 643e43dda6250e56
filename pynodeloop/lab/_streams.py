"""Reading a whole file costs memory and time that piping it does not."""

import itertools
import statistics
import tempfile
from typing import TYPE_CHECKING, Any

from pynodeloop import Promise, fetch, fs, http, sleep

from .. import _charts
from ._drawing import add_panel, draw_lines
from ._inside import ON_LINUX, Row, peak_memory, report, stopwatch
from ._parameters import Counts, counts
from ._result import Result, distinct, figure_of, ms, several, where
from ._trials import Trial, run_trials

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLORS = {"read_file": _charts.ORANGE, "pipe": _charts.BLUE}
_MOST_MIB = 4096
_SIPS, _PAUSE = 10, 20  # a slow client takes a chunk, rests for some ms, and gives up in the end


def streams(*, mib: Counts = (8, 32), clients: Counts = (1, 4, 8)) -> Result:
    """Why pipe a file when you can read it?

    A file of each size in `mib` goes to each number of slow `clients`, read whole and piped.
    """
    sizes, crowds = sorted(counts("mib", mib, 1, 1024)), sorted(counts("clients", clients, 1, 200))
    if sizes[-1] * crowds[-1] > _MOST_MIB:
        raise ValueError(f"mib times clients is the memory used, and must be at most {_MOST_MIB}")
    settings = [
        {"method": method, "mib": size, "clients": crowd}
        for method in _COLORS
        for size in sizes
        for crowd in crowds
    ]
    rows = run_trials("streams", [Trial(each, serve_slow_clients, each) for each in settings])
    return Result("streams", rows, _finding(rows), _draw)


async def serve_slow_clients(method: str, mib: int, clients: int) -> None:
    """The program."""

    async def answer(req: Any, res: Any) -> None:
        if req.url == "/read_file":
            res.end(await fs.read_file(path))
        elif req.url == "/pipe":
            fs.create_read_stream(path).pipe(res)
        else:
            res.end()

    async def download(url: str) -> tuple[Any, float]:
        elapsed = stopwatch()
        response = await fetch(url)
        return response, elapsed()

    async def sip(response: Any) -> None:
        with response:
            chunks = aiter(response.body)
            for _ in range(_SIPS):
                await anext(chunks, None)
                await sleep(_PAUSE)

    # With no name, it cannot be left behind.
    make_file: Any = tempfile.TemporaryFile if ON_LINUX else tempfile.NamedTemporaryFile
    with make_file() as file, http.create_server(answer) as server:
        for _ in range(mib * 16):
            file.write(b"x" * 65536)
        file.flush()
        path = f"/proc/self/fd/{file.fileno()}" if ON_LINUX else file.name
        address: Any = server.listen(0, "127.0.0.1").address()
        url = f"http://127.0.0.1:{address.port}/"
        await (await fetch(url)).text()
        before = peak_memory()
        downloads = await Promise.all([download(url + method) for _ in range(clients)])
        await Promise.all([sip(response) for response, _ in downloads])
        first_byte = statistics.mean(wait for _, wait in downloads)
        report(memory_mib=peak_memory() - before, first_byte_ms=first_byte)


def _finding(rows: list[Row]) -> str:
    read, piped = (where(rows, method=method)[-1] for method in _COLORS)
    return (
        f"To send {read['mib']} MiB to {several(read['clients'], 'slow client')}, read_file took "
        f"{figure_of(read['memory_mib'])} MiB of memory and {ms(read['first_byte_ms'])} to the "
        f"first byte, and pipe {figure_of(piped['memory_mib'])} MiB "
        f"and {ms(piped['first_byte_ms'])}."
    )


def _draw(rows: list[Row]) -> "Figure":
    figure = _charts.new_figure("Serving a file to slow clients: read it all, or pipe it", 4.4)
    x_label, sizes = "clients at once", distinct(rows, "mib")
    memory = add_panel(figure, "Memory", x_label, "growth at the peak (MiB)", (1, 2, 1))
    wait = add_panel(figure, "Wait for the first byte", x_label, "mean wait (ms)", (1, 2, 2))
    for axes, column in (memory, "memory_mib"), (wait, "first_byte_ms"):
        for method, color in _COLORS.items():
            for size, marker in zip(reversed(sizes), itertools.cycle("o^sDv"), strict=False):
                chosen, label = where(rows, method=method, mib=size), f"{method}, {size} MiB file"
                style = {"color": color, "linestyle": "-" if size == sizes[-1] else "--"}
                draw_lines(axes, chosen, "clients", column, marker, label=label, **style)
        axes.set_ylim(bottom=0)
    return figure
