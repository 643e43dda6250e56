"""Builds the extension in place for the running interpreter, compiling only what changed.

CC, CFLAGS and LDFLAGS are honoured. Each set of flags has its own directory of objects.
"""

import argparse
import hashlib
import os
import shlex
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from scripts import native
from scripts.lock import exclusive


def python_flags(name):
    return shlex.split(sysconfig.get_config_var(name))


def user_flags(name):
    return shlex.split(os.environ.get(name, ""))


def compile_command():
    return [
        *native.compiler(),
        *python_flags("CFLAGS"),
        *python_flags("CCSHARED"),
        f"-I{sysconfig.get_path('include')}",
        *native.compile_flags(),
        *user_flags("CFLAGS"),
    ]


def link_command(objects):
    shared = python_flags("LDSHARED")[len(python_flags("CC")) :]
    flags = [*native.link_flags(), *user_flags("CFLAGS"), *user_flags("LDFLAGS")]
    return [*native.compiler(), *shared, *map(str, objects), *flags]


def is_current(target, inputs):
    try:
        built = target.stat().st_mtime_ns
        return all(os.stat(path).st_mtime_ns <= built for path in inputs)
    except FileNotFoundError:
        return False


def is_compiled(target):
    rule = target.with_suffix(".d")
    if not rule.exists():
        return False
    _, _, inputs = rule.read_text().replace("\\\n", " ").partition(":")
    return is_current(target, shlex.split(inputs))


def compile_source(command, source, target):
    """Returns whether the source compiled."""
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    rule, partial = target.with_suffix(".d"), target.with_suffix(".partial")
    rule.touch()
    started = rule.stat().st_mtime_ns
    outputs = ["-MMD", "-MF", rule, "-o", partial]
    result = subprocess.run([*command, "-c", source, *outputs], stderr=subprocess.PIPE, text=True)
    print(f"CC {source}\n{result.stderr}", end="", file=sys.stderr)
    if result.returncode != 0:
        return False
    # Dated from the start, so that an edit made while the compiler ran counts as newer.
    os.utime(partial, ns=(started, started))
    partial.replace(target)
    return True


def compile_all(command, sources=None):
    """Returns the object file of each source, by default the extension's, brought up to date."""
    sources = sources or native.files("*.c")
    directory = Path("build", "objects", hashlib.sha256(repr(command).encode()).hexdigest()[:12])
    objects = {source: (directory / source).with_suffix(".o") for source in sources}
    stale = [source for source, target in objects.items() if not is_compiled(target)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        jobs = {s: pool.submit(compile_source, command, s, objects[s]) for s in stale}
    if failed := [source for source, job in jobs.items() if not job.result()]:
        sys.exit(f"Did not compile: {' '.join(failed)}")
    return list(objects.values())


def extension_path(variant=""):
    return Path(native.MODULE.replace(".", "/") + variant + sysconfig.get_config_var("EXT_SUFFIX"))


def link(objects, target, flags=()):
    command = [*link_command(objects), *flags]
    # The command names every object, so it also shows a deleted source or a change of flags.
    record = Path("build", f"{target.name}.command")
    if is_current(target, objects) and record.exists() and record.read_text() == repr(command):
        return
    print(f"LD {target}", file=sys.stderr)
    partial = Path("build", f"{target.name}.partial")
    if subprocess.run([*command, "-o", partial]).returncode != 0:
        sys.exit(f"Did not link: {target}")
    partial.replace(target)  # running programs keep the file that they mapped
    record.write_text(repr(command))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="only compile, and fail on a warning")
    check = parser.parse_args().check
    os.chdir(native.ROOT)
    if check:
        with exclusive("check"):
            compile_all([*compile_command(), "-Werror"])
    else:
        with exclusive("build"):
            link(compile_all(compile_command()), extension_path())


if __name__ == "__main__":
    main()
