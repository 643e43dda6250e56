"""A thread for each connection, against one loop for all."""

import functools
import resource
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import TYPE_CHECKING, Any

from pynodeloop import bench, http, set_timeout

from .. import _charts
from ._drawing import add_panel, draw_lines
from ._inside import Row, peak_memory, report
from ._parameters import Counts, count, counts
from ._result import Result, figure_of, ms, several, where
from ._trials import Trial, run_trials

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STYLES = {
    "threads": {"color": _charts.ORANGE, "label": "a thread for each connection (http.server)"},
    "loop": {"color": _charts.BLUE, "label": "one loop (pynodeloop.http)"},
}
_REQUESTS_ON_A_CONNECTION = 4
_MOST_CONNECTIONS = 10_000
_BODY = b"Hello"


def threads_vs_loop(*, connections: Counts = (100, 500, 1000, 2000), delay: int = 100) -> Result:
    """Why not give each connection a thread?

    The standard library's threaded server and the loop each serve that many `connections`. Every
    request waits `delay` ms, as for a database.
    """
    delay = count("delay", delay, 1, 10_000)
    crowds = sorted(counts("connections", connections, 1, _MOST_CONNECTIONS))
    settings = [{"server": server, "connections": crowd} for server in _STYLES for crowd in crowds]
    trials = [Trial(each, load_server, {**each, "delay": delay}) for each in settings]
    rows = run_trials("threads_vs_loop", trials)
    return Result("threads_vs_loop", rows, _finding(rows), functools.partial(_draw, delay=delay))


def load_server(server: str, connections: int, delay: int) -> None:
    """The program. The clients have a process of their own, so the memory is the server's."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    threads: set[int] = set()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            threads.add(threading.get_native_id())
            time.sleep(delay / 1000)
            self.send_response(200)
            self.send_header("Content-Length", str(len(_BODY)))
            self.end_headers()
            self.wfile.write(_BODY)

        def log_message(self, *_: object) -> None:
            pass

    class Threaded(ThreadingHTTPServer):
        request_queue_size = _MOST_CONNECTIONS

    def answer(req: Any, res: Any) -> None:
        threads.add(threading.get_native_id())
        set_timeout(res.end, delay, _BODY)

    def measure(port: int) -> None:
        before = peak_memory()
        result = bench.run(
            f"127.0.0.1:{port}",
            concurrency=connections,
            requests=connections * _REQUESTS_ON_A_CONNECTION,
            keep_alive=True,
        )
        memory = peak_memory() - before
        latency = {"p50_ms": result.p50, "p99_ms": result.p99}
        report(threads=len(threads), memory_mib=memory, **latency, failed=result.failed)

    if server == "threads":
        threaded = Threaded(("127.0.0.1", 0), Handler)
        threading.Thread(target=threaded.serve_forever, daemon=True).start()
        measure(threaded.server_port)
    else:
        with http.create_server(answer).listen(0, "127.0.0.1", _MOST_CONNECTIONS) as looped:
            address: Any = looped.address()
            measure(address.port)


def _finding(rows: list[Row]) -> str:
    def tell(row: Row) -> str:
        failures = f" ({row['failed']:,} failed)" * bool(row["failed"])
        return (
            f"{several(row['threads'], 'thread')} and {figure_of(row['memory_mib'])} MiB to answer "
            f"99% within {ms(row['p99_ms'])}{failures}"
        )

    threaded, looped = (where(rows, server=server)[-1] for server in _STYLES)
    return (
        f"For {several(looped['connections'], 'connection')}, the threaded server used "
        f"{tell(threaded)}, and the loop {tell(looped)}."
    )


def _draw(rows: list[Row], delay: int) -> "Figure":
    figure = _charts.new_figure(f"Threads or a loop, for requests that each wait {delay:,} ms", 4.4)
    x_label = "connections at once"
    memory = add_panel(figure, "Memory", x_label, "growth at the peak (MiB)", (1, 2, 1))
    latency = add_panel(figure, "Latency", x_label, "99% answered within (ms)", (1, 2, 2))
    for axes, column in (memory, "memory_mib"), (latency, "p99_ms"):
        for server, style in _STYLES.items():
            draw_lines(axes, where(rows, server=server), "connections", column, **style)
    latency.axhline(delay, color="grey", linestyle=":", label="the wait itself")
    for axes in memory, latency:
        axes.set_ylim(bottom=0)
    return figure
