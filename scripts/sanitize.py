"""Runs pytest on an extension built with sanitizers, and fails if any process had a finding.

The ordinary build stays. A launcher beside the environment's Python loads the sanitizer's runtime
and the other build, and stands in for `sys.executable`, so that the tests' children do the same.
"""

import argparse
import os
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from scripts import build, native
from scripts.lock import exclusive

FLAGS = {
    "address": ["-fsanitize=address,undefined", "-static-libubsan"],
    "thread": ["-fsanitize=thread"],
}
# UndefinedBehaviorSanitizer heeds log_path only with symbols of its own, apart from the other's.
LINK_FLAGS = ["-Wl,--exclude-libs,ALL"]
# The C++ runtime has to be there from the start, or matplotlib's exceptions cannot be intercepted.
RUNTIMES = {"address": ["libasan.so", "libstdc++.so.6"], "thread": ["libtsan.so"]}
OPTIONS = {
    # CPython frees little at exit. Some tests ask for impossible sizes.
    "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1",
    "UBSAN_OPTIONS": "print_stacktrace=1",
    "TSAN_OPTIONS": "allocator_may_return_null=1:die_after_fork=0:report_thread_leaks=0"
    ":ignore_noninstrumented_modules=1:atexit_sleep_ms=0",
}


def build_extension(kind):
    flags = [*FLAGS[kind], "-O1", "-g1", "-fno-omit-frame-pointer", "-UNDEBUG"]
    target = build.extension_path(f".{kind}")
    with exclusive(f"sanitize-{kind}"):
        objects = build.compile_all([*build.compile_command(), *flags])
        build.link(objects, target, [*flags, *LINK_FLAGS])
    return target.absolute()


def find_runtime(name):
    command = [*native.compiler(), f"-print-file-name={name}"]
    path = subprocess.check_output(command, text=True).strip()
    if not os.path.isabs(path):
        sys.exit(f"The compiler has no {name}. The sanitizers need GCC and its libraries.")
    return path


def write_launcher(path, kind, extension, reports):
    variables = {
        **{name: f"{options}:log_path={reports}/{kind}" for name, options in OPTIONS.items()},
        # Or an object's memory would be Python's to reuse unseen. Without a GIL there is no choice.
        "PYTHONMALLOC": "mimalloc" if sysconfig.get_config_var("Py_GIL_DISABLED") else "malloc",
        "PYNODELOOP_SANITIZED_BUILD": extension,
        "PYNODELOOP_SANITIZED_PYTHON": path,
    }
    lines = [f"export {name}={shlex.quote(str(value))}" for name, value in variables.items()]
    # After the runtimes comes what a test preloads, such as its own resolver.
    runtimes = shlex.quote(":".join(map(find_runtime, RUNTIMES[kind])))
    lines.append(f'export LD_PRELOAD={runtimes}"${{LD_PRELOAD:+:$LD_PRELOAD}}"')
    site = shlex.quote(str(native.ROOT / "scripts" / "sanitized"))
    lines.append(f'export PYTHONPATH={site}"${{PYTHONPATH:+:$PYTHONPATH}}"')
    path.write_text("\n".join(["#!/bin/sh", *lines, f'exec {shlex.quote(sys.executable)} "$@"\n']))
    path.chmod(0o755)


def read_findings(reports):
    texts = (path.read_text(errors="replace") for path in sorted(reports.iterdir()))
    return [text for text in texts if "SUMMARY: " in text or "runtime error: " in text]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=FLAGS)
    parser.add_argument("tests", nargs=argparse.REMAINDER, help="pytest's arguments")
    arguments = parser.parse_args()
    os.chdir(native.ROOT)
    extension = build_extension(arguments.kind)
    launcher = Path(sysconfig.get_path("scripts"), f"python-{arguments.kind}-{os.getpid()}")
    with tempfile.TemporaryDirectory() as reports:
        try:
            write_launcher(launcher, arguments.kind, extension, reports)
            tests = subprocess.run([launcher, "-m", "pytest", "--timeout=300", *arguments.tests])
        finally:
            launcher.unlink(missing_ok=True)
        findings = read_findings(Path(reports))
    if findings:
        sys.exit("\n".join([*findings, f"Processes with a sanitizer's finding: {len(findings)}"]))
    sys.exit(tests.returncode)


if __name__ == "__main__":
    main()
