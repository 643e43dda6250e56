import copy
import json
import pickle
import subprocess
import sys

import pytest

from pynodeloop.url import URL, URLSearchParams

PARTS = ["href", "origin", "protocol", "username", "password", "host", "hostname", "port"]
PARTS += ["pathname", "search", "hash"]

URLS = [
    ["HTTP://User:P%40ss@EXAMPLE.com:80/a/../b c?d=é#f g", None],
    ["https://bücher.example:8443", None],
    ["http://0x7f.1\\a", None],
    ["http://[0:0::1]:81/", None],
    ["../x?y", "https://a.example/b/c/d#e"],
    ["//other.example", "https://a.example/"],
    ["mailto:a@example.com", None],
    ["  http://a.example/\t\n\ud800 ", None],
]
QUERIES = [
    "?a=1&b=2&a=3",
    "a=b=c&&=&d",
    "%FF=%zz&+%2B=%C3%A9",
    "~*-._=!'()",
    "\uffff=1&😀=2",
    "??a",
]

IN_NODE = """
const [urls, queries, parts] = JSON.parse(process.argv[1]);
console.log(JSON.stringify([
  urls.map(([text, base]) => parts.map((part) => new URL(text, base ?? undefined)[part])),
  queries.map((query) => {
    const params = new URLSearchParams(query), pairs = [...params];
    params.sort();
    return [pairs, String(params)];
  }),
]));
"""


def test_it_agrees_with_node(node_program):
    command = [node_program, "-e", IN_NODE, json.dumps([URLS, QUERIES, PARTS])]
    urls, queries = json.loads(subprocess.check_output(command))
    assert [[getattr(URL(*arguments), part) for part in PARTS] for arguments in URLS] == urls
    for query, (pairs, text) in zip(QUERIES, queries, strict=True):
        params = URLSearchParams(query)
        assert [list(pair) for pair in params] == pairs
        params.sort()
        assert str(params) == text


@pytest.mark.parametrize("text", ["", "/a", "http://", "http://a:99999", "http://u:secret@a b/"])
def test_an_invalid_url(text):
    with pytest.raises(ValueError, match="Invalid URL") as caught:
        URL(text)
    assert (caught.value.code, caught.value.input) == ("ERR_INVALID_URL", text)
    assert "secret" not in str(caught.value)
    assert (URL.parse(text), URL.can_parse(text)) == (None, False)


def test_wrong_types():
    with pytest.raises(TypeError, match="url must be a str, not bytes"):
        URL(b"http://a/")
    with pytest.raises(TypeError, match="value must be a str, not NoneType"):
        URLSearchParams({"a": None})
    with pytest.raises(ValueError, match="a pair"):
        URLSearchParams(["ab"])
    with pytest.raises(AttributeError):
        URL("http://a/").path = "/b"


def test_parts_can_be_assigned():
    url = URL("http://a.example/")
    url.protocol, url.port, url.pathname, url.hash, url.password = "https", 8443, "b c", "d", "p"
    url.port = "nonsense"
    assert url == URL("https://:p@a.example:8443/b%20c#d")
    assert repr(url) == "URL('https://:***@a.example:8443/b%20c#d')"
    with pytest.raises(ValueError, match="Invalid URL"):
        url.href = "nonsense"


def test_a_url_and_its_params_follow_each_other():
    url = URL("http://a/?b=%20~#c")
    params = url.search_params
    assert (params["b"], url.search) == (" ~", "?b=%20~")
    params.append("d", 1)
    assert url.href == "http://a/?b=+%7E&d=1#c"
    params.append("lost", True)
    url.search = "e=f"
    assert (params.entries(), url.search_params is params) == ([("e", "f")], True)
    url.href = "http://g/?h"
    params.delete("h")
    assert str(url) == url.to_json() == "http://g/"


def test_params():
    params = URLSearchParams({"a": [1, 2, 1], "b": False, "c": ""})
    assert (params.get("a"), params.get("z"), params.get("c")) == ("1", None, "")
    assert (params.has("a", 2), params.has("a", 3), "c" in params) == (True, False, True)
    params.delete("a", 1)
    params.append("b", "x")
    params.set("b", "y")
    params.set("d", "z")
    assert (str(params), params.size) == ("a=2&b=y&c=&d=z", 4)
    assert dict(params) == {"a": "2", "b": "y", "c": "", "d": "z"}
    assert URLSearchParams(params) == params


@pytest.mark.parametrize("duplicate", [copy.copy, lambda value: pickle.loads(pickle.dumps(value))])
def test_copies_are_independent(duplicate):
    url = URL("http://a/?b=c")
    duplicate(url).hash = "d"
    duplicate(url.search_params).append("e", "f")
    assert (url.href, duplicate(url), url.search_params.size) == ("http://a/?b=c", url, 1)


def test_the_parser_is_loaded_on_first_use():
    program = "import sys, pynodeloop.http, pynodeloop.url; sys.exit('ada_url' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
