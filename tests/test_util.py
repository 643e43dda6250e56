"""util.minimist where it has no counterpart in JavaScript; node_parity compares the rest."""

import pytest

from pynodeloop.util import minimist


def test_a_typical_command_line():
    argv = ["-v", "-n5", "--in", "a.txt", "--no-color", "run", "--", "--raw"]
    options = {"boolean": "verbose", "alias": {"v": "verbose"}, "default": {"port": 80}}
    assert minimist(argv, **options, double_dash=True) == {
        "_": ["run"],
        "--": ["--raw"],
        "v": True,
        "verbose": True,
        "n": 5,
        "in": "a.txt",
        "color": False,
        "port": 80,
    }


def test_long_integers_keep_every_digit():
    assert minimist(["--id=12345678901234567891"])["id"] == 12345678901234567891
    assert minimist(["0" * 5000 + "1", "9" * 5000])["_"] == [1, float("inf")]


def test_the_arguments_and_defaults_are_left_alone():
    argv, default = ["a", "--", "b"], {"db": {}, "db.port": 1, "tags": []}
    result = minimist(argv, default=default)
    result["tags"].append("x")
    assert result["db"] == {"port": 1}
    assert (argv, default) == (["a", "--", "b"], {"db": {}, "db.port": 1, "tags": []})


def test_names_that_are_special_in_javascript_are_ordinary():
    assert minimist(["--__proto__.x", "--constructor=1"]) == {
        "_": [],
        "__proto__": {"x": True},
        "constructor": 1,
    }


@pytest.mark.parametrize(
    ("argv", "options", "kind", "message"),
    [
        ("--help", {}, TypeError, "argv must be a list"),
        ([1], {}, TypeError, "each item of argv"),
        ([], {"string": [None]}, TypeError, "each item of string"),
        ([], {"alias": ["h"]}, TypeError, "alias must be a dict"),
        ([], {"unknown": True}, TypeError, "unknown must be callable"),
        ([], {"stopEarly": True}, TypeError, "no option 'stopEarly'"),
        (["--db=1", "--db.port=2"], {}, ValueError, "'db.port' cannot be set"),
        (["--=a=b"], {}, ValueError, "has no name"),
    ],
)
def test_bad_input_names_its_cause(argv, options, kind, message):
    with pytest.raises(kind, match=message):
        minimist(argv, **options)
