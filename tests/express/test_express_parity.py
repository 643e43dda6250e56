"""One app, written for the real Express and for ours, gives the same answers."""

import gzip
import os
import sys
import zlib
from pathlib import Path

import pytest
from express_support import request
from peer_process import running

HERE = Path(__file__).parent
# Equal bodies make equal lengths, but the two differ in whether an empty answer states its own.
IGNORED = {"date", "connection", "keep-alive", "x-powered-by", "content-length"}
# What a file's headers said, Express repeats on an error page.
IGNORED_IN_ERRORS = {"accept-ranges", "cache-control", "etag", "last-modified"}
JSON = {"Content-Type": "application/json"}
FORM = {"Content-Type": "application/x-www-form-urlencoded"}
MODIFIED, EARLIER = "Sun, 09 Sep 2001 01:46:40 GMT", "Sat, 08 Sep 2001 00:00:00 GMT"
ETAG = 'W/"a-e8d4a51000"'

PLAIN = """
/ | HEAD / | POST / | /bytes | /nothing | /json | /status/204 | /status/404 | /status/299
/type/json | /type/png | /type/.css | /type/nonsense | /redirect | /headers | /cookies | /client
/users/a%20b?x=1&x=2&y=a+b&z&%zz=%e9 | /USERS/7/ | /users/ | /users/7// | /users/%zz | /users/%e9
/files/a/b%2Fc/ | /files | /opt | /opt/1 | /opt/1/2 | /opt/1/2/3 | /name/a | /name/a.b.c
/trip/x-y-z | /trip/x-- | /two/1/x/2/x/3 | /mix/1-2-3/4 | /lit(1) | /one | /other/3 | /re/12-ab
OPTIONS /book | PUT /book | PATCH /book | HEAD /book | PATCH /any | OPTIONS /any | OPTIONS /none
/skip | /old/1?q | /older | /org/x | /org/x/?a=1 | /org/x?a=1 | /org/x/n/1 | /org/x/n/0
/org/x/leave | OPTIONS /org/x/n/1 | /strict/Dir/ | /strict/Dir | /strict/dir/
http://a.test/org/x/n/2?b | /throw | /reject | /caught | /<script>&'"x | HEAD /missing | POST /body
/static/a.txt | HEAD /static/a.txt | /static/a | /static/big.bin | /static/empty.txt | /static/
/static | /static/sub?q=1 | /static/sub/ | /static/sub/../a.txt | /static/a.txt/ | /static/.env
/static/../a.txt | /static/%00 | /static/%zz | POST /static/a.txt | /closed/nope | /closed/.env
/closed/%2e%2e/a.txt | /closed/%00 | /closed/%zz | POST /closed/a.txt | /file/a.txt | /file/nope
/file/..%2Fa.txt | /file/sub | /download
"""
RANGES = ["2-4", "-3", "7-", "5-99", "0-1,2-3", "0-1,5-6", "10-"]
ACCEPTS = ["application/json", "image/*, */*;q=0.1", "text/html;q=0, */*", "a/b", "text/plain"]
FORWARDED = {"X-Forwarded-Host": "[::1]:80, b", "X-Forwarded-Proto": "https"}
CASES = [
    *((line.strip(), {}, None) for line in PLAIN.strip().replace("\n", "|").split("|")),
    *((path, {"Accept": x}, None) for path in ("/accepts", "/redirect") for x in ACCEPTS),
    *(("/static/a.txt", {"Range": f"bytes={x}"}, None) for x in RANGES),
    ("/static/big.bin", {"Range": "bytes=70000-170000"}, None),
    *(("/static/a.txt", {"Range": "bytes=0-1", "If-Range": x}, None) for x in (ETAG, '"x"')),
    *(
        ("/static/a.txt", {f"If-{name}": value}, None)
        for name in ("None-Match", "Match")
        for value in (ETAG, '"x"', "*")
    ),
    *(
        ("/static/a.txt", {f"If-{name}-Since": value}, None)
        for name in ("Modified", "Unmodified")
        for value in (MODIFIED, EARLIER, "never")
    ),
    ("/bytes", {"If-None-Match": 'W/"3-qZk+NkcGgWq6PiVxeFDCbJzQ2J0"'}, None),
    ("/bytes", {"If-None-Match": "*", "Cache-Control": "no-cache"}, None),
    ("/client", {"X-Forwarded-For": "1.1.1.1, 2.2.2.2, 127.0.0.2", **FORWARDED}, None),
    *(("POST /is", {"Content-Type": x}, b"1") for x in ("text/html; a=b", "application/ld+json")),
    *(
        ("POST /body", JSON, x)
        for x in (b'{"a":["\xc3\xa9"]}', b"", b"{", b"1", b"[NaN]", b" [] ", b"[]1", b" ")
    ),
    ("POST /body", JSON, b'["%s"]' % (b"x" * 102_396)),
    ("POST /body", JSON, b'["%s"]' % (b"x" * 102_397)),
    ("POST /body", {**JSON, "Content-Encoding": "gzip"}, gzip.compress(b"[1]")),
    ("POST /body", {**JSON, "Content-Encoding": "deflate"}, zlib.compress(b"[1]")),
    ("POST /body", {**JSON, "Content-Encoding": "gzip"}, gzip.compress(b" " * 10**7)),
    ("POST /body", {**JSON, "Content-Encoding": "gzip"}, b"not gzip"),
    ("POST /body", {**JSON, "Content-Encoding": "nonsense"}, b"[1]"),
    ("POST /body", {"Content-Type": "application/json; charset=latin1"}, b"[1]"),
    ("POST /body", {"Content-Type": "application/json; charset=UTF-16LE"}, b"[\0001\0]\0"),
    ("POST /body", {"Content-Type": "text/plain; charset=iso-8859-1"}, b"\xe9"),
    ("POST /body", {"Content-Type": "text/plain; charset=punycode"}, b"a"),
    *(("POST /body", FORM, x) for x in (b"a=1&a=2&b=%C3%A9+x&c[d]=", b"a=1&" * 1001)),
    *(
        ("POST /nested", FORM, x)
        for x in (b"a[b][c]=1&d[]=1&d[]=2&e[1]=y&e[0]=x", b"a" + b"[b]" * 40 + b"=1")
    ),
    *(("POST /raw", {"Content-Type": "application/octet-stream"}, x) for x in (b"\0\1", b"12345")),
]


@pytest.fixture(scope="module")
def ports(tmp_path_factory, node_program):
    root = tmp_path_factory.mktemp("public")
    (root / "sub").mkdir()
    files = {"a.txt": b"0123456789", "big.bin": bytes(range(251)) * 2000, "empty.txt": b""}
    for name, data in (
        files | {"index.html": b"top", "sub/index.html": b"s", ".env": b"x"}
    ).items():
        (root / name).write_bytes(data)
        os.utime(root / name, (1e9, 1e9))
    with (
        running(node_program, HERE / "twin_app.js", root) as theirs,
        running(sys.executable, "-m", "pynodeloop", HERE / "twin_app.py", root) as ours,
    ):
        yield int(ours.stdout.readline()), int(theirs.stdout.readline())


def answer(port, *case):
    response = request(port, *case)
    ignored = IGNORED | IGNORED_IN_ERRORS if response.status in (412, 416) else IGNORED
    names = {name.lower() for name in response.headers} - ignored
    headers = {x: [y.replace("UTF-8", "utf-8") for y in response.headers.get_all(x)] for x in names}
    return response.status, headers, response.body


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case[0]} {[*case[1].values()]}")
def test_same_answer(ports, case):
    ours, theirs = (answer(port, *case) for port in ports)
    assert ours == theirs
