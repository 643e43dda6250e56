"""The system packages that the project needs: how to notice one missing, and how to install it.

`python -m scripts.system GROUP` installs what the group lacks.
"""

import argparse
import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from scripts import native

INSTALL = {
    "apt-get": "apt-get install -y",
    "dnf": "dnf install -y",
    "apk": "apk add",
    "pacman": "pacman -S --needed --noconfirm",
    "zypper": "zypper install -y",
    "brew": "brew install",
}

# One column for each manager of INSTALL; "-" where it has no such package.
PACKAGES = """
compiler    build-essential    gcc                  build-base     gcc      gcc                  gcc
pkg-config  pkg-config         pkgconf-pkg-config   pkgconf        pkgconf  pkg-config           pkgconf
Python.h    python3.{0}-dev    python3.{0}-devel    python3-dev    python   python3{0}-devel     python@3.{0}
venv        python3.{0}-venv   python3.{0}          python3        python   python3{0}-base      python@3.{0}
libuv       libuv1-dev         libuv-devel          libuv-dev      libuv    libuv-devel          libuv
OpenSSL     libssl-dev         openssl-devel        openssl-dev    openssl  libopenssl-3-devel   openssl@3
zlib        zlib1g-dev         zlib-devel           zlib-dev       zlib     zlib-devel           zlib
openssl     openssl            openssl              openssl        openssl  openssl              openssl@3
curl        curl               curl                 curl           curl     curl                 curl
wrk         wrk                -                    wrk            -        wrk                  wrk
ab          apache2-utils      httpd-tools          apache2-utils  apache   apache2-utils        httpd
node        nodejs             nodejs               nodejs         nodejs   nodejs-default       node
nginx       nginx              nginx                nginx          nginx    nginx                nginx
postgres    postgresql         postgresql-server    postgresql     postgresql  postgresql-server  postgresql@17
redis-server  redis-server     redis                redis          valkey   redis                redis
libFuzzer   clang,libclang-rt-dev  clang,compiler-rt  clang,compiler-rt  clang,compiler-rt  clang  llvm
clang-tidy  clang-tidy         clang-tools-extra    clang-extra-tools  clang  clang-tools        llvm
git         git                git                  git            git      git                  git
npm         npm                npm                  npm            npm      npm-default          node
"""  # noqa: E501

HEADERS = {
    "libuv": (native.LIBUV, "uv.h"),
    "OpenSSL": (native.OPENSSL, "openssl/ssl.h"),
    "zlib": (native.ZLIB, "zlib.h"),
}

TO_COMPILE = ("compiler", "pkg-config", "Python.h", *HEADERS)
GROUPS = {
    "build": (*TO_COMPILE, "venv"),
    "test": ("curl", "openssl", "wrk", "ab", "nginx", "node", "npm"),
    "fuzz": ("libFuzzer",),
    "tidy": ("clang-tidy",),
    "wheel": ("git",),
    "compat": ("postgres", "redis-server"),
    "bench": ("wrk", "npm"),
}


def has_library(requirement, header):
    if not is_present("pkg-config"):
        return False
    if subprocess.run(["pkg-config", "--exists", requirement]).returncode != 0:
        return False
    if not is_present("compiler"):
        return True
    preprocess = [*native.compiler(), *native.pkg_config("--cflags", [requirement]), "-E", "-"]
    source = f"#include <{header}>\n".encode()
    return subprocess.run(preprocess, input=source, capture_output=True).returncode == 0


def find_postgres():
    """The directory of PostgreSQL's server programs, which Debian keeps off the PATH."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    return found and Path(found).resolve().parent


def has_libfuzzer():
    link = ["clang", "-fsanitize=fuzzer", "-xc", "-", "-o", os.devnull]
    source = b"int LLVMFuzzerTestOneInput(void) { return 0; }"
    return (
        is_present("clang")
        and subprocess.run(link, input=source, capture_output=True).returncode == 0
    )


def is_present(need):
    if need == "libFuzzer":
        return has_libfuzzer()
    if need == "postgres":
        return bool(find_postgres())
    if need in HEADERS:
        return has_library(*HEADERS[need])
    if need == "Python.h":
        return Path(sysconfig.get_path("include"), need).exists()
    if need == "venv":
        return importlib.util.find_spec("ensurepip") is not None
    if need == "nginx":  # a user's PATH may lack the directory of daemons
        return bool(shutil.which(need) or shutil.which(need, path="/usr/sbin"))
    if need == "node" and os.environ.get("NODE"):
        return True
    return shutil.which(native.compiler()[0] if need == "compiler" else need) is not None


def find_missing(needs):
    return [need for need in needs if not is_present(need)]


def find_manager():
    return next(filter(shutil.which, INSTALL), None)


def packages_for(needs, manager):
    column = list(INSTALL).index(manager) + 1
    rows = map(str.split, PACKAGES.format(sys.version_info.minor).strip().splitlines())
    cells = [row[column] for row in rows if row[0] in needs and row[column] != "-"]
    return [package for cell in cells for package in cell.split(",")]


def privileged(command):
    """Adds sudo where it is needed. Homebrew refuses to run as root."""
    return command if os.geteuid() == 0 or command[0] == "brew" else ["sudo", *command]


def install_command(packages, manager):
    return privileged([*INSTALL[manager].split(), *packages])


def describe(needs):
    return ", ".join("{1} ({0})".format(*HEADERS[n]) if n in HEADERS else n for n in needs)


def advice(missing):
    """The message for somebody whose build cannot start."""
    problem = f"pynodeloop cannot be built without: {describe(missing)}."
    manager = find_manager()
    if manager is None:
        return f"{problem}\nInstall them with this system's package manager."
    command = install_command(packages_for(missing, manager), manager)
    return f"{problem}\nTo install what is missing, run:\n\n    {shlex.join(command)}\n"


def install(needs):
    missing = find_missing(needs)
    manager = find_manager()
    if missing and manager and (packages := packages_for(missing, manager)):
        command = install_command(packages, manager)
        print(shlex.join(command), flush=True)
        if manager == "apt-get":  # a fresh image has no package lists
            subprocess.run(privileged(["apt-get", "update"]))
        subprocess.run(command)
        missing = find_missing(missing)
    if missing:
        sys.exit(f"The system's packages did not provide: {describe(missing)}. Install by hand.")


def main():
    parser = argparse.ArgumentParser(description="Install the system packages that are missing.")
    parser.add_argument("group", choices=GROUPS)
    install(GROUPS[parser.parse_args().group])


if __name__ == "__main__":
    main()
