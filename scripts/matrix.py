"""Runs the tests on each supported Python, with the oldest libuv and the newest.

Each row is a conda-forge environment under .tools, whose OpenSSL is used too.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

from scripts import native

OLDEST_LIBUV, NEWEST_LIBUV = "libuv=1.44", "libuv"
# Each has its packages, and its CFLAGS.
ROWS = {
    "3.11": (["python=3.11", OLDEST_LIBUV], ""),
    "3.12": (["python=3.12", NEWEST_LIBUV], ""),
    "3.13": (["python=3.13", OLDEST_LIBUV], ""),
    "3.14": (["python=3.14", "python-gil", NEWEST_LIBUV], ""),
    "3.14t": (["python=3.14", "python-freethreading", NEWEST_LIBUV], ""),
    "portable": (["python=3.13", NEWEST_LIBUV], "-DPNL_PORTABLE"),
}


def passes(name):
    packages, flags = ROWS[name]
    prefix = Path(".tools", f"matrix-{name}").absolute()
    if not (prefix / "bin" / "python").exists():
        create = ["micromamba", "create", "--yes", "--quiet", "--channel", "conda-forge"]
        subprocess.run([*create, "--prefix", prefix, *packages, "zlib"], check=True)
    os.environ.update(PKG_CONFIG_PATH=f"{prefix}/lib/pkgconfig", CFLAGS=flags)
    libuv, openssl = native.pkg_config("--modversion", ["libuv", "openssl"])
    print(f"\n{name}: libuv {libuv}, OpenSSL {openssl}", flush=True)
    interpreter = [f"PYTHON={prefix}/bin/python", f"VENV=.venv-matrix-{name}"]
    return subprocess.run(["make", "test", *interpreter]).returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    names = parser.parse_args().rows or ROWS
    if unknown := set(names) - ROWS.keys():
        parser.error(f"no row {', '.join(unknown)}; there are: {', '.join(ROWS)}")
    if not shutil.which("micromamba"):
        sys.exit("The matrix's Pythons come through micromamba. Install that first.")
    os.chdir(native.ROOT)
    results = {name: passes(name) for name in names}
    for name, passed in results.items():
        print(f"{name}: {'passed' if passed else 'FAILED'}")
    sys.exit(not all(results.values()))


if __name__ == "__main__":
    main()
