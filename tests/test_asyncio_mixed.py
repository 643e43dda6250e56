"""asyncio's sockets and callbacks beside the rest: Node-style work, hosts, watches, fake clocks."""

import asyncio
import time

import pytest

import pynodeloop as node
from pynodeloop import events, fs, http, trace

HOST = "127.0.0.1"


@pytest.fixture(params=["polled by the turn", "polled by libuv"])
def run(request):
    async def main(coroutine):
        if request.param == "polled by libuv":
            await node.sleep(1)
        return await coroutine

    return lambda coroutine: node.run(main(coroutine))


def test_a_handler_that_reads_a_socket_leaves_pipelined_requests_whole(pair):
    async def main():
        async def handle(request, response):
            pair[1].sendall(bytes(1000))
            await asyncio.get_running_loop().sock_recv(pair[0], 1000)
            response.end(f"<{request.url}>")

        def handle_at_once(request, response):
            node.spawn(handle(request, response))

        server = http.create_server(handle_at_once).listen(0, HOST)
        await events.once(server, "listening")
        reader, writer = await asyncio.open_connection(HOST, server.address().port)
        writer.write(
            b"GET /one HTTP/1.1\r\nHost: a\r\n\r\n"
            b"GET /two HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n"
        )
        answers = await reader.read()
        writer.close()
        server.close()
        return answers

    answers = node.run(main())
    assert b"</one>" in answers
    assert answers.endswith(b"</two>")


@pytest.mark.parametrize("work", ["soon", "later", "reader"])
def test_a_resting_guest_wakes_for_asyncios_calls(work, pair):
    async def main():
        await node.sleep(1)
        guest, done = node.get_loop(), asyncio.get_running_loop().create_future()
        turns = None
        while turns != (turns := guest.turns):
            await asyncio.sleep(0.02)
        if work == "soon":
            guest.call_soon(done.set_result, None)
        elif work == "later":
            guest.call_later(0.01, done.set_result, None)
        else:
            guest.add_reader(pair[0], lambda: done.set_result(guest.remove_reader(pair[0])))
            pair[1].send(b"x")
        await asyncio.wait_for(done, 10)

    asyncio.run(main())


def test_node_style_work_may_begin_inside_a_reader(run, pair):
    async def main():
        reader, writer = await asyncio.open_connection(sock=pair[0])
        pair[1].send(b"1")
        seen = await reader.read(1)
        node.set_timeout(pair[1].send, 1, b"2")
        seen += await reader.read(1)
        await fs.stat(__file__)
        await asyncio.to_thread(pair[1].send, b"3")
        seen += await reader.read(1)
        writer.close()
        return seen

    assert run(main()) == b"123"


def test_a_watch_and_a_trace_name_a_protocol_that_stalls(run, pair):
    class Slow(asyncio.Protocol):
        def data_received(self, data):
            time.sleep(0.3)
            self.done.set_result(None)

    async def main():
        loop = asyncio.get_running_loop()
        transport, protocol = await loop.create_connection(Slow, sock=pair[0])
        protocol.done = loop.create_future()
        loop.call_later(0.3, pair[1].send, b"x")
        await protocol.done
        transport.close()

    stalls = []
    with trace.watch(100, stalls.append), trace.record() as recording:
        run(main())
    assert any("data_received" in str(stall) for stall in stalls)
    assert any(event.name.endswith("Slow.data_received") for event in recording.events)


def test_a_fake_clock_stands_still_while_a_socket_has_data(node_clock, run, pair):
    async def main():
        loop = asyncio.get_running_loop()
        reader, writer = await asyncio.open_connection(sock=pair[0])
        began = loop.time()
        loop.call_later(3600, pair[1].send, b"x")
        await asyncio.wait_for(reader.read(1), 7200)
        writer.close()
        return loop.time() - began

    assert run(main()) == pytest.approx(3600)


def test_a_loop_that_is_busy_in_c_alone_still_sees_signals(run_script):
    source = """
        import functools, signal, pynodeloop

        loop = pynodeloop.new_event_loop()
        again = functools.partial(int)
        again.__setstate__((loop.call_soon, (again,), {}, None))
        again()
        signal.signal(signal.SIGALRM, lambda *_: loop.stop())
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        loop.run_forever()
        loop.close()
        print("stopped")
    """
    assert run_script(source, command=False).stdout == "stopped\n"


def test_threads_queue_callbacks_with_or_without_a_gil(run_script):
    source = """
        import asyncio, threading, pynodeloop

        def feed(loop, seen):
            for number in range(5000):
                loop.call_soon_threadsafe(seen.append, number)

        async def main():
            lists = [[], [], []]
            for seen in lists:
                threading.Thread(target=feed, args=(asyncio.get_running_loop(), seen)).start()
            while threading.active_count() > 1:
                await asyncio.gather(*[asyncio.sleep(0) for _ in range(20)])
            await asyncio.sleep(0)
            print(lists == [list(range(5000))] * 3)

        pynodeloop.run(main())
    """
    assert run_script(source, command=False).stdout == "True\n"
