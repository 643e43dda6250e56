"""How the programs under programs/ are started."""

import functools
import os
import platform
import re
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path

from benchmarks.model import BenchmarkError
from scripts import native
from scripts.lock import exclusive

PROGRAMS = Path(__file__).parent / "programs"
NODE = os.environ.get("NODE") or "node"
PATIENCE = 120  # seconds before a program counts as hung

# An installed package has its bytecode; compiling at every start would cost time and memory.
ENVIRONMENT = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}


def ours(script, *args):
    command = Path(sysconfig.get_path("scripts"), "pynodeloop")
    return lambda: [str(command), str(PROGRAMS / "python" / script), *args]


def python(script, *args):
    return lambda: [sys.executable, str(PROGRAMS / "python" / script), *args]


def node(script, *args):
    return lambda: [NODE, str(PROGRAMS / "node" / script), *args]


def libuv(source, *args):
    return lambda: [compile_c(PROGRAMS / "libuv" / source), *args]


@functools.cache
def compile_c(source):
    """Compiles against the extension's libuv, with the extension's flags."""
    target = native.ROOT / "build" / f"benchmark-{source.stem}"
    flags = [*native.compile_flags([native.LIBUV]), *native.link_flags([native.LIBUV])]
    with exclusive("benchmark"):
        output_of([*native.compiler(), str(source), "-o", str(target), *flags])
    return str(target)


def start(command, cpu=None, **options):
    pin = None if cpu is None else lambda: os.sched_setaffinity(0, {cpu})
    try:
        return subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, env=ENVIRONMENT, preexec_fn=pin, **options
        )
    except OSError as error:
        raise BenchmarkError(f"cannot start {command[0]}: {error.strerror}") from None


def output_of(command, **options):
    with start(command, **options) as process:
        try:
            output, _ = process.communicate(timeout=PATIENCE)
        except subprocess.TimeoutExpired:
            raise BenchmarkError(f"{shlex.join(command)} did not end") from None
        finally:
            process.kill()
    if process.returncode != 0:
        raise BenchmarkError(f"{shlex.join(command)} ended with status {process.returncode}")
    return output


def describe_setting():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"Python {platform.python_version()}, Node {output_of([NODE, '--version']).strip()}, "
        f"libuv {native.pkg_config('--modversion', [native.LIBUV])[0]}, "
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}."
    )
