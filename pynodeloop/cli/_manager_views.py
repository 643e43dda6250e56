"""What the process manager's commands print. `list` cannot afford the import of a table library."""

import contextlib
import json
import os
import shlex
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Sequence
from typing import Any

from ..supervisor import Refusal
from ..supervisor.tail import Tail

Row = dict[str, Any]

_COLOURS = {"online": 32, "errored": 31, "blocked": 31, "stopped": 90}
_OTHER_COLOUR = 33
_CLEAR_SCREEN = "\x1b[H\x1b[J"
_FOLLOW_SECONDS = 0.1
_MONITOR_SECONDS = 1
_HEADINGS = ("id", "name", "instance", "pid", "status", "uptime", "restarts", "cpu", "memory")
_LOAD_HEADINGS = ("req/s", "active", "failed", "loop busy", "delay p99", "pool")

is_plain = False
"""Whether `--no-color` was given."""


def _print_table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    lines = [list(headings), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    is_coloured = sys.stdout.isatty() and not is_plain and not os.environ.get("NO_COLOR")
    status = headings.index("status")
    for line in lines:
        cells = list(map(str.ljust, line, widths))
        if is_coloured and line is not lines[0]:
            cells[status] = (
                f"\x1b[{_COLOURS.get(line[status], _OTHER_COLOUR)}m{cells[status]}\x1b[m"
            )
        print("  ".join(cells).rstrip())


def _age(started: int) -> str:
    seconds = max(0, int(time.time() - started / 1000))
    for unit, size in (("d", 86_400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size}{unit}"
    return f"{seconds}s"


def _cells(row: Row) -> list[object]:
    state, load = row["pm2_env"], row["monit"]
    status = "blocked" if row.get("blocked") else state["status"]
    place = [row["pm_id"], row["name"], state["NODE_APP_INSTANCE"]]
    if not row["pid"]:
        return [*place, "-", status, "-", state["restart_time"], "-", "-"]
    usage = [f"{load['cpu']:.0f}%", f"{load['memory'] / 2**20:.1f} MiB"]
    return [*place, row["pid"], status, _age(state["pm_uptime"]), state["restart_time"], *usage]


def show_list(rows: list[Row]) -> None:
    """Print a line for each worker."""
    _print_table(_HEADINGS, list(map(_cells, rows)))


def show_json(rows: list[Row]) -> None:
    """Print the rows as they are."""
    print(json.dumps(rows))


def _by_app(rows: list[Row]) -> list[list[Row]]:
    apps: dict[str, list[Row]] = {}
    for row in rows:
        apps.setdefault(row["name"], []).append(row)
    return list(apps.values())


def _address(address: str | list[Any]) -> str:
    if isinstance(address, str):
        return address
    host, _, port = address
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def show_details(rows: list[Row]) -> None:
    """Print each app's settings and workers."""
    for workers in _by_app(rows):
        state = workers[0]["pm2_env"]
        addresses = (_address(address) for row in workers for address in row["addresses"])
        facts = {
            **{name: state[name] for name in ("name", "namespace", "script", "args", "cwd")},
            "interpreter": state["exec_interpreter"],
            "listening": ", ".join(dict.fromkeys(addresses)),
            "out_file": state["pm_out_log_path"],
            "error_file": state["pm_err_log_path"],
            **{name: state[name] for name in ("exec_mode", "watch", "max_memory_restart")},
            **{name: state[name] for name in ("kill_timeout", "autorestart", "max_restarts")},
        }
        for name, value in facts.items():
            text = shlex.join(value) if isinstance(value, list) else value
            print(f"{name:20}{'-' if text in (None, '') else text}")
        print()
        show_list(workers)
        if workers[0]["last_failure"]:
            print(f"\nThe output before its last failure:\n{workers[0]['last_failure']}")
        print()


def _load_cells(row: Row) -> list[object]:
    if not (figures := row.get("metrics")):
        return ["-"] * len(_LOAD_HEADINGS)
    return [
        f"{figures['requests'] * 1000 / max(figures['elapsed'], 1):.0f}",
        figures["requests_active"],
        figures["requests_failed"],
        f"{figures['utilization']:.0%}",
        f"{figures['delay_p99']:.1f} ms",
        f"{figures['pool_active']}/{figures['pool_size']} +{figures['pool_queued']}",
    ]


def monitor(fetch: Callable[[], list[Row]]) -> None:
    """Redraw the workers' load each second. Where stdout is no terminal, print it once."""
    fetch()  # each sample covers the time since the one before
    while True:
        time.sleep(_MONITOR_SECONDS)
        rows = [[*_cells(row), *_load_cells(row)] for row in fetch()]
        print(_CLEAR_SCREEN if sys.stdout.isatty() else "", end="")
        _print_table([*_HEADINGS, *_LOAD_HEADINGS], rows)
        if not sys.stdout.isatty():
            return


def show_logs(rows: list[Row], flags: Namespace) -> None:
    """Print the end of each log and, unless told not to, what is added."""
    streams = [name for name in ("out", "err") if getattr(flags, name)] or ["out", "err"]
    labels: dict[str, str] = {}
    for row in rows:
        for stream in streams:
            path = row["pm2_env"][f"pm_{stream}_log_path"]
            if os.path.isfile(path) and not path.startswith("/dev/std"):
                labels.setdefault(path, "" if flags.raw else f"{row['name']} {stream} | ")
    if not labels:
        raise Refusal("no app is logging to a file")
    with contextlib.ExitStack() as stack:
        tails = {
            stack.enter_context(contextlib.closing(Tail(path, flags.lines))): label.encode()
            for path, label in labels.items()
        }
        while True:
            for tail, label in tails.items():
                for lines in tail.read():
                    sys.stdout.buffer.write(b"".join(b"%s%s\n" % (label, line) for line in lines))
            sys.stdout.buffer.flush()
            if flags.nostream:
                return
            time.sleep(_FOLLOW_SECONDS)
