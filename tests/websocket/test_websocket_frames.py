"""Frames, violations, closing and flow control, at both ends, against a raw socket."""

import asyncio
import gc
import random
import weakref

import pytest
from holdings import resident_bytes
from on_the_loop import on_loop, turns, until
from raw_http import MIB
from raw_websocket import (
    BINARY,
    CLOSE,
    MORE,
    PING,
    PONG,
    TEXT,
    VIOLATIONS,
    closed,
    echo,
    pair,
    record,
)

import pynodeloop as node
from pynodeloop import process
from pynodeloop.events import once
from pynodeloop.websocket import ProtocolError

both_sides = pytest.mark.parametrize("side", ["server", "client"])


@both_sides
@pytest.mark.parametrize(("frames", "close_code", "code"), VIOLATIONS)
@on_loop
async def test_violation(side, frames, close_code, code):
    async with pair(side, max_payload=1000) as (ws, peer):
        events = record(ws)
        wrong = b"".join(peer.frame(opcode, data, **options) for opcode, data, options in frames)
        await peer.send(peer.frame(TEXT, b"before") + wrong)
        assert await peer.read_frame() == (CLOSE, close_code.to_bytes(2))
        assert await peer.rest() == b""
        await peer.send(peer.frame(TEXT, b"after"))
        peer.close()
        await closed(ws)
    message, (_, error), close = events
    assert (message, close) == (("message", "before", False), ("close", 1006, ""))
    assert (type(error), error.close_code) == (ProtocolError, close_code)
    assert error.code == f"WS_ERR_{code}"


@both_sides
@on_loop
async def test_wrong_masking_is_raised_by_iteration(side):
    async with pair(side) as (ws, peer):
        await peer.send(peer.frame(TEXT, b"a", masked=not peer.masked))
        peer.half_close()
        with pytest.raises(ProtocolError, match="masked"):
            await anext(aiter(ws))


@both_sides
@pytest.mark.parametrize("seed", range(4))
@on_loop
async def test_messages_survive_any_fragments_and_any_splits(side, seed):
    rng = random.Random(seed)
    async with pair(side, auto_pong=False) as (ws, peer):
        events, due, stream = record(ws), [], b""
        for size in rng.choices([0, 1, 3, 40, 125, 126, 300], k=25):
            message = rng.choice([rng.randbytes(size), "".join(rng.choices("aé€😀", k=size))])
            opcode, data = (TEXT, message.encode()) if type(message) is str else (BINARY, message)
            while rng.random() < 0.5:
                cut = rng.randint(0, len(data))
                stream += peer.frame(opcode, data[:cut], fin=False) + peer.frame(PING, data[:5])
                due.append(("ping", data[:5]))
                opcode, data = MORE, data[cut:]
            stream += peer.frame(opcode, data)
            due.append(("message", message, type(message) is bytes))
        while stream:
            cut = rng.choice([1, 1, 2, 3, 7, 100])
            await peer.send(stream[:cut])
            await turns(1)
            stream = stream[cut:]
        await until(lambda: len(events) == len(due))
        assert events == due
        assert not await peer.has_input()


@both_sides
@on_loop
async def test_the_limit_is_exact_and_spares_control_frames(side):
    async with pair(side, max_payload=4) as (ws, peer):
        echo(ws)
        await peer.send(peer.frame(TEXT, b"abcd", fin=False) + peer.frame(PING, b"x" * 125))
        await peer.send(peer.frame(MORE))
        assert await peer.read_frame() == (PONG, b"x" * 125)
        assert await peer.read_frame() == (TEXT, b"abcd")


@both_sides
@on_loop
async def test_what_is_sent(side):
    async with pair(side) as (ws, peer):
        ws.send("é")
        ws.send(memoryview(b"abcd")[::2])
        ws.send("raw", binary=True)
        ws.send(b"one", binary=False, fin=False)
        ws.ping("p")
        ws.send(b"two")
        assert await node.Promise(lambda resolve: ws.pong(b"q", resolve)) is None
        assert [(*await peer.read_frame(), peer.fin) for _ in range(7)] == [
            (TEXT, "é".encode(), True),
            (BINARY, b"ac", True),
            (BINARY, b"raw", True),
            (TEXT, b"one", False),
            (PING, b"p", True),
            (MORE, b"two", True),
            (PONG, b"q", True),
        ]


@on_loop
async def test_a_client_masks_each_frame_anew():
    async with pair("client") as (ws, peer):
        keys = set()
        for _ in range(100):
            ws.send("a")
            await peer.read_frame()
            keys.add(peer.key)
        assert len(keys) > 97


@pytest.mark.parametrize(
    ("method", "args", "error", "words"),
    [
        ("send", [1], TypeError, "data must be"),
        ("send", ["\ud800"], UnicodeError, "surrogates"),
        ("send", ["a", 1], TypeError, "callback"),
        ("ping", ["é" * 63], ValueError, "125 bytes"),
        ("close", [1005], ValueError, "code must be"),
        ("close", [None, "why"], TypeError, "code must be"),
        ("close", [1000, "é" * 62], ValueError, "123 bytes"),
    ],
)
@on_loop
async def test_a_wrong_call_sends_nothing(method, args, error, words):
    async with pair("server") as (ws, peer):
        with pytest.raises(error, match=words):
            getattr(ws, method)(*args)
        ws.send("next")
        assert await peer.read_frame() == (TEXT, b"next")


@on_loop
async def test_another_thread_is_refused():
    async with pair("server") as (ws, _):
        with pytest.raises(RuntimeError, match="thread"):
            await asyncio.to_thread(ws.send, "a")


@both_sides
@pytest.mark.parametrize(("payload", "outcome"), [(b"", (1005, "")), (b"\x0f\xa0no", (4000, "no"))])
@pytest.mark.parametrize("style", ["event", "iteration"])
@on_loop
async def test_replies_go_out_before_the_answer_to_a_close(side, payload, outcome, style):
    async def echo_by_iteration(ws):
        async for data in ws:
            ws.send(data)

    async with pair(side) as (ws, peer):
        node.Promise.resolve({"event": echo, "iteration": echo_by_iteration}[style](ws))
        await peer.send(peer.frame(TEXT, b"a") + peer.frame(CLOSE, payload) + peer.frame(TEXT))
        assert await peer.read_frame() == (TEXT, b"a")
        assert await peer.read_frame() == (CLOSE, payload)
        assert await peer.rest() == b""
        peer.close()
        assert tuple(await once(ws, "close")) == outcome


@both_sides
@on_loop
async def test_while_closing_it_receives_and_refuses_to_send(side):
    async with pair(side) as (ws, peer):
        events = record(ws.close(1000, "bye"))
        assert (ws.ready_state, ws.send("late")) == (ws.CLOSING, False)
        error = await node.Promise(lambda resolve: ws.send("late", resolve))
        assert type(error) is BrokenPipeError
        with pytest.raises(BrokenPipeError):
            await ws.drain()
        await peer.send(peer.frame(TEXT, b"last") + peer.frame(CLOSE, b"\x03\xe8"))
        assert await peer.read_frame() == (CLOSE, b"\x03\xe8bye")
        assert await peer.rest() == b""
        peer.close()
        await ws
        assert events == [("message", "last", False), ("close", 1000, "")]


@both_sides
@pytest.mark.parametrize(("answers", "code"), [(False, 1006), (True, 1000)])
async def test_the_deadline_ends_a_peer_that_lingers(node_clock, side, answers, code):
    async with pair(side, close_timeout=50) as (ws, peer):
        ws.close()
        if answers:
            await peer.send(peer.frame(CLOSE, b"\x03\xe8"))
        assert (await ws).close_code == code


@both_sides
@pytest.mark.parametrize("how", ["close", "reset", "half_close"])
@on_loop
async def test_a_cut_is_an_error_after_the_whole_messages(side, how):
    async with pair(side) as (ws, peer):
        await peer.send(peer.frame(TEXT, b"whole") + peer.frame(TEXT, b"short")[:-1])
        await turns()
        getattr(peer, how)()
        messages = aiter(ws)
        assert await anext(messages) == "whole"
        with pytest.raises(ConnectionResetError):
            await anext(messages)
        assert ws.close_code == 1006


@both_sides
@on_loop
async def test_pause_holds_messages_and_the_end(side):
    async with pair(side) as (ws, peer):
        events = record(ws.once("message", ws.pause))
        await peer.send(peer.frame(TEXT, b"a") + peer.frame(TEXT, b"b") + peer.frame(CLOSE))
        peer.half_close()
        await turns()
        assert (ws.is_paused, events) == (True, [("message", "a", False)])
        await closed(ws.resume())
        assert events[1:] == [("message", "b", False), ("close", 1005, "")]


@both_sides
@on_loop
async def test_what_a_pause_held_is_delivered_when_the_socket_fails(side):
    async with pair(side) as (ws, peer):
        events = record(ws.once("message", ws.pause))
        await peer.send(peer.frame(TEXT, b"a") + peer.frame(TEXT, b"b"))
        await until(lambda: events)
        peer.reset()
        ws.send("into the void")
        await closed(ws)
        assert [event[1] for event in events] == ["a", "b", 1006]


@on_loop
async def test_messages_go_on_after_a_clients_listener_raises():
    errors = []
    process.on("uncaughtException", lambda error: errors.append(error.args))
    async with pair("client") as (ws, peer):
        ws.on("message", lambda data: {}[data])
        await peer.send(peer.frame(TEXT, b"a") + peer.frame(TEXT, b"b"))
        await until(lambda: len(errors) == 2)
        assert errors == [("a",), ("b",)]


@on_loop
async def test_terminate_delivers_no_more_and_keeps_earlier_replies():
    async with pair("server") as (ws, peer):
        events = record(ws.on("message", lambda: (ws.send("bye"), ws.terminate())))
        await peer.send(peer.frame(TEXT, b"a") + peer.frame(TEXT, b"b"))
        assert await peer.rest() == b"\x81\x03bye"
        await ws
        assert events == [("message", "a", False), ("close", 1006, "")]


@both_sides
@pytest.mark.parametrize("count", [3, 5000])
@on_loop
async def test_messages_wait_for_a_late_listener(side, count):
    async with pair(side) as (ws, peer):
        await peer.send(b"".join(peer.frame(TEXT, b"%d" % n) for n in range(count)))
        await turns()
        assert await once(ws, "message") == ["0", False]
        events = record(ws)
        await until(lambda: len(events) == count - 1)
        assert [int(event[1]) for event in events] == list(range(1, count))


@on_loop
async def test_iteration_and_a_listener_each_see_a_message_once():
    async with pair("server") as (ws, peer):
        events = record(ws)
        await peer.send(b"".join(peer.frame(TEXT, b"%d" % n) for n in range(3000)))
        async for message in ws:
            assert message == "0"
            await turns()
            break
        await until(lambda: len(events) == 3000)
        assert [int(event[1]) for event in events] == list(range(3000))


@on_loop
async def test_a_cancelled_wait_loses_nothing():
    async with pair("client") as (ws, peer):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(aiter(ws)), 0.001)
        await peer.send(peer.frame(TEXT, b"a"))
        assert await anext(aiter(ws)) == "a"


@on_loop
async def test_unread_messages_do_not_hide_the_close_frame():
    async with pair("client") as (ws, peer):
        async with ws:
            await peer.send(peer.frame(TEXT, b"a") * 5000 + peer.frame(CLOSE, b"\x03\xe8"))
            peer.half_close()
            async for _ in ws:
                await turns()
                break
        assert ws.close_code == 1000


@on_loop
async def test_a_flood_of_frames_lets_the_loop_turn(loop):
    async with pair("server") as (ws, peer):
        seen = []
        ws.on("message", lambda: seen.append(loop.turns))
        await peer.send(peer.frame(TEXT) * 10_000)
        await until(lambda: len(seen) == 10_000)
        assert len(set(seen)) >= 5


@pytest.mark.parametrize(
    ("side", "prepare", "size"),
    [
        ("server", echo, 16_384),
        ("server", echo, 20),
        ("server", lambda ws: ws.pause(), 16_384),
        ("client", lambda ws: ws.pause(), 16_384),
        ("server", lambda ws: None, 16_384),
        ("client", lambda ws: None, 0),
    ],
)
@on_loop
@pytest.mark.measures_memory
async def test_a_peer_that_only_sends_is_paused(side, prepare, size):
    async with pair(side) as (ws, peer):
        prepare(ws)
        one = peer.frame(BINARY, bytes(size))
        before = resident_bytes()
        assert await peer.send_until_paused(one * (MIB // len(one)), 128 * MIB) < 128 * MIB
        assert resident_bytes() - before < 16 * MIB


@on_loop
async def test_echoes_resume_when_the_peer_reads():
    async with pair("server") as (ws, peer):
        echo(ws)
        sending = asyncio.ensure_future(peer.send(peer.frame(BINARY, bytes(MIB)) * 24))
        await until(lambda: ws.buffered_amount)
        for _ in range(24):
            assert await peer.read_frame() == (BINARY, bytes(MIB))
        await sending


@both_sides
@on_loop
async def test_pongs_do_not_pile_up_and_the_last_is_sent(side):
    async with pair(side) as (ws, peer):
        while ws.send(bytes(60_000)):
            pass
        buffered, pings = ws.buffered_amount, []
        ws.on("ping", lambda data: pings.append(data))
        await peer.send(peer.frame(PING, bytes(125)) * 20_000 + peer.frame(PING, b"last"))
        await until(lambda: pings[-1:] == [b"last"])
        assert ws.buffered_amount <= buffered + 65_536
        while (answer := await peer.read_frame()) != (PONG, b"last"):
            assert answer[0] in (BINARY, PONG)


@both_sides
@on_loop
@pytest.mark.measures_memory
async def test_drain_waits_for_a_peer_that_does_not_read_and_raises_when_it_leaves(side):
    async def flood(ws):
        while True:
            ws.send(bytes(65_536))
            await ws.drain()

    async with pair(side) as (ws, peer):
        before = resident_bytes()
        flooding = asyncio.ensure_future(flood(ws))
        await turns(200)
        assert 0 < ws.buffered_amount < MIB
        assert resident_bytes() - before < 16 * MIB
        peer.reset()
        with pytest.raises(ConnectionError):
            await flooding


@on_loop
async def test_an_announced_length_reserves_little():
    async with pair("server", max_payload=0) as (ws, peer):
        await peer.send(peer.frame(BINARY, b"abc", length=2**60))
        await turns()
        assert ws.ready_state == ws.OPEN


@both_sides
def test_a_closed_websocket_is_freed(side):
    async def use():
        async with pair(side) as (ws, peer):
            echo(ws)
            await peer.send(peer.frame(TEXT, b"a") + peer.frame(TEXT, b"b", fin=False))
            await peer.read_frame()
            return weakref.ref(ws)

    reference = node.run(use())
    gc.collect()
    assert reference() is None


@on_loop
async def test_bytes_sent_as_text_must_be_utf_8():
    async with pair("server") as (ws, peer):
        with pytest.raises(UnicodeDecodeError):
            ws.send(b"\xff", binary=False)
        ws.send(b"\xc3", binary=False, fin=False)
        ws.send(b"\xa9", binary=False)
        assert [await peer.read_frame() for _ in range(2)] == [(TEXT, b"\xc3"), (MORE, b"\xa9")]


@on_loop
async def test_messages_after_close_have_no_gap():
    async with pair("server") as (ws, peer):
        ws.close()
        pinged = node.Promise(lambda resolve: ws.once("ping", resolve))
        await peer.send(b"".join(peer.frame(TEXT, b"%d" % n) for n in range(1100)))
        await peer.send(peer.frame(PING))
        await pinged
        await peer.send(peer.frame(TEXT, b"1100") + peer.frame(CLOSE))
        peer.half_close()
        assert [int(message) async for message in ws] == list(range(1024))
