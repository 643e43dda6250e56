"""What the extension is made of, and its flags: shared by setup.py and `make build`."""

import os
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MODULE = "pynodeloop._native"

LIBUV = "libuv >= 1.44"
OPENSSL = "openssl >= 3.0"
ZLIB = "zlib"
LIBRARIES = (LIBUV, OPENSSL, ZLIB)


def files(pattern):
    """The matching files under csrc/, relative to the project as setuptools requires."""
    return sorted(str(path.relative_to(ROOT)) for path in (ROOT / "csrc").rglob(pattern))


def compiler():
    return shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC"))


def pkg_config(option, libraries):
    return shlex.split(subprocess.check_output(["pkg-config", option, *libraries], text=True))


def compile_flags(libraries=LIBRARIES):
    flags = ["-std=c11", "-D_GNU_SOURCE", "-O3", "-fvisibility=hidden", "-Wall", "-Wextra"]
    if sys.platform == "linux":
        flags.append("-fno-plt")  # saves a jump on each call into CPython and libuv
    return [*flags, "-Icsrc", *pkg_config("--cflags", libraries)]


def link_flags(libraries=LIBRARIES):
    flags = pkg_config("--libs", libraries)
    # pkg-config leaves the system's directories out, so the loader needs to be told of each -L.
    rpaths = [f"-Wl,-rpath,{flag[2:]}" for flag in flags if flag.startswith("-L")]
    return [*flags, *rpaths, "-lm"]
