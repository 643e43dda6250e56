"""Writes the table and its chart into the performance page, from what --json saved."""

import argparse
import sys
from pathlib import Path
from statistics import median

from matplotlib.figure import Figure
from matplotlib.patches import Patch

from benchmarks import saved, table
from benchmarks.cases import CASES
from benchmarks.model import OURS, BenchmarkError
from benchmarks.report import best_of, ratios

PAGE = Path(__file__).parent.parent / "docs" / "performance.md"
BEGIN, END = "<!-- The results begin. benchmarks/publish.py writes them. -->", "<!-- They end. -->"
PANELS = 3
LIMITS = (1 / 24, 48)
TICKS = {1 / 16: "1/16", 1 / 4: "1/4", 1: "1", 2: "2", 4: "4", 16: "16"}
MET, MISSED, BEHIND = "#2166ac", "#9ec5e3", "#d6402b"


def bars(results):
    """For each case that has a ratio: that, its name, and whether it met its targets."""
    for case, outcome in results:
        samples = outcome.samples
        best = OURS in samples and best_of(case.rivals, samples)
        if best and (each := ratios(samples[best.name], samples[OURS])) and median(each):
            yield median(each), case.name, table.is_met(case, outcome)


def draw_panel(axes, part, height):
    for place, (ratio, _, is_met) in enumerate(part):
        colour, end = (
            BEHIND if ratio < 1 else MET if is_met else MISSED,
            min(max(ratio, LIMITS[0]), LIMITS[1]),
        )
        axes.barh(place, end - 1, 0.7, 1, color=colour)
        side = {"ha": "right", "xytext": (-3, 0)} if ratio >= 1 else {"xytext": (3, 0)}
        label = f"{ratio:.2f}x"
        axes.annotate(label, (1, place), textcoords="offset points", va="center", size=8, **side)
    axes.set(xscale="log", xlim=LIMITS, ylim=(height - 0.4, -0.6))
    axes.set_yticks(range(len(part)), [name for _, name, _ in part], size=8.5)
    axes.set_xticks(list(TICKS), TICKS.values(), size=8.5)
    axes.minorticks_off()
    axes.tick_params(labeltop=True, length=0)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.axvline(2, color="grey", linewidth=0.8, linestyle=":")
    axes.spines[:].set_visible(False)


def chart(results):
    ranked = sorted(bars(results), reverse=True)
    height = max(1, -(-len(ranked) // PANELS))
    figure = Figure(figsize=(10.5, 1.2 + 0.17 * height), dpi=130, layout="constrained")
    for number, axes in enumerate(figure.subplots(1, PANELS)):
        draw_panel(axes, ranked[number * height :][:height], height)
    figure.suptitle("The best peer's cost over ours, on a log scale: to the right we are ahead")
    keys = {"ahead, and on target": MET, "ahead, but short of a target": MISSED, "behind": BEHIND}
    marks = [Patch(color=colour, label=text) for text, colour in keys.items()]
    figure.legend(handles=marks, loc="outside lower center", ncols=len(keys), frameon=False)
    return figure


def publish(paths, page=PAGE, cases=CASES):
    setting, outcomes = saved.load(paths)
    if missing := [case.name for case in cases if case.name not in outcomes]:
        raise BenchmarkError(f"these have not been run: {' '.join(missing)}")
    results = [(case, outcomes[case.name]) for case in cases]
    before, _, rest = page.read_text().partition(BEGIN)
    _, found, after = rest.partition(END)
    if not found:
        raise BenchmarkError(f"{page} lacks its markers")
    rows = [table.line(row) for result in results for row in table.rows(*result)]
    picture = page.with_suffix(".png")
    parts = [
        f"{table.tally(results)} The setting: {setting}",
        f"![Each case's ratio to its best peer]({picture.name})",
        table.LEGEND,
        "\n".join([table.head(), *rows]),
    ]
    chart(results).savefig(picture)
    page.write_text(before + "\n\n".join([BEGIN, *parts, END]) + after)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.publish", description=__doc__)
    parser.add_argument(
        "files", nargs="+", type=Path, help="a later one's cases replace the others"
    )
    try:
        publish(parser.parse_args().files)
    except (BenchmarkError, OSError) as error:
        sys.exit(str(error))
