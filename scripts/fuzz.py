"""Runs the libFuzzer targets of tests/fuzz, under AddressSanitizer and UndefinedBehaviorSanitizer.

Each run starts from the same seeds. An input that fails is saved in build/fuzz, beside its target,
which takes such a file as its argument.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from scripts import build, native
from scripts.lock import exclusive
from tests.fuzz.seeds import SEEDS

DIRECTORY = Path("build", "fuzz")
COMPILE = ["clang", "-std=c11", "-D_GNU_SOURCE", "-Icsrc", "-O2", "-g", "-Wall", "-Wextra"]
SANITIZE = ["-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"]
PARSERS = ["http_*.c", "channel_frame.c", "websocket_frame.c"]
# The seeds that reach a limit are large, and would otherwise take most of the time.
STRATEGY = ["-use_value_profile=1", "-entropic_scale_per_exec_time=1"]
SETTINGS = [b"\0\0", b"\0\2"]  # see tests/fuzz/fuzz.h


def compile_target(name):
    parsers = [str(path) for pattern in PARSERS for path in Path("csrc/proto").glob(pattern)]
    target = DIRECTORY / name
    with exclusive("fuzz"):
        objects = build.compile_all([*COMPILE, *SANITIZE], [f"tests/fuzz/{name}.c", *parsers])
        DIRECTORY.mkdir(exist_ok=True)
        subprocess.run(["clang", *SANITIZE, *objects, "-o", target], check=True)
    return target


def fuzz(name, seconds, seed):
    """Returns whether the target found nothing."""
    with tempfile.TemporaryDirectory() as corpus:
        for number, data in enumerate(start + rest for start in SETTINGS for rest in SEEDS[name]):
            Path(corpus, str(number)).write_bytes(data)
        options = [f"-max_total_time={seconds}", f"-seed={seed}", "-timeout=10"]
        options += [*STRATEGY, f"-artifact_prefix={DIRECTORY}/{name}-"]
        run = subprocess.run([compile_target(name), *options, corpus], stderr=subprocess.PIPE)
    log = run.stderr.decode(errors="replace")
    if run.returncode != 0:
        print(re.sub(r"(?m)^#\d+\t.*\n", "", log), file=sys.stderr)
        return False
    inputs, edges = re.search(r"#(\d+)\tDONE +cov: (\d+)", log).groups()
    print(f"{name}: no finding in {int(inputs):,} inputs, over {edges} edges", flush=True)
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(SEEDS))
    parser.add_argument("--seconds", type=int, default=600, help="for each target (600)")
    parser.add_argument("--seed", type=int, default=0, help="0, the default, picks one at random")
    arguments = parser.parse_args()
    if unknown := set(arguments.targets) - SEEDS.keys():
        parser.error(f"no target {', '.join(unknown)}; there are: {', '.join(SEEDS)}")
    if arguments.seconds < 1:
        parser.error("--seconds must be at least 1")
    os.chdir(native.ROOT)
    names = arguments.targets or SEEDS
    if failed := [name for name in names if not fuzz(name, arguments.seconds, arguments.seed)]:
        sys.exit(f"Findings in: {', '.join(failed)}")


if __name__ == "__main__":
    main()
