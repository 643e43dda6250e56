"""Runs clang-tidy's analyser on the extension, with the checks of .clang-tidy."""

import argparse
import os
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor

from scripts import native


def has_finding(source):
    flags = [f"-isystem{sysconfig.get_path('include')}", *native.compile_flags()]
    command = ["clang-tidy", "--quiet", source, "--", *flags]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout, result.stderr, sep="", flush=True)
    return result.returncode != 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="*", metavar="FILE", help="by default, all of csrc/")
    sources = parser.parse_args().sources or native.files("*.c")
    os.chdir(native.ROOT)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        count = sum(pool.map(has_finding, sources))
    print(f"Files with a finding: {count} of {len(sources)}")
    sys.exit(count > 0)


if __name__ == "__main__":
    main()
