"""The architecture's rules: dependencies run one way, in C and in Python."""

import ast
import graphlib
import importlib.util
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
CSRC = ROOT / "csrc"

MAY_INCLUDE = {
    "proto": {"proto"},
    "base": {"proto", "base"},
    "core": {"proto", "base", "core"},
    "io": {"proto", "base", "core", "io"},
    "faces": {"proto", "base", "core", "io", "faces"},
}


def is_allowed(source, header):
    """Both are paths from csrc/, split into their parts."""
    if not CSRC.joinpath(*header).exists():
        foreign_to_proto = header[-1] in ("Python.h", "uv.h") or header[0] == "uv"
        return not (source[0] == "proto" and foreign_to_proto)
    if source[0] == header[0] == "faces" and len(header) > 2:
        return source[1] == header[1]
    return header[0] in MAY_INCLUDE[source[0]]


def test_c_includes_run_one_way():
    includes = [
        (path.relative_to(CSRC), Path(header))
        for path in CSRC.glob("*/**/*.[ch]")
        for header in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', path.read_text(), re.M)
    ]
    assert includes
    assert [pair for pair in includes if ".." in pair[1].parts] == []
    assert [pair for pair in includes if not is_allowed(pair[0].parts, pair[1].parts)] == []


def import_statements(node):
    """Includes those inside functions, but not those that only a type checker follows."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        yield node
    for_types = isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")
    for child in node.orelse if for_types else ast.iter_child_nodes(node):
        yield from import_statements(child)


def imported_modules(path, modules):
    package = ".".join(path.parent.relative_to(ROOT).parts)
    for statement in import_statements(ast.parse(path.read_text())):
        for alias in statement.names:
            if isinstance(statement, ast.Import):
                yield alias.name
                continue
            relative = "." * statement.level + (statement.module or "")
            parent = importlib.util.resolve_name(relative, package)
            child = f"{parent}.{alias.name}"
            yield child if child in modules or child == "pynodeloop._native" else parent


def test_python_has_no_import_circles():
    modules = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (ROOT / "pynodeloop").rglob("*.py")
    }
    graph = {name: set(imported_modules(path, modules)) for name, path in modules.items()}
    assert "pynodeloop" in graphlib.TopologicalSorter(graph).static_order()  # or CycleError


def test_the_package_has_no_getattr_to_slow_each_look_up():
    assert not hasattr(importlib.import_module("pynodeloop"), "__getattr__")


def test_importing_the_package_imports_nothing_from_third_parties():
    program = (
        "import sys; old = set(sys.modules); import pynodeloop; print(*set(sys.modules) - old)"
    )
    imported = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    packages = {name.partition(".")[0] for name in imported if not name.startswith("_sysconfig")}
    assert packages - sys.stdlib_module_names == {"pynodeloop"}
