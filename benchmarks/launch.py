"""How the programs under programs/ are started."""

import functools
import importlib.metadata
import importlib.util
import os
import platform
import re
import select
import shlex
import shutil
import ssl
import subprocess
import sys
import sysconfig
from pathlib import Path

from benchmarks.model import BenchmarkError, NotInstalled, Peer, Program
from scripts import native
from scripts.lock import exclusive

PROGRAMS = Path(__file__).parent / "programs"
SCRIPTS = Path(sysconfig.get_path("scripts"))
COMMAND = str(SCRIPTS / "pynodeloop")
NODE = os.environ.get("NODE") or "node"
BUN = os.environ.get("BUN") or "bun"
LOOPS = ("uvloop", "rsloop", "zuvloop")
PATIENCE = 120  # seconds before a program counts as hung

# An installed package has its bytecode; compiling at every start would cost time and memory.
# And the programs check their work by `assert`.
UNWANTED = ("PYTHONDONTWRITEBYTECODE", "PYTHONOPTIMIZE")
ENVIRONMENT = {k: v for k, v in os.environ.items() if k not in UNWANTED}
# Bun is to send no crash report, and to keep no cache in the home directory.
ENVIRONMENT |= {"DO_NOT_TRACK": "1", "BUN_RUNTIME_TRANSPILER_CACHE_PATH": "0"}


def ours(script, *args):
    return Program("python", lambda: [COMMAND, str(PROGRAMS / "python" / script), *args])


def python(script, *args, needs=None):
    """`needs` names a package that not every Python can have."""

    def command():
        if needs and not importlib.util.find_spec(needs):
            raise NotInstalled(needs)
        return [sys.executable, str(PROGRAMS / "python" / script), *args]

    return Program("python", command)


def node(script, *args):
    return Program("node", lambda: [NODE, str(PROGRAMS / "node" / script), *args])


def bun(script, *args):
    def command():
        if not shutil.which(BUN):
            raise NotInstalled("Bun")
        return [BUN, "--no-install", str(PROGRAMS / "bun" / script), *args]

    return Program("bun", command)


def libuv(source, *args):
    return Program("c", lambda: [compile_c(PROGRAMS / "libuv" / source), *args])


def loop_peers(script, *args, target=None):
    """The script's first argument is the module of a loop. `target` is against uvloop."""
    return [
        Peer(loop, python(script, loop, *args, needs=loop), target if loop == "uvloop" else None)
        for loop in LOOPS
    ]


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


def next_line(process):
    """It is empty once the process has ended."""
    if not select.select([process.stdout], [], [], PATIENCE)[0]:
        raise BenchmarkError(f"{shlex.join(process.args)} did not answer")
    return process.stdout.readline()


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
    versions = {
        "CPython": platform.python_version(),
        "libuv": native.pkg_config("--modversion", [native.LIBUV])[0],
        "OpenSSL": ssl.OPENSSL_VERSION.split()[1],  # the process has one, which we share
        "Node": output_of([NODE, "--version"]).strip("v\n"),
    }
    if shutil.which(BUN):
        versions["Bun"] = output_of([BUN, "--version"]).strip()
    packages = [*LOOPS, "uvicorn", "granian", "aiohttp", "websockets", "picows"]
    for package in filter(importlib.util.find_spec, packages):
        versions[package] = importlib.metadata.version(package)
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
        f"Linux {platform.release().partition('-')[0]}; "
        f"{', '.join(map(' '.join, versions.items()))}."
    )
