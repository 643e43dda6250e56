"""Bad input to static, the body parsers and multipart."""

import http.client
import json
import os
import socket
import threading
import tracemalloc
from pathlib import Path

import pytest
from express_support import ask, request, serve

from pynodeloop import express

JSON = {"Content-Type": "application/json"}
FORM = {"Content-Type": "multipart/form-data; boundary=B"}
END = b"--B--\r\n"


@pytest.fixture
def site(tmp_path):
    root = tmp_path / "public"
    for name in ("public/sub/a.txt", "public/.git/config", "public-not/secret", "secret"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("inside" if name.endswith("a.txt") else "hidden")
    links = {"out": "../secret", "up": "..", "twin": "../public-not", "loop": "loop"}
    links |= {"absolute": tmp_path / "secret", "in": "sub", "in2": root / "sub/a.txt"}
    for name, target in (links | {"sub/index.html": "../../secret"}).items():
        (root / name).symlink_to(target)
    os.mkfifo(root / "fifo")
    (tmp_path / "current").symlink_to(root)
    return express.App().use(express.static(tmp_path / "current"))


def test_static_never_leaves_its_root(site, tmp_path):
    paths = f"""/../secret /%2e%2e/secret /..%2fsecret /sub/../../secret /..\\secret
    /%252e%252e/secret
    /%c0%ae%c0%ae/secret /{tmp_path}/secret /../public-not/secret /out /up/secret /twin/secret /loop
    /absolute /sub/ /up /fifo /.git/config /%2egit/config /sub/a.txt%00 /{"a" * 5000}""".split()
    statuses = serve(site, lambda port: {path: request(port, path).status for path in paths})
    assert statuses == dict.fromkeys(paths, 404)


@pytest.mark.parametrize("path", ["/sub/a.txt", "/in/a.txt", "/in2"])
def test_static_follows_links_that_stay_inside(site, path):
    assert ask(site, path).text == "inside"


@pytest.mark.parametrize("target", [".", "sub"])
def test_static_redirects_a_link_to_a_directory(site, tmp_path, target):
    (tmp_path / "public/latest").symlink_to(target)
    assert ask(site, "/latest").status == 301


def test_a_suffix_longer_than_the_file_is_all_of_it(site):
    response = ask(site, "/sub/a.txt", {"Range": "bytes=-99"})
    assert (response.status, response.text) == (206, "inside")


def test_a_file_that_shrinks_is_never_a_short_success(tmp_path):
    (tmp_path / "big").write_bytes(bytes(1_000_000))
    shrinking = express.static(tmp_path, set_headers=lambda res, path: os.truncate(path, 500_000))
    with pytest.raises((http.client.IncompleteRead, ConnectionError)):
        ask(express.App().use(shrinking), "/big")


def test_a_directory_never_redirects_to_another_host(site):
    assert ask(site, "//sub").headers["Location"] == "/sub/"


def test_a_redirect_to_an_empty_url_does_not_go_to_its_status():
    answer = ask(express.App().use(lambda req, res: res.redirect(303, "")), "/")
    assert (answer.status, answer.headers["Location"]) == (303, "")


def test_aborted_and_bodiless_downloads_leave_no_descriptor(tmp_path):
    (tmp_path / "big").write_bytes(bytes(20_000_000))
    outcomes, app = [], express.App()
    app.use(lambda req, res: res.send_file(tmp_path / "big", outcomes.append))

    def client(port):
        for _ in range(10):
            with socket.create_connection(("127.0.0.1", port)) as connection:
                connection.sendall(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n")
                connection.recv(1)
        assert request(port, "HEAD /").headers["Content-Length"] == "20000000"

    serve(app, client)
    assert sorted(x.code if x else "" for x in outcomes) == ["", *["ECONNABORTED"] * 10]
    assert tmp_path / "big" not in [x.resolve() for x in Path("/proc/self/fd").iterdir()]


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"[" * 50_000 + b"]" * 50_000, 400),
        (b"[" * 128 + b"]" * 128, 200),
        (b'["\\"' + b"[" * 500 + b'"]', 200),
        (b"[" + b"9" * 50_000 + b"]", 400),
        ([b" " * 60_000] * 2, 413),
    ],
    ids=["deep", "at the depth", "quoted", "huge number", "chunked"],
)
def test_json_limits(body, status):
    app = express.App().use(express.json(), lambda req, res: res.json(req.body))
    assert ask(app, "POST /", JSON, body).status == status


def part(name, data, file_name=None):
    extra = "" if file_name is None else f'; filename="{file_name}"'
    head = f'--B\r\nContent-Disposition: form-data; name="{name}"{extra}\r\n\r\n'
    return head.encode() + data + b"\r\n"


def receiver(middleware, answer=lambda req: req.files):
    app = express.App().use(middleware, lambda req, res: res.json(answer(req)))
    return app.use(lambda error, req, res, next: res.status(error.status).send(error.code))


@pytest.mark.parametrize("name", ["../../é.txt", "/tmp/é.txt", "..\\..\\é.txt", "é\0.txt"])
def test_a_file_name_never_chooses_a_path(tmp_path, name):
    app = receiver(express.multipart(tmp_path / "in").single("f"), lambda req: [req.file, req.body])
    body = part("t", b"1") + part("f", b"\r\n--data", name) + part("t", b"2") + END
    file, fields = json.loads(ask(app, "POST /", FORM, body).text)
    assert (file["original_name"], file["size"], fields) == ("é.txt", 8, {"t": ["1", "2"]})
    assert [x for x in tmp_path.rglob("*") if x.is_file()] == [Path(file["path"])]
    assert Path(file["path"]).parent == tmp_path / "in"
    assert Path(file["path"]).read_bytes() == b"\r\n--data"


def test_files_in_memory_by_field_and_filtered():
    upload = express.multipart(file_filter=lambda req, file: file.original_name != "no")
    app = receiver(
        upload.fields({"a": 2, "b": 1}),
        lambda req: {name: [x.buffer.decode() for x in files] for name, files in req.files.items()},
    )
    body = part("a", b"1", "x") + part("b", b"2", "no") + part("b", b"", "") + part("a", b"3", "y")
    assert ask(app, "POST /", FORM, body + END).text == '{"a":["1","3"]}'


@pytest.mark.parametrize(
    ("rest", "status", "code"),
    [
        (part("f", bytes(5_000_000), "x") + END, 413, "LIMIT_FILE_SIZE"),
        (part("f", b"", "x") * 2 + END, 413, "LIMIT_FILE_COUNT"),
        (part("t", b"x" * 60) * 2 + END, 413, "LIMIT_FIELD_VALUE"),
        (part("t", b"") * 4 + END, 413, "LIMIT_FIELD_COUNT"),
        (part("other", b"", "x") + END, 400, "LIMIT_UNEXPECTED_FILE"),
        (part("f", b"cut short", "x"), 400, "MALFORMED"),
        (b"--B\r\n\r\nnameless\r\n" + END, 400, "MALFORMED"),
        (b"--B\r\nX: " + b"x" * 100_000, 400, "MALFORMED"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refused_form_leaves_no_file(tmp_path, rest, status, code):
    upload = express.multipart(tmp_path, file_size="100kb", files=2, field_size=100, fields=3)
    response = ask(receiver(upload.array("f")), "POST /", FORM, part("f", b"good", "x") + rest)
    assert (response.status, response.text, list(tmp_path.iterdir())) == (status, code, [])


@pytest.mark.parametrize("kind", [FORM, JSON], ids=["multipart", "json"])
def test_an_aborted_body_is_an_error_and_leaves_no_file(tmp_path, kind):
    errors, failed = [], threading.Event()
    app = express.App().use(express.multipart(tmp_path).any(), express.json(limit="1mb"))
    app.use(lambda error, req, res, next: errors.append(error.code) or failed.set())
    head = f"POST / HTTP/1.1\r\nHost: a\r\nContent-Type: {kind['Content-Type']}\r\n"

    def client(port):
        with socket.create_connection(("127.0.0.1", port)) as connection:
            connection.sendall(f"{head}Content-Length: 999999\r\n\r\n".encode())
            connection.sendall(part("a", b"whole", "x") + part("b", bytes(500_000), "y"))
        assert failed.wait(20)

    serve(app, client)
    assert (errors, list(tmp_path.iterdir())) == (["request.aborted"], [])


def test_a_large_upload_is_not_held_in_memory(tmp_path):
    app = receiver(express.multipart(tmp_path).single("f"), lambda req: req.file.size)
    body = [part("f", b"", "x")[:-2], *[bytes(2**20)] * 64, b"\r\n" + END]
    tracemalloc.start()
    try:
        assert ask(app, "POST /", FORM, body).text == str(2**26)
        assert tracemalloc.get_traced_memory()[1] < 2**23
    finally:
        tracemalloc.stop()
