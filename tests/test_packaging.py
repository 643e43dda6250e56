"""Installing from source, the advice when a header is missing, and the incremental build."""

import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from sanitizers import SANITIZED

from scripts import native, system

ROOT = native.ROOT
PLUGIN = "pytest_pynodeloop.py"
SOURCES = {
    "csrc/base/answer.h": "#define ANSWER 42\nint pnl_answer(void);\n",
    "csrc/base/answer.c": '#include "base/answer.h"\nint pnl_answer(void) { return ANSWER; }\n',
    "csrc/module.c": """
        #include <Python.h>
        int pnl_answer(void);
        static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_native"};
        PyMODINIT_FUNC PyInit__native(void)
        {
            PyObject *module = PyModule_Create(&definition);
            if (module && PyModule_AddIntConstant(module, "answer", pnl_answer()) < 0)
                Py_CLEAR(module);
            return module;
        }
    """,
    "pynodeloop/__init__.py": "",
}


def copy_project(directory, *names):
    ignore = shutil.ignore_patterns("*.so", "__pycache__")
    for name in ("scripts", "licenses", *names):
        shutil.copytree(ROOT / name, directory / name, ignore=ignore)
    for name in ("pyproject.toml", "setup.py", "MANIFEST.in", "LICENSE", "README.md", PLUGIN):
        shutil.copy(ROOT / name, directory)


@pytest.fixture
def project(tmp_path):
    """The real build files around a small extension, which compiles in a moment."""
    if SANITIZED:
        pytest.skip("the launcher would load the real extension in its place")
    copy_project(tmp_path)
    for name, text in SOURCES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    return tmp_path


def python(directory, *args, **environment):
    command = [sys.executable, *args]
    environment = {**os.environ, **environment}
    return subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)


def package(directory, kind, **environment):
    """Calls the hook that pip calls."""
    program = f"from setuptools import build_meta; build_meta.build_{kind}('dist')"
    return python(directory, "-c", program, **environment)


def build(directory):
    """Returns the steps that `make build` took."""
    result = python(directory, "-m", "scripts.build")
    assert result.returncode == 0, result.stderr
    return sorted(
        line if line.startswith("CC") else line[:2] for line in result.stderr.splitlines()
    )


def answer(directory):
    return int(python(directory, "-c", "import pynodeloop._native as n; print(n.answer)").stdout)


@pytest.mark.timeout(900)
def test_the_sdist_builds_a_typed_wheel_that_runs(tmp_path):
    copy_project(tmp_path, "csrc", "pynodeloop")
    assert package(tmp_path, "sdist").returncode == 0
    with tarfile.open(next(tmp_path.glob("dist/*.tar.gz"))) as sdist:
        sdist.extractall(tmp_path / "sdist", filter="data")
    source = next(tmp_path.glob("sdist/*"))

    result = package(source, "wheel", CFLAGS="-O0 -g0")
    assert result.returncode == 0, result.stderr
    site = tmp_path / "site"
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        wheel.extractall(site)

    stubs = {path.relative_to(ROOT) for path in ROOT.glob("pynodeloop/**/*.pyi")}
    assert stubs
    assert stubs == {path.relative_to(site) for path in site.rglob("*.pyi")}
    assert (site / "pynodeloop/py.typed").exists()
    assert (site / "pynodeloop/lab/twins.js").exists()
    installed = {path.name for path in site.iterdir() if path.suffix != ".dist-info"}
    assert installed == {"pynodeloop", PLUGIN}
    assert "pynodeloop = pynodeloop.cli:main" in next(site.glob("*/entry_points.txt")).read_text()
    program = "import pynodeloop as n; n.set_immediate(print, n._native.__file__); n.run()"
    assert Path(python(site, "-S", "-c", program).stdout.strip()).is_relative_to(site)


def test_a_missing_library_names_the_command_that_installs_it(project):
    libraries = project / "pkgconfig"
    libraries.mkdir()
    for name in ("openssl", "libssl", "libcrypto", "zlib"):
        found = subprocess.check_output(["pkg-config", "--variable=pcfiledir", name], text=True)
        shutil.copy(Path(found.strip(), f"{name}.pc"), libraries)
    result = package(project, "wheel", PKG_CONFIG_LIBDIR=str(libraries), PKG_CONFIG_PATH="")
    manager = system.find_manager()
    (libuv,) = system.packages_for(["libuv"], manager)
    assert result.returncode == 1
    assert "without: uv.h (libuv >= 1.44)." in result.stderr
    assert f"{system.INSTALL[manager]} {libuv}\n" in result.stderr
    assert "Traceback" not in result.stderr


def test_a_library_without_its_header_counts_as_missing():
    assert system.has_library(native.LIBUV, "uv.h")
    assert not system.has_library(native.LIBUV, "uv/no_such_header.h")


@pytest.mark.parametrize(
    ("manager", "uid", "command"),
    [
        ("apt-get", 0, "apt-get install -y libuv1-dev zlib1g-dev"),
        ("apt-get", 1000, "sudo apt-get install -y libuv1-dev zlib1g-dev"),
        ("dnf", 1000, "sudo dnf install -y libuv-devel zlib-devel"),
        ("apk", 0, "apk add libuv-dev zlib-dev"),
        ("pacman", 0, "pacman -S --needed --noconfirm libuv zlib"),
        ("zypper", 0, "zypper install -y libuv-devel zlib-devel"),
        ("brew", 1000, "brew install libuv zlib"),
    ],
)
def test_advice_fits_the_platform(manager, uid, command, tmp_path, monkeypatch):
    (tmp_path / manager).touch(mode=0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(os, "geteuid", lambda: uid)
    assert system.advice(["libuv", "zlib"]).endswith(f"\n    {command}\n")


def test_set_up_installs_only_what_is_missing(tmp_path, monkeypatch):
    (tmp_path / "curl").touch(mode=0o755)
    manager = tmp_path / "apk"
    manager.write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/log; /bin/cp "$0" {tmp_path}/ab\n')
    manager.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    system.install(["curl", "ab"])
    system.install(["curl", "ab"])
    assert (tmp_path / "log").read_text() == "add apache2-utils\n"

    (tmp_path / "curl").unlink()
    with pytest.raises(SystemExit, match="did not provide: curl"):
        system.install(["curl", "ab"])


def test_a_library_outside_the_system_gets_an_rpath(tmp_path, monkeypatch):
    (tmp_path / "libuv.pc").write_text(
        "Name: libuv\nDescription: elsewhere\nVersion: 1.50.0\nLibs: -L/opt/uv/lib -luv\n"
    )
    monkeypatch.setenv("PKG_CONFIG_PATH", str(tmp_path))
    assert "-Wl,-rpath,/opt/uv/lib" in native.link_flags()


def test_build_compiles_only_what_changed(project):
    assert build(project) == ["CC csrc/base/answer.c", "CC csrc/module.c", "LD"]
    assert build(project) == []
    assert answer(project) == 42

    header = project / "csrc/base/answer.h"
    header.write_text(header.read_text().replace("42", "43"))
    assert build(project) == ["CC csrc/base/answer.c", "LD"]
    assert answer(project) == 43

    (project / "csrc/base/answer.c").unlink()
    assert build(project) == ["LD"]


def test_simultaneous_builds_do_the_work_once(project):
    command = [sys.executable, "-m", "scripts.build"]
    builds = [subprocess.Popen(command, cwd=project, stderr=subprocess.PIPE) for _ in range(3)]
    output = b"".join(process.communicate()[1] for process in builds)
    assert [process.returncode for process in builds] == [0, 0, 0]
    assert (output.count(b"CC "), output.count(b"LD ")) == (2, 1)
    assert answer(project) == 42


def test_a_warning_fails_the_check_but_not_the_build(project):
    (project / "csrc/base/careless.c").write_text("void pnl_ignore(int unused) {}\n")
    assert python(project, "-m", "scripts.build").returncode == 0
    result = python(project, "-m", "scripts.build", "--check")
    assert result.returncode == 1
    assert "Did not compile: csrc/base/careless.c" in result.stderr
