"""What is Python's own: decorators, coroutines, contexts, JSON, and the life of the objects."""

import asyncio
import contextvars
import dataclasses
import functools
import gc
import http.client
import json
import ssl
import uuid
import weakref
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from express_support import ask, request, serve

import pynodeloop as node
from pynodeloop import express, https

JSON = {"Content-Type": "application/json"}


@pytest.fixture
def app():
    return express.App()


def test_a_decorator_returns_its_function_and_takes_middleware(app):
    def mark(req, res, next):
        req.user = res.locals.user = res.extra = "ada"
        next()

    @app.post("/a", before=[mark])
    def handler(req, res, suffix="!"):
        assert (type(req), type(res), req.res) == (express.Request, express.Response, res)
        res.send(req.user + res.locals["user"] + res.extra + suffix)

    assert handler.__name__ == "handler"
    assert ask(app, "POST /a").text == "adaadaada!"


def test_wrapped_and_partial_handlers_are_passed_what_they_take(app):
    def answer(word, req, res):
        res.send(word)

    @functools.wraps(lambda error, req, res, next: None)
    def recover(*args):
        args[3]()

    app.use(lambda: 1 / 0, recover, functools.partial(answer, "recovered"))
    assert ask(app).text == "recovered"


def test_await_next_resumes_after_everything_downstream(app):
    events = []

    def layer(name):
        async def middleware(req, res, next):
            events.append(f"{name} in")
            await next()
            await node.sleep(1)
            events.append(f"{name} out {res.status_code}")

        return middleware

    async def handler(req, res):
        await node.sleep(1)
        res.status(201).json(req.body)
        await node.sleep(1)
        events.append("handled")

    router = express.Router().use(layer("inner")).post("/", handler)
    app.use(layer("outer"), lambda req, res, next: node.set_timeout(next, 1))
    app.use(express.json(), router)
    assert ask(app, "POST /", JSON, b"[1]").text == "[1]"
    assert events == ["outer in", "inner in", "handled", "inner out 201", "outer out 201"]


@pytest.mark.parametrize(("path", "status"), [("/late", 200), ("/none", 404), ("/fail", 500)])
def test_await_next_sees_the_final_status(app, path, status):
    seen = []

    @app.use()
    async def log(req, res, next):
        await next()
        seen.append((res.status_code, res.writable_ended))

    app.get("/late", lambda req, res, next: node.set_timeout(res.end, 1))
    app.get("/fail", lambda: 1 / 0)
    assert ask(app, path).status == status
    assert seen == [(status, True)]


def test_middleware_may_answer_after_await_next(app):
    @app.use()
    async def render(req, res, next):
        await next()
        res.json(res.locals.result)

    @app.get("/")
    async def compute(req, res):
        await node.sleep(1)
        res.locals.result = 7

    assert ask(app).text == "7"


async def cancelled():
    asyncio.current_task().cancel()
    await asyncio.sleep(0)


@pytest.mark.parametrize(
    ("handler", "expected"),
    [
        (lambda: node.Promise.reject("text"), "str"),
        (lambda: node.Promise.reject(None), "PromiseRejection"),
        (lambda: node.set_timeout(lambda: 1 / 0, 1), "ZeroDivisionError"),
        (lambda req, res, next: next(KeyError()), "KeyError"),
        (lambda req, res: res.json(object()), "TypeError"),
        (lambda req, res: res.set("X", "a\r\nb: c"), "ValueError"),
        (lambda req, res: res.cookie("a", "b", path="/; Secure"), "ValueError"),
        (lambda req, res, next: (setattr(req, "url", 5), next())[1], None),
        (cancelled, "CancelledError"),
    ],
)
def test_failures_reach_the_error_handlers(app, handler, expected):
    app.use(handler, lambda error, req, res, next: res.send(type(error).__name__))
    response = ask(app)
    assert response.text == expected if expected else response.status == 500


def test_an_error_is_logged_and_never_shown(app, caplog):
    app.use(lambda: {}["secret"])
    response = ask(app)
    assert (response.status, "secret" in response.text) == (500, False)
    assert "KeyError: 'secret'" in caplog.text


def test_an_error_after_the_head_cuts_the_response(app):
    @app.get("/")
    async def handler(req, res):
        res.write("part")
        await node.sleep(1)
        raise ValueError

    with pytest.raises((http.client.IncompleteRead, ConnectionError)):
        ask(app)


@pytest.mark.parametrize("is_async", [False, True])
def test_returning_a_value_without_answering_is_warned_about(app, is_async):
    def plain(req, res):
        node.set_timeout(res.end, 1)
        return {"a": 1}

    async def coroutine(req, res):
        return plain(req, res)

    app.get("/", coroutine if is_async else plain)
    with pytest.warns(express.UnansweredWarning, match="returned a dict") as caught:
        ask(app)
    assert caught[0].filename == __file__


def test_a_context_variable_outlasts_the_body_parser_and_not_the_request(app):
    user = contextvars.ContextVar("user", default="nobody")

    @app.post("/")
    async def identify(req, res, next):
        user.set("ada")
        await next()

    app.use(express.json(), lambda req, res: res.send(user.get()))
    assert ask(app, "POST /", JSON, b"[]").text == "ada"
    assert ask(app).text == "nobody"


@pytest.mark.parametrize("is_async", [False, True])
def test_a_long_chain_does_not_overflow_the_stack(app, is_async):
    async def waiting(req, res, next):
        await next()

    app.use([waiting if is_async else lambda req, res, next: next()] * 1100)
    app.use(lambda req, res: res.send("end"))
    assert ask(app).text == "end"


def test_the_index_keeps_the_order_of_adding(app):
    paths = ["/a/b", "/:x/b", "/*x", "/A/:y", "/a{/b}", "/a/b/", "/a/c", "/:x", "/a/b/c"]
    for path in paths:
        app.get(path, lambda req, res, next, path=path: res.append("X", path) and next())
    assert ask(app, "/a/b").headers.get_all("X") == paths[:6]


def test_json_encodes_the_usual_values(app):
    @dataclasses.dataclass
    class Order:
        id: uuid.UUID
        price: Decimal
        times: list

    order = Order(
        uuid.UUID(int=1), Decimal("0.10"), [date(2020, 1, 2), datetime.fromtimestamp(0, UTC)]
    )
    app.get("/", lambda req, res: res.send(order))
    assert json.loads(ask(app).text) == {
        "id": "00000000-0000-0000-0000-000000000001",
        "price": "0.10",
        "times": ["2020-01-02", "1970-01-01T00:00:00+00:00"],
    }


def test_cookies_are_parsed(app):
    app.get("/", lambda req, res: res.cookie("a", 1, max_age=1500).json(req.cookies))
    response = ask(app, "/", {"Cookie": 'a=b%20c; a=2; q="x"; bad=%zz; j=j%3A%5B1%5D; bare'})
    assert json.loads(response.text) == {"a": "b c", "q": "x", "bad": "%zz", "j": [1]}
    assert response.headers["Set-Cookie"].startswith("a=1; Max-Age=1; Path=/; Expires=")


@pytest.mark.parametrize(
    ("trust", "ip"),
    [(False, "127.0.0.1"), (True, "1.1.1.1"), (1, "10.0.0.1"), ("loopback, 10.0.0.0/8", "2.2.2.2")],
)
def test_trust_proxy_is_inherited_by_a_mounted_app(app, trust, ip):
    app.set("trust proxy", trust).use(express.App().use(lambda req, res: res.send(req.ip)))
    assert ask(app, "/", {"X-Forwarded-For": "1.1.1.1, 2.2.2.2, 10.0.0.1"}).text == ip


@pytest.mark.parametrize(("setting", "etag"), [(False, None), (lambda body: '"x"', '"x"')])
def test_the_etag_setting(app, setting, etag):
    app.set("etag", setting).use(lambda req, res: res.send("a"))
    assert (ask(app).headers["ETag"], app.get("etag")) == (etag, setting)


@pytest.mark.parametrize("path", ["/*", "/:", "/a?", "/(a)", "/{a", "/a}", "/:a:b", "{a}" * 9])
def test_a_bad_path_is_refused_by_name(app, path):
    with pytest.raises(ValueError, match="the path"):
        app.post(path, print)


@pytest.mark.parametrize("path", ["/:a-:b-:c-:d/x", "/*a-*b-*c-*d/x"])
def test_a_long_url_does_not_backtrack_for_ever(app, path):
    app.get(path, print)
    assert ask(app, "/" + "a-" * 7000 + "/y").status == 404


def test_misuse_raises(app):
    for call in (lambda: app(1, 2), lambda: app.use(5), express.Request, express.Next):
        with pytest.raises(TypeError):
            call()


def test_requests_are_freed_without_the_collector(app):
    alive = weakref.WeakSet()

    @app.use()
    async def note(req, res, next):
        alive.update([req, res])
        await next()

    app.use(express.json(), express.Router().use(lambda req, res: res.json(req.body)))
    gc.disable()
    try:
        texts = serve(app, lambda port: [request(port, "POST /", JSON, b"[1]").text for _ in "123"])
        assert (texts, list(alive)) == (["[1]"] * 3, [])
    finally:
        gc.enable()


def test_an_app_serves_https(app, credentials, ca):
    context = ssl.create_default_context(cadata=ca.decode())
    app.use(lambda req, res: res.send(req.protocol))

    def client(port):
        connection = http.client.HTTPSConnection("127.0.0.1", port, context=context)
        connection.request("GET", "/", headers={"Connection": "close"})
        return connection.getresponse().read()

    assert serve(https.create_server(app, **credentials()), client) == b"https"
