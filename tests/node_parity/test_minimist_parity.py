"""util.minimist against npm's minimist, on generated argument lists and options."""

import json
import random
import subprocess
from pathlib import Path

from pynodeloop.util import minimist

PEER = """
const minimist = require("minimist");
const results = JSON.parse(require("fs").readFileSync(0)).map(([argv, options]) => {
  const asked = [];
  const verdict = options.unknown;
  if (verdict) options.unknown = (word) => (asked.push(word), word.length % verdict !== 0);
  try {
    return [minimist(argv, { ...options, stopEarly: options.stop_early }), asked];
  } catch {
    return "error";
  }
});
console.log(JSON.stringify(results));
"""

LETTERS = list("abcxN")
NAMES = [*LETTERS, "in", "file", "dry-run", "no", "é", "1", "db.host", "db.port", "db.pool.size"]
VALUES = [
    *["x", "a b", "", "true", "false", "True", "null", "a=b", "./path", "é", "line\nbreak", "-"],
    *["0", "7", "-3", "+4", "007", "1.5", ".5", "5.", "-0.25", "1e3", "1E3", "2e-2", "1e", "1e21"],
    *["0x1F", "0XaB", "-0x1", "0b1", "1_000", " 1", "1\n", "٣", "Infinity", "nan", "v2", "---"],
]


def make_word(rng):
    name, value = rng.choice(NAMES), rng.choice(VALUES)
    cluster = "".join(rng.choices(LETTERS, k=rng.randint(1, 3)))
    noise = "".join(rng.choices("ab1-=/e", k=rng.randint(1, 5)))
    forms = [f"--{name}", f"--{name}={value}", f"--no-{name}", f"-{cluster}", value] * 4
    rare = [f"-{cluster}{value}", f"-{cluster}={value}", f"--no-{name}={value}", "--"]
    return rng.choice([*forms, *rare, f"-{noise}", f"--{noise}"])


def make_options(rng):
    def names(but=None):
        choices = [name for name in NAMES if name != but]
        return rng.choice([rng.choice(choices), rng.sample(choices, rng.randint(0, 3))])

    def keys():
        return rng.sample([name for name in NAMES if name != "1"], 3)  # JavaScript puts "1" first

    options = {
        "boolean": rng.choice([True, False, names(), names(), names()]),
        "string": rng.choice([names(), names(), ["_"]]),
        "alias": {key: names(but=key) for key in keys()},
        "default": {key: rng.choice([True, False, None, 5, "5", "text"]) for key in keys()},
        "stop_early": rng.random() < 0.5,
        "--": True,
        "unknown": rng.choice([1, 2, 1000]),
    }
    return {name: value for name, value in options.items() if rng.random() < 0.4}


def run_ours(argv, options):
    asked = []

    def unknown(word):
        asked.append(word)
        return len(word) % options["unknown"] != 0

    try:
        result = minimist(argv, **options | {"unknown": unknown if "unknown" in options else None})
    except ValueError:
        return "error"
    return [result, asked]


def spell(result):
    """Unlike ==, this tells True from 1, and 1.0 from 1."""
    return json.dumps(result, sort_keys=True)


def test_generated_command_lines_give_minimists_results(node_program):
    rng = random.Random(0)
    cases = [
        ([make_word(rng) for _ in range(rng.randint(0, 7))], make_options(rng))
        for _ in range(20_000)
    ]
    output = subprocess.check_output(
        [node_program, "-e", PEER], input=json.dumps(cases).encode(), cwd=Path(__file__).parent
    )
    expected = json.loads(output)
    assert expected.count("error") < len(cases) / 20
    for case, theirs in zip(cases, expected, strict=True):
        assert spell(run_ours(*case)) == spell(theirs), case
