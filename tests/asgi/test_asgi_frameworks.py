"""Apps as their frameworks' manuals write them, with nothing of ours in them."""

import asyncio
import contextlib
import hashlib
import json
import random
import threading

import django
import fastapi
import pydantic
import pytest
from asgi_support import serving
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.http import JsonResponse, StreamingHttpResponse
from django.urls import path
from on_the_loop import on_loop
from raw_http import MIB, post, request
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.responses import JSONResponse, StreamingResponse
from starlette.routing import Mount, Route, WebSocketRoute
from starlette.staticfiles import StaticFiles
from websockets.asyncio.client import connect

CONTENT = random.Random(0).randbytes(3 * MIB)


class Notes:
    """What the apps tell the tests."""

    queue = None

    @classmethod
    async def add(cls, note):
        cls.queue.put_nowait(note)


def digest(data):
    return {"digest": hashlib.sha256(data).hexdigest()}


def which_thread():
    return {"main": threading.current_thread() is threading.main_thread()}


async def events(pause):
    try:
        while True:
            yield "data: tick\n\n"
            await asyncio.sleep(pause)
    finally:
        Notes.queue.put_nowait("stream ended")


def parts():
    yield from (CONTENT[at : at + 100_000] for at in range(0, len(CONTENT), 100_000))


async def echo(websocket: fastapi.WebSocket):
    await websocket.accept()
    async for value in websocket.iter_json():
        await websocket.send_json({"echo": value})
    await Notes.add("socket ended")


@contextlib.asynccontextmanager
async def lifespan(app):
    yield {"pool": "ready"}


class Order(pydantic.BaseModel):
    count: int


def fastapi_app():
    app = fastapi.FastAPI(lifespan=lifespan)
    app.get("/sync")(which_thread)
    app.websocket("/echo")(echo)

    @app.post("/upload")
    async def upload(file: fastapi.UploadFile):
        return digest(await file.read())

    @app.get("/parts")
    def download():
        return StreamingResponse(parts())

    @app.get("/events")
    async def stream(pause: float):
        return StreamingResponse(events(pause), media_type="text/event-stream")

    @app.post("/order")
    async def order(order: Order, request: fastapi.Request, tasks: fastapi.BackgroundTasks):
        tasks.add_task(Notes.add, order.count)
        return request.state.pool

    return app


def starlette_app():
    async def upload(request):
        async with request.form() as form:
            return JSONResponse(digest(await form["file"].read()))

    async def stream(request):
        pause = float(request.query_params["pause"])
        return StreamingResponse(events(pause), media_type="text/event-stream")

    async def order(request):
        task = BackgroundTask(Notes.add, (await request.json())["count"])
        return JSONResponse(request.state.pool, background=task)

    routes = [
        Route("/sync", lambda request: JSONResponse(which_thread())),
        Route("/upload", upload, methods=["POST"]),
        Route("/parts", lambda request: StreamingResponse(parts())),
        Route("/events", stream),
        Route("/order", order, methods=["POST"]),
        WebSocketRoute("/echo", echo),
    ]
    passing = Middleware(BaseHTTPMiddleware, dispatch=lambda request, onward: onward(request))
    return Starlette(routes=routes, middleware=[passing], lifespan=lifespan)


async def django_parts(request):
    async def each():
        for part in parts():
            yield part

    return StreamingHttpResponse(each())


async def django_events(request):
    pause = float(request.GET["pause"])
    return StreamingHttpResponse(events(pause), content_type="text/event-stream")


urlpatterns = [
    path("sync", lambda request: JsonResponse(which_thread())),
    path("upload", lambda request: JsonResponse(digest(request.FILES["file"].read()))),
    path("parts", django_parts),
    path("events", django_events),
]


def django_app():
    if not settings.configured:
        settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["test"], LOGGING_CONFIG=None)
        django.setup()
    return get_asgi_application()


all_three = pytest.mark.parametrize("make", [fastapi_app, starlette_app, django_app])
starlette_and_fastapi = pytest.mark.parametrize("make", [fastapi_app, starlette_app])


@contextlib.asynccontextmanager
async def site_of(make):
    Notes.queue = asyncio.Queue()
    async with serving(make, factory=True, lifespan="auto") as site:
        yield site


@all_three
@on_loop
async def test_a_sync_endpoint_an_upload_and_a_download(make, caplog):
    form = (
        b'--x\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n%b\r\n--x--\r\n'
    )
    upload = post("/upload", "Content-Type: multipart/form-data; boundary=x", body=form % CONTENT)
    async with site_of(make) as site:
        client = site.connect()
        assert json.loads((await client.ask(request("/sync"))).body) == {"main": False}
        assert json.loads((await client.ask(upload)).body) == digest(CONTENT)
        assert (await client.ask(request("/parts"))).body == CONTENT
    assert not caplog.records


# Where BaseHTTPMiddleware cancels a busy stream, it leaves the generator to the collector.
@pytest.mark.parametrize(
    ("make", "pause"),
    [(make, 1000) for make in (fastapi_app, starlette_app, django_app)]
    + [(make, 0) for make in (fastapi_app, django_app)],
)
@on_loop
async def test_an_event_stream_ends_quietly_when_its_client_leaves(make, pause, caplog):
    async with site_of(make) as site:
        client = site.connect()
        await client.send(request(f"/events?pause={pause}"))
        assert (await client.head()).get("content-type").startswith("text/event-stream")
        assert await client.chunk() == b"data: tick\n\n"
        client.close()
        assert await Notes.queue.get() == "stream ended"
    assert not caplog.records


@all_three
@on_loop
async def test_an_abandoned_upload_is_no_error(make, caplog):
    fields = "Content-Type: multipart/form-data; boundary=x", "Content-Length: 99"
    async with site_of(make) as site:
        client = site.connect()
        assert (await client.ask(post("/upload", "Expect: 100-continue", *fields))).status == 100
        client.reset()
    assert not caplog.records


@starlette_and_fastapi
@on_loop
async def test_state_and_a_background_task(make):
    message = post("/order", "Content-Type: application/json", body=b'{"count": 2}')
    async with site_of(make) as site:
        assert (await site.ask(message)).body == b'"ready"'
        assert await Notes.queue.get() == 2
        client = site.connect()
        await client.send(message)
        client.close()
        assert await Notes.queue.get() == 2


@starlette_and_fastapi
@on_loop
async def test_a_websocket(make, caplog):
    async with site_of(make) as site:
        async with connect(f"ws://127.0.0.1:{site.port}/echo", proxy=None) as client:
            await client.send("[1]")
            assert await client.recv() == '{"echo":[1]}'
        assert await Notes.queue.get() == "socket ended"
    assert not caplog.records


@on_loop
async def test_static_files_through_middleware(tmp_path):
    (tmp_path / "file").write_bytes(CONTENT)
    routes = [Mount("/", StaticFiles(directory=tmp_path))]
    async with serving(Starlette(routes=routes, middleware=[Middleware(GZipMiddleware)])) as site:
        client = site.connect()
        assert (await client.ask(request("/file", "Accept-Encoding: gzip"))).body == CONTENT
        assert (await client.ask(request("/file", "Range: bytes=1-2"))).body == CONTENT[1:3]
        assert (await client.ask(request("/file", method="HEAD"))).status == 200


@on_loop
async def test_a_background_task_follows_a_download_that_was_abandoned(caplog):
    async def endless():
        while True:
            yield CONTENT

    async def download(request):
        return StreamingResponse(endless(), background=BackgroundTask(Notes.add, "cleaned up"))

    async with site_of(lambda: Starlette(routes=[Route("/", download)])) as site:
        client = site.connect()
        await client.send(request("/"))
        await client.head()
        client.reset()
        assert await Notes.queue.get() == "cleaned up"
    assert not caplog.records
