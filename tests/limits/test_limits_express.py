"""Bodies, queries, routes and uploads."""

import gzip
import json

import pytest
from express_support import ask

from pynodeloop import express

JSON = {"Content-Type": "application/json"}
FORM = {"Content-Type": "application/x-www-form-urlencoded"}
MULTIPART = {"Content-Type": "multipart/form-data; boundary=edge"}


def outcome(middleware, headers, body):
    """The status, and the error's code."""

    def fail(error, req, res, next):
        res.status(error.status).send(error.code)

    app = express.App().use(middleware, lambda req, res: res.end()).use(fail)
    response = ask(app, "POST /", headers, body)
    return response.status, response.text


def check_sides(middleware, headers, make_body, limit, status, code):
    assert outcome(middleware, headers, make_body(limit)) == (200, "")
    assert outcome(middleware, headers, make_body(limit + 1)) == (status, code)


def query_of(text, parser="simple"):
    app = express.App().set("query parser", parser).use(lambda req, res: res.json(req.query))
    response = ask(app, f"/?{text}")
    return json.loads(response.body) if response.status == 200 else response.status


@pytest.mark.limit("express: a parsed body, after decompression")
@pytest.mark.parametrize("parser", [express.json, express.urlencoded, express.text, express.raw])
@pytest.mark.parametrize("form", ["plain", "chunked", "gzip"])
def test_a_body(default, parser, form):
    def make_body(size):
        data = b"[]".ljust(size)
        return {"plain": data, "chunked": iter([data]), "gzip": gzip.compress(data)}[form]

    headers = JSON | ({"Content-Encoding": "gzip"} if form == "gzip" else {})
    check_sides(parser(type="json"), headers, make_body, default, 413, "entity.too.large")


@pytest.mark.limit("express: a parsed body, after decompression")
def test_a_bomb_is_refused_before_it_is_inflated():
    bomb = gzip.compress(bytes(2**23)) * 200
    headers = JSON | {"Content-Encoding": "gzip"}
    assert outcome(express.json(), headers, bomb) == (413, "entity.too.large")


@pytest.mark.limit("express: the nesting of JSON")
def test_nested_json(default):
    def nested(depth):
        return "[" * depth + "]" * depth

    check_sides(express.json(), JSON, nested, default, 400, "entity.parse.failed")


@pytest.mark.limit("express: the digits of an integer in JSON")
def test_a_long_integer(default):
    check_sides(express.json(), JSON, lambda n: f"[{'1' * n}]", default, 400, "entity.parse.failed")


@pytest.mark.limit("express: a form's fields")
def test_a_forms_fields(default):
    def fields(count):
        return "&".join(["a=b"] * count)

    check_sides(express.urlencoded(), FORM, fields, default, 413, "parameters.too.many")


@pytest.mark.limit("express: the nesting of an extended form")
def test_a_nested_form(default):
    parser = express.urlencoded(extended=True)
    check_sides(parser, FORM, lambda n: f"a{'[b]' * n}=c", default, 400, "entity.parse.failed")


@pytest.mark.limit("express: a query's fields")
def test_a_querys_fields(default):
    for count in (default, default + 1):
        assert list(query_of("&".join(map(str, range(count))))) == list(map(str, range(default)))


@pytest.mark.limit("express: the nesting of an extended query")
def test_a_nested_query(default):
    assert str(query_of(f"a{'[b]' * default}=c", "extended")).count("b") == default
    assert query_of(f"a{'[b]' * (default + 1)}=c", "extended") == 400


@pytest.mark.limit("express: an index that makes a list, in either")
def test_an_index(default):
    assert query_of(f"a[{default}]=b", "extended") == {"a": ["b"]}
    assert query_of(f"a[{default + 1}]=b", "extended") == {"a": {str(default + 1): "b"}}


@pytest.mark.limit("express: the forms that a path's optional parts give it")
def test_optional_parts(default):
    path = "{/a}" * (default.bit_length() - 1)
    assert ask(express.App().get(path, lambda req, res: res.end()), "/a/a").status == 200
    with pytest.raises(ValueError, match="too many optional parts"):
        express.App().get("{/b" + path + "}", print)


def part(data=b"", *, is_file=False, more=b""):
    head = b'Content-Disposition: form-data; name="a"' + b'; filename="f"' * is_file
    return b"--edge\r\n%b\r\n%b\r\n%b\r\n" % (head, more, data)


def check_upload(make_parts, limit, code, status=413, dest=None):
    def make_body(amount):
        return iter([make_parts(amount), b"--edge--\r\n"])

    check_sides(express.multipart(dest).any(), MULTIPART, make_body, limit, status, code)


@pytest.mark.limit("uploads: a file")
@pytest.mark.parametrize("in_memory", [False, True])
def test_a_file(default, tmp_path, in_memory):
    def file(size):
        return part(bytes(size), is_file=True)

    check_upload(file, default[in_memory], "LIMIT_FILE_SIZE", dest=None if in_memory else tmp_path)
    kept = [(path.stat().st_size, path.unlink())[0] for path in tmp_path.iterdir()]
    assert kept == ([] if in_memory else [default[0]])


@pytest.mark.limit("uploads: files")
def test_files(default):
    check_upload(lambda count: part(is_file=True) * count, default, "LIMIT_FILE_COUNT")


@pytest.mark.limit("uploads: text fields")
def test_text_fields(default):
    check_upload(lambda count: part() * count, default, "LIMIT_FIELD_COUNT")


@pytest.mark.limit("uploads: all text fields together")
def test_the_size_of_text_fields(default):
    """Their names count too."""
    check_upload(lambda size: part(bytes(9)) + part(bytes(size - 11)), default, "LIMIT_FIELD_VALUE")


@pytest.mark.limit("uploads: a part's headers")
def test_a_parts_headers(default):
    count, size = default
    check_upload(lambda n: part(more=b"A: b\r\n" * (n - 1)), count, "MALFORMED", 400)
    lines = [b"A: %b\r\n" % (b"b" * length) for length in (size, size + 200)]
    check_upload(lambda which: part(more=lines[which]), 0, "MALFORMED", 400)
