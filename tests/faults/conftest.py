import os
import subprocess
from pathlib import Path

import pytest
from sanitizers import SANITIZED


@pytest.fixture(autouse=True)
def in_own_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def preloading(tmp_path_factory):
    """Gives the environment of a child that has one of this directory's C files preloaded."""
    if SANITIZED:
        pytest.skip("a sanitizer's launcher decides what is preloaded")
    directory = tmp_path_factory.mktemp("shims")

    def environment(name):
        library = directory / f"{name}.so"
        if not library.exists():
            source = Path(__file__).with_name(f"{name}.c")
            subprocess.run(["cc", "-O1", "-shared", "-fPIC", source, "-o", library], check=True)
        return os.environ | {"LD_PRELOAD": str(library)}

    return environment
