import asyncio
import functools
import gc
import itertools
import json
import sys
import threading
import time
import weakref

import pytest
from trace_tools import serve_and_fetch

import pynodeloop as node
from pynodeloop import asgi, crypto, express, fs, threadpool, trace


def of_kind(recording, kind):
    return [event for event in recording.events if event.kind == kind]


def short(event):
    return event.name.rpartition(".")[2]


def test_callbacks_have_their_name_place_and_source_in_order():
    def timer(): ...
    def tick(): ...
    def reaction(): ...
    def immediate(): ...

    with trace.record() as recording:
        node.set_immediate(immediate)
        node.set_timeout(timer, 0)
        node.Promise.resolve(1).then(reaction)
        node.next_tick(tick)
        time.sleep(0.002)
        node.run()
    callbacks = of_kind(recording, "callback")
    assert [(short(event), event.scheduled_by) for event in callbacks] == [
        ("tick", "tick"),
        ("reaction", "microtask"),
        ("timer", "timer"),
        ("immediate", "immediate"),
    ]
    assert (callbacks[2].file, callbacks[2].line) == (__file__, timer.__code__.co_firstlineno)
    phases = {event.name: event for event in of_kind(recording, "phase")}
    for callback, phase in zip(callbacks, ("ticks", "ticks", "timers", "check"), strict=True):
        assert any(
            each.name == phase and each.start <= callback.start <= callback.end <= each.end
            for each in of_kind(recording, "phase")
        ), phases


def test_every_kind_of_callable_is_named():
    class Thing:
        def __call__(self): ...
        def method(self): ...

    def wrapped(argument): ...

    with trace.record() as recording:
        for callback in (Thing(), Thing().method, functools.partial(wrapped, 1), globals):
            node.set_immediate(callback)
        node.run()
    names = [short(event) for event in of_kind(recording, "callback")]
    assert names == ["__call__", "method", "wrapped", "globals"]


@pytest.mark.parametrize("own_loop", [False, True])
def test_task_steps_are_named_by_their_coroutine_and_the_line_they_resume_at(own_loop):
    async def child():
        await asyncio.sleep(0.001)
        await node.sleep(1)
        await asyncio.sleep(0)

    def plain(): ...

    async def main():
        asyncio.get_running_loop().call_soon(plain)
        await asyncio.create_task(child())

    with trace.record() as recording:
        if own_loop:
            with asyncio.Runner(loop_factory=node.new_event_loop) as runner:
                runner.run(main())
        else:
            node.run(main())
    callbacks = of_kind(recording, "callback")
    first = child.__code__.co_firstlineno
    assert [event.line - first for event in callbacks if short(event) == "child"] == [0, 1, 2, 3]
    assert [event.scheduled_by for event in callbacks if short(event) == "plain"] == ["asyncio"]


def test_jobs_show_their_thread_and_their_wait():
    threadpool.configure(size=1)
    with trace.record() as recording:
        for iterations in (20_000, 20_001):  # two that are alike may be derived together
            crypto.pbkdf2("a", "b", iterations, 64, "sha512")
        fs.readdir("/", lambda error, names: None)
        node.run()
    first, second = (job for job in of_kind(recording, "job") if job.name == "pbkdf2")
    assert first.thread.startswith("pool-")
    assert first.queued <= first.start < first.end <= second.start < second.end
    assert second.queued < second.start
    [listing] = (job for job in of_kind(recording, "job") if job.name != "pbkdf2")
    assert listing.thread.startswith("file-")
    assert [event.scheduled_by for event in of_kind(recording, "callback")] == ["readdir"]


def test_each_trip_of_a_job_is_shown_under_node_scheduling():
    threadpool.configure(scheduling="node")
    with trace.record() as recording:
        fs.read_file(__file__)
        node.run()
    trips = of_kind(recording, "job")
    assert [trip.name for trip in trips] == ["read_file"] * 4
    assert all(one.end <= other.queued for one, other in itertools.pairwise(trips))


def test_requests_have_a_route_without_the_query_and_so_has_all_that_they_schedule():
    app = express.App()

    async def user(req, res):
        await asyncio.sleep(0.001)
        node.set_timeout(lambda: res.send("hello"), 1)

    app.get("/users/:name", user)
    with trace.record() as recording:
        serve_and_fetch(app, "GET /users/ann?token=secret", "GET /missing")
    assert [(event.name, event.status) for event in of_kind(recording, "request")] == [
        ("GET /users/ann", 200),
        ("GET /missing", 404),
    ]
    routes = [(short(event), event.route) for event in of_kind(recording, "callback")]
    assert routes.count(("user", "GET /users/ann")) == 2
    assert ("<lambda>", "GET /users/ann") in routes
    assert {route for name, route in routes if name == "main"} == {None}


def test_each_of_an_apps_plain_handlers_is_a_callback():
    def middleware(req, res, next):
        next()

    def page(req, res):
        res.send("hello")

    app = express.App().use(middleware).get("/", page)
    with trace.record() as recording:
        serve_and_fetch(app, "GET /")
    handlers = [event for event in of_kind(recording, "callback") if event.route == "GET /"]
    assert sorted(map(short, handlers)) == ["middleware", "page"]


def test_a_request_that_gets_no_answer_has_no_status():
    with trace.record() as recording, pytest.raises(ConnectionError):
        serve_and_fetch(lambda req, res: req.socket.destroy(), "GET /gone")
    assert {(event.name, event.status) for event in of_kind(recording, "request")} == {
        ("GET /gone", None)
    }


@pytest.mark.limit("trace: a recording's events")
def test_a_full_buffer_keeps_the_latest_and_says_what_it_dropped(tmp_path):
    def early(): ...
    def late(): ...

    with trace.record() as whole, trace.record(capacity=50) as recording:
        for callback in [early] * 100 + [late] * 100:
            node.set_immediate(callback)
        node.run()
    assert {short(event) for event in of_kind(recording, "callback")} == {"late"}
    assert (len(recording), whole.dropped, len(of_kind(whole, "callback"))) == (50, 0, 200)
    assert recording.dropped > 150
    for shown in (str(recording), repr(recording), recording._repr_html_()):
        assert f"dropped {recording.dropped} earlier events" in shown
    recording.save(tmp_path / "trace.json")
    saved = json.loads((tmp_path / "trace.json").read_text())
    assert saved["otherData"]["dropped"] == recording.dropped


def test_it_can_begin_be_read_and_end_inside_callbacks():
    def inner(): ...

    async def main():
        with trace.record() as recording:
            node.set_immediate(inner)
            await node.sleep(2)
            await node.sleep(2)
            assert "inner" in map(short, recording.events)
        count = len(recording)
        node.set_immediate(inner)
        await node.sleep(2)
        assert len(recording.stop()) == count
        assert all(0 <= each.start <= each.end <= recording.duration for each in recording.events)

    node.run(main())


def test_a_recording_keeps_no_callback_alive():
    class Listener:
        def hear(self): ...

    listener = Listener()
    reference = weakref.ref(listener)
    with trace.record() as recording:
        node.set_immediate(listener.hear)
        del listener
        node.run()
        gc.collect()
        assert reference() is None
    assert "hear" in map(short, recording.events)


def test_each_thread_has_its_own_and_one_that_ends_stops_it():
    def there(): ...

    def work():
        recordings.append(trace.record())
        started.set()
        may_go_on.wait()
        node.set_immediate(there)
        node.run()

    recordings, started, may_go_on = [], threading.Event(), threading.Event()
    with trace.record() as here:
        thread = threading.Thread(target=work)
        thread.start()
        started.wait()
        try:
            with pytest.raises(RuntimeError, match="only the thread that began"):
                recordings[0].stop()
        finally:
            may_go_on.set()
            thread.join()
    assert here.events == []
    assert [short(event) for event in of_kind(recordings[0], "callback")] == ["there"]


@pytest.fixture
def busy_recording():
    def hostile(req, res):
        hashes = [crypto.pbkdf2("a", "b", 20_000, 64, "sha512") for _ in range(2)]
        node.Promise.all(hashes).then(lambda: res.end())

    hostile.__code__ = hostile.__code__.replace(co_qualname='<script>"$\\x{$é')
    threadpool.configure(size=1)
    with trace.record() as recording:
        serve_and_fetch(hostile, "GET /a&b'$x_$")
    return recording


def test_the_frame_has_the_events(busy_recording):
    frame = busy_recording.frame()
    assert list(frame.columns) == list(trace.Event._fields)
    rows = frame.astype(object).where(frame.notna(), None).itertuples(index=False)
    assert [tuple(row) for row in rows] == busy_recording.events


def test_the_saved_file_is_a_chrome_trace(busy_recording, tmp_path):
    busy_recording.save(tmp_path / "trace.json")
    saved = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    tracks = {each["tid"]: each["args"]["name"] for each in saved if each["name"] == "thread_name"}
    slices = [
        (each["name"], tracks[each["tid"]], round(each["ts"] * 1e3), round(each["dur"] * 1e3))
        for each in saved
        if each["ph"] == "X"
    ]
    assert sorted(slices) == sorted(
        (event.name, event.thread, round(event.start * 1e6), round(event.duration * 1e6))
        for event in busy_recording.events
        if event.kind != "request"
    )
    begun, ended = ([each["id"] for each in saved if each["ph"] == edge] for edge in "be")
    assert begun == ended
    assert len(set(begun)) == 3  # the request, and two jobs in the queue


def test_the_chart_has_lanes_a_title_units_and_a_legend(busy_recording):
    figure = busy_recording.plot()
    (axes,) = figure.axes
    lanes = [label.get_text() for label in axes.get_yticklabels()]
    assert lanes[0] == "loop"
    assert lanes[1].startswith("pool-")
    assert lanes[-1] == "requests"
    assert figure.get_suptitle()
    assert "(ms)" in axes.get_xlabel()
    assert {"working", "waiting for events"} < {text.get_text() for text in figure.legends[0].texts}
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_a_crowded_chart_shows_shares():
    def again(left):
        if left:
            node.set_immediate(again, left - 1)

    with trace.record() as recording:
        again(2000)
        node.run()
    assert "share of the time" in recording.plot().legends[0].texts[-1].get_text()


def test_names_stay_text_in_a_notebook(busy_recording):
    page = busy_recording._repr_html_()
    assert "<img " in page
    assert "&lt;script&gt;" in page
    assert "/a&amp;b" in page
    assert "<script>" not in page


def test_without_the_extra_charts_ask_for_it_and_all_else_works(
    busy_recording, monkeypatch, tmp_path
):
    for name in ("pandas", "numpy", "matplotlib"):
        monkeypatch.setitem(sys.modules, name, None)
    for method in (busy_recording.frame, busy_recording.plot):
        with pytest.raises(ImportError, match=r"pip install 'pynodeloop\[lab\]'"):
            method()
    page = busy_recording._repr_html_()
    assert "2 x pbkdf2" in page
    assert "pynodeloop[lab]" in page
    assert "<script>" not in page
    busy_recording.save(tmp_path / "trace.json")


def test_the_text_timeline_fits_its_width(busy_recording):
    rows = [line for line in busy_recording.text(70).splitlines() if "|" in line]
    assert {len(row.split("|")[1]) for row in rows} == {35}
    assert max(map(len, rows)) <= 70
    assert "#" in rows[1]
    assert "=" in rows[-1]


def test_an_empty_recording_can_be_shown_in_every_way(tmp_path):
    recording = trace.record().stop()
    recording.save(tmp_path / "trace.json")
    assert json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert recording.frame().empty
    assert str(recording).startswith("0 callbacks, 0 pool jobs and 0 requests")
    assert recording._repr_html_().startswith("<img")


@pytest.mark.parametrize("capacity", [0, -1, 10**30, 1.5, "9", True])
def test_a_bad_capacity_is_refused(capacity):
    with pytest.raises((TypeError, ValueError), match="capacity must be"):
        trace.record(capacity)


def test_an_asgi_app_has_requests_routes_steps_and_stalls():
    async def app(scope, receive, send):
        await asyncio.sleep(0.001)
        time.sleep(0.15 * (scope["path"] == "/slow"))
        await send({"type": "http.response.start", "status": 201})
        await send({"type": "http.response.body"})

    async def main():
        async with asgi.Server(app, port=0, lifespan="off", log_config=None) as server:
            for path in ("/slow", "/fast"):
                await (await node.fetch(f"http://127.0.0.1:{server.address().port}{path}")).text()

    with trace.record() as recording, trace.watch(100, lambda: None) as watch:
        node.run(main())
    requests = [(event.name, event.status) for event in of_kind(recording, "request")]
    assert requests == [("GET /slow", 201), ("GET /fast", 201)]
    steps = [event.route for event in of_kind(recording, "callback") if short(event) == "app"]
    assert steps == ["GET /slow"] * 2 + ["GET /fast"] * 2
    assert ("GET /slow", app.__qualname__) in [(each.route, each.function) for each in watch.stalls]
