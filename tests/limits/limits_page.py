"""The first table of docs/limits.md. A row is named "where: what", without links or backticks."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent.parent
UNITS = {"s": 1000, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}


def read_default(cell):
    """A number of milliseconds or bytes, or a tuple of them. None is no limit."""
    if cell == "none":
        return None
    amounts = re.findall(r"(\d+(?:,\d{3})*)(?: (\w+))?", cell)
    numbers = tuple(int(digits.replace(",", "")) * UNITS.get(unit, 1) for digits, unit in amounts)
    return numbers[0] if len(numbers) == 1 else numbers


def read_rows(text):
    """Gives each row's name, its default, and whether it has a setting."""
    where = None
    for line in [line for line in text.splitlines() if line.startswith("| ")][1:]:
        plain = re.sub(r"\[(.*?)]\(.*?\)", r"\1", line).replace("`", "")
        place, what, default, setting, _ = (cell.strip() for cell in plain.split("|")[1:-1])
        where = place or where
        yield f"{where}: {what}", read_default(default), bool(setting)


ROWS = list(read_rows((ROOT / "docs/limits.md").read_text().partition("\n## ")[0]))
DEFAULTS = {name: default for name, default, _ in ROWS}
