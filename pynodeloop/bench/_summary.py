"""A result in words. The labels that ab has are ab's, for the scripts that look for them."""

import math

from ._measurements import PERCENTILES, Measurements

PERCENTILES_TITLE = "Percentage of the requests served within a certain time (ms)"


def format_time(milliseconds: float) -> str:
    """Return about three significant digits, and never an exponent."""
    return f"{milliseconds:.{3 if milliseconds < 1 else 2 if milliseconds < 10 else 1}f}"


def list_figures(result: Measurements) -> list[tuple[str, str]]:
    """Return pairs of a label and its value."""
    plan = result.plan
    rows = [("Request", f"{plan.method} {plan.url}")]
    if plan.rate is None:
        rows.append(("Concurrency Level", str(plan.concurrency)))
    else:
        rows.append(("Rate", f"{plan.rate:g} a second, up to {plan.concurrency} at a time"))
    ending = " (interrupted)" if result.interrupted else ""
    refusals = {status: count for status, count in result.statuses.items() if status // 100 != 2}
    rows += [
        ("Time taken for tests", f"{result.elapsed / 1000:.3f} seconds{ending}"),
        ("Complete requests", str(result.requests)),
        ("Failed requests", _with_causes(result.failed, list(result.errors.items()))),
    ]
    if refusals:
        rows.append(("Non-2xx responses", _with_causes(result.non_2xx, list(refusals.items()))))
    if result.unfinished:
        longest = format_time(result.longest_unfinished)
        rows.append(("Unfinished requests", f"{result.unfinished} (the oldest after {longest} ms)"))
    rows += [
        ("Connections", f"{result.connections} ({'with' if plan.keep_alive else 'no'} keep-alive)"),
        ("Total transferred", f"{result.bytes_read} bytes"),
        ("Requests per second", f"{result.requests_per_second:.2f} [#/sec] (mean)"),
    ]
    if not math.isnan(result.mean):
        spread = f"deviation {format_time(result.stdev)}, least {format_time(result.min)}"
        rows.append(("Time per request", f"{format_time(result.mean)} [ms] (mean; {spread})"))
    rate = result.bytes_read / 1024 / result.elapsed * 1000
    return [*rows, ("Transfer rate", f"{rate:.2f} [Kbytes/sec] received")]


def list_percentiles(result: Measurements) -> list[tuple[str, str]]:
    """Return pairs of a percentage and its latency; none if nothing has a latency."""
    if math.isnan(result.mean):
        return []
    return [(f"{percent}%", format_time(result.percentile(percent))) for percent in PERCENTILES]


def to_text(result: Measurements) -> str:
    """Return the report for a terminal."""
    lines = [f"{label + ':':<24}{value}" for label, value in list_figures(result)]
    if percentiles := list_percentiles(result):
        lines += ["", PERCENTILES_TITLE, *(f"{share:>6}{time:>10}" for share, time in percentiles)]
    return "\n".join(lines)


def _with_causes(count: int, causes: list[tuple[object, int]]) -> str:
    listed = ", ".join(f"{cause}: {times}" for cause, times in causes)
    return f"{count} ({listed})" if listed else str(count)
