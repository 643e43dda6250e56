"""Describes the C extension to setuptools; everything else is in pyproject.toml."""

import os
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

sys.path.insert(0, str(Path(__file__).parent))  # pip leaves the project off the path

from scripts import native, system


class BuildNative(build_ext):
    """Looks for the libraries only when compiling, so that an sdist needs none of them."""

    def build_extension(self, ext):
        if missing := system.find_missing(system.TO_COMPILE):
            sys.exit(system.advice(missing))
        ext.extra_compile_args = native.compile_flags()
        ext.extra_link_args = native.link_flags()
        super().build_extension(ext)


extension = Extension(native.MODULE, sources=native.files("*.c"), depends=native.files("*.h"))

setup(
    # The Makefile's editable install leaves compiling to its own incremental build.
    ext_modules=[] if os.environ.get("PYNODELOOP_SKIP_EXTENSION") else [extension],
    cmdclass={"build_ext": BuildNative},
)
