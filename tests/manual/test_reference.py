"""What is public is documented: in `help()`, in the stubs and in docs/reference.md."""

import ast
import inspect
import re

import pytest

from scripts import api, reference, stubs

MODULES = list(api.modules())


def everything():
    for module in MODULES:
        yield from ((f"{module.__name__}.{entry.name}", entry) for entry in api.exports(module))
    for cls, (module, name) in api.homes().items():
        yield from ((f"{module.__name__}.{name}.{entry.name}", entry) for entry in api.members(cls))


def test_the_page_is_current():
    assert reference.PAGE.read_text() == reference.render(), "run `make format`"


def test_the_page_has_every_name():
    sections = dict(re.findall(r"^#+ (\S+)\n(.*?)(?=^#|\Z)", reference.render(), re.M | re.S))
    for path, entry in everything():
        owner = path.rpartition(".")[0]
        owner = owner if owner in sections else owner.removeprefix("pynodeloop.")
        is_listed = re.search(rf"[`.]{entry.name}[`(]", sections[owner])
        assert is_listed or f"{owner}.{entry.name}" in sections, path


def test_everything_has_a_sentence():
    """An attribute's is a string after its assignment. What needs none should be private."""
    assert [
        path
        for path, entry in everything()
        if not (reference.summary(entry.doc).endswith((".", "?")) or entry.name.isupper())
    ] == []


def test_everything_that_is_called_has_a_signature():
    for path, (_, value, _) in everything():
        if reference.is_called(value):
            parameters = inspect.signature(value).parameters.values()
            named = [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
            assert not any(name.startswith("_") for name in named), path


def test_all_is_what_a_module_defines_without_an_underscore():
    for module in MODULES:
        body = api.source_of(module.__name__).body
        defined = {*api.variables(body), *(s.name for s in body if hasattr(s, "name"))}
        defined = {name for name in defined if name[0] != "_"}
        assert defined - set(module.__all__) == set(), module
        assert [name for name in module.__all__ if name[0] == "_"] == [], module


def test_help_finds_the_names_that_are_made_on_demand(run_script):
    names = [module.__name__ for module in MODULES if hasattr(module, "__getattr__")]
    assert names
    result = run_script(f"""
        import importlib
        for module in map(importlib.import_module, {names}):
            print(*set(module.__all__) - set(dir(module)), end="")
    """)
    assert (result.returncode, result.stdout) == (0, "")


def test_nothing_public_returns_a_private_class():
    public = {cls.__name__ for cls in api.homes()}
    ours = {
        name
        for path in (stubs.ROOT / "pynodeloop").rglob("*.py*")
        if path.suffix != ".pyc"
        for name in re.findall(r"^class (\w+)", path.read_text(), re.M)
    }
    leaks = []
    for path, (_, value, _) in everything():
        function = getattr(value, "fget", value)
        if inspect.isfunction(function):
            returned = re.findall(r"\w+", str(inspect.get_annotations(function).get("return")))
            leaks += [(path, name) for name in returned if name in ours - public]
    assert leaks == []


@pytest.mark.parametrize("path", stubs.FILES, ids=lambda path: path.name)
def test_the_stubs_have_the_same_sentences(path):
    assert [doc for *_, doc in stubs.stale(path)] == [], "run `make format`"


def is_native(value):
    owner = getattr(value, "__objclass__", None)
    return inspect.isbuiltin(value) or (owner is not None and "__slots__" not in vars(owner))


def test_the_stubs_leave_out_nothing_public():
    # By name and sentence, since several native types list one method, and the stubs inherit it.
    declared = {
        (value.__name__, value.__doc__)
        for path in stubs.FILES
        for *_, value in stubs.declarations(path)
    }
    missing = [
        path
        for path, (name, value, doc) in everything()
        if (getattr(value, "__name__", name), doc) not in declared and is_native(value)
    ]
    assert missing == []


def test_the_stubs_of_file_operations_have_their_parameters():
    """stubtest, in `make lint`, compares the others. It cannot see through their decorator."""
    declared = stubs.declarations(stubs.ROOT / "pynodeloop/fs/_functions.pyi")
    operations = [(stub, real) for stub, _, real in declared if inspect.isbuiltin(real)]
    assert operations
    for stub, real in operations:
        *parameters, callback = inspect.signature(real).parameters.values()
        defaults = [p.default for p in parameters if p.default is not p.empty]
        assert callback.name == "callback"
        assert [argument.arg for argument in stub.args.args] == [p.name for p in parameters]
        assert list(map(ast.literal_eval, stub.args.defaults)) == defaults
