"""A build with -DPNL_PORTABLE, which `make matrix` makes, really does without Linux's own calls."""

import re
import subprocess

from pynodeloop import _native

LINUX_CALLS = re.compile(
    r"epoll_\w+|eventfd\w*|timerfd_\w+|accept4|pipe2|memfd_create|splice|sendfile\d*|statx|syscall"
    r"|p(read|write)v(64)?v?2|copy_file_range|fstatfs\d*|prctl|inotify_\w+"
)


def test_only_the_linux_build_makes_the_calls_of_linux():
    symbols = subprocess.check_output(["nm", "-D", "-u", _native.__file__], text=True)
    names = re.findall(r" U (\w+)", symbols)
    assert "uv_run" in names
    linux_calls = list(filter(LINUX_CALLS.fullmatch, names))
    assert bool(linux_calls) == _native.ON_LINUX, linux_calls
