"""Cells in a real Jupyter kernel."""

import collections
import contextlib
import http.client
import os
import re
import socket
import sys
import textwrap
import time

import pytest
from jupyter_client import KernelManager
from peer_process import free_port
from waiting import PATIENCE

PRELUDE = "import asyncio, time, pynodeloop as node; from pynodeloop import fs, http, net, process"


class Kernel:
    def __init__(self, directory):
        self.manager = KernelManager(
            connection_file=str(directory / "kernel.json"), transport="ipc", ip=str(directory / "k")
        )
        self.manager.kernel_spec.argv[0] = sys.executable
        self.manager.start_kernel(env=os.environ | {"IPYTHONDIR": str(directory)}, cwd=directory)
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(PATIENCE)
        self.shown = collections.defaultdict(str)
        self.finished = set()
        self.run(PRELUDE)

    def close(self):
        self.client.stop_channels()
        if self.manager.has_kernel:
            self.manager.shutdown_kernel(now=True)
        self.manager.context.term()

    def begin(self, source):
        return self.client.execute(textwrap.dedent(source), stop_on_error=False)

    def _read(self):
        message = self.client.get_iopub_msg(timeout=PATIENCE)
        cell, content = message["parent_header"].get("msg_id"), message["content"]
        if content.get("execution_state") == "idle":
            self.finished.add(cell)
        self.shown[cell] += (
            content.get("text", "")
            + content.get("data", {}).get("text/plain", "")
            + content.get("ename", "")
        )

    def expect(self, cell, text):
        while text not in self.shown[cell]:
            self._read()

    def finish(self, cell):
        while cell not in self.finished:
            self._read()
        return self.shown[cell].strip()

    def run(self, source):
        return self.finish(self.begin(source))


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    with contextlib.closing(Kernel(tmp_path_factory.mktemp("k"))) as started:
        yield started


@pytest.fixture
def port():
    return free_port()


def get(port):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, PATIENCE)) as client:
        client.request("GET", "/")
        return client.getresponse().read().decode()


def serving(answer, port):
    return f"server = http.create_server(lambda req, res: res.end({answer!r})).listen({port})\n"


def test_a_cell_awaits(kernel):
    assert kernel.run("await fs.write_file('a', 'é'); await fs.read_file('a', 'utf8')") == "'é'"
    assert kernel.run("await fs.read_file('absent')") == "FileNotFoundError"


@pytest.mark.parametrize("before", ["", "await node.sleep(1)"])
def test_run_waits_for_its_own_cell_only(kernel, port, before):
    kernel.run(
        serving("old", port)
        + "def spin(): global spinning; spinning = node.set_immediate(spin)\n"
        + "spin(); ticking = node.set_interval(int, 1); waiting = asyncio.Event()\n"
        + f"node.spawn(waiting.wait()); await (await node.fetch('http://127.0.0.1:{port}')).text()"
    )
    cell = kernel.begin(f"""
        {before}
        async def last():
            await asyncio.sleep(0.01)
            print(await fs.read_file('/dev/null'))
        def ask():  # over the connection that the earlier cell left in the pool
            node.fetch('http://127.0.0.1:{port}').then(lambda r: r.text()).then(print).then(last)
        node.set_timeout(ask, 10)
        node.run()
        print('after')
    """)
    queued = kernel.begin("print('next'); node.run(node.sleep(1, 5))")
    assert kernel.finish(cell).split() == ["old", "b''", "after"]
    assert kernel.finish(queued).split() == ["next", "5"]
    kernel.run("node.clear_immediate(spinning); ticking.close(); waiting.set(); server.close()")


@pytest.mark.parametrize(
    ("waiting", "error"),
    [
        ("node.run()", "KeyboardInterrupt"),
        ("await node.sleep(1); node.run()", "KeyboardInterrupt"),
        ("node.run(asyncio.sleep(600))", "KeyboardInterrupt"),
        ("await node.sleep(600_000, ref=False)", "CancelledError"),
    ],
)
def test_the_interrupt_ends_the_cell_and_leaves_its_server(kernel, port, waiting, error):
    ready = "node.set_timeout(lambda: print('ready', flush=True), 50)\n"
    cell = kernel.begin(serving("alive", port) + ready + waiting)
    kernel.expect(cell, "ready")
    assert get(port) == "alive"
    kernel.manager.interrupt_kernel()
    assert kernel.finish(cell).split() == ["ready", error]
    assert get(port) == "alive"
    assert kernel.run("server.close(); await node.sleep(1, 2)") == "2"


def test_the_interrupt_reaches_a_cell_that_awaits_in_an_idle_kernel(kernel):
    cell = kernel.begin("print('ready', flush=True); await node.sleep(600_000)")
    kernel.expect(cell, "ready")
    time.sleep(0.5)  # for the kernel's own timers to run out
    kernel.manager.interrupt_kernel()
    assert kernel.finish(cell).split() == ["ready", "CancelledError"]
    assert kernel.run("[held for held in process.active_handles() if 'Timeout' in held]") == "[]"


def test_the_last_run_of_a_server_cell_answers(kernel, port):
    shown = [kernel.run(serving(str(run), port)) for run in range(3)]
    assert shown == ["", *[f"pynodeloop: replaced an earlier cell's server on port {port}"] * 2]
    assert get(port) == "2"
    kernel.run("await server.close()")


def test_two_servers_of_one_cell_still_clash(kernel, port):
    assert kernel.run(serving("a", port) + f"await net.create_server().listen({port})") == "OSError"
    assert get(port) == "a"
    kernel.run("await server.close()")


def test_a_handler_uses_a_cells_queue_and_prints_into_its_own_cell(kernel, port):
    kernel.run("queue = asyncio.Queue()")
    cell = kernel.begin(f"""
        async def answer(req, res):
            print('asked')
            res.end(await queue.get())
        server = await http.create_server(answer).listen({port})
    """)
    asking = f"reply = node.fetch('http://127.0.0.1:{port}')"
    assert kernel.run(asking) == ""
    kernel.expect(cell, "asked")
    assert kernel.run("queue.put_nowait('item'); await (await reply).text()") == "'item'"
    kernel.run("await server.close()")


@pytest.mark.parametrize("write", ["print('tick')", "process.stdout.write('tick\\n')"])
def test_an_intervals_output_stays_with_its_cell(kernel, write):
    cell = kernel.begin(f"ticking = node.set_interval(lambda: {write}, 5)")
    for waiting in "await node.sleep(30)", "node.run(node.sleep(30))":
        assert kernel.run(f"{waiting}; _ = process.stdout.write('mine')") == "mine"
    kernel.run("ticking.close()")
    kernel.expect(cell, "tick\ntick\n")


@pytest.mark.parametrize(
    ("callback", "name"),
    [("1 / 0", "ZeroDivisionError"), ("__import__('sys').exit()", "SystemExit")],
)
def test_an_uncaught_error_is_printed_and_the_kernel_goes_on(kernel, callback, name):
    cell = kernel.begin(f"timer = node.set_timeout(lambda: {callback}, 20)")
    kernel.expect(cell, name)
    assert kernel.run("await node.sleep(1, 2)") == "2"


def test_an_idle_kernel_takes_no_turns(kernel, port):
    kernel.run(serving("", port) + "await node.sleep(1); turns = node.get_loop().turns")
    time.sleep(0.3)
    assert int(kernel.run("node.get_loop().turns - turns")) <= 3
    kernel.run("await server.close()")


def test_a_worker_runs_a_function_from_a_cell(kernel):
    kernel.run("from pynodeloop.worker_threads import WorkerPool\ndef double(x): return 2 * x")
    shown = kernel.run("""
        import threading
        lock = threading.Lock()
        async with WorkerPool(1) as pool:
            print(await pool.run(double, 21))
            try:
                await pool.run(lambda: lock.locked())
            except Exception as error:
                print(error)
    """)
    assert re.fullmatch(r"42\n.*lock.*", shown, re.S)


def test_shutting_down_frees_the_port(tmp_path_factory, port):
    with contextlib.closing(Kernel(tmp_path_factory.mktemp("k"))) as kernel:
        cell = kernel.begin(serving("up", port) + "print('ready', flush=True); node.run()")
        kernel.expect(cell, "ready")
        assert get(port) == "up"
        process = kernel.manager.provisioner.process
        kernel.manager.shutdown_wait_time = PATIENCE
        kernel.manager.shutdown_kernel()
        assert process.returncode == 0
    socket.create_server(("127.0.0.1", port)).close()


def test_a_pool_outlives_an_interrupt_and_explains_a_cells_mistakes(kernel):
    kernel.run("""
        import threading
        from pynodeloop import worker_threads
        pool, lock = worker_threads.WorkerPool(1), threading.Lock()
        def who(): print("from the worker"); return worker_threads.thread_id
        def divide(): return 1 / 0
    """)
    kernel.expect(kernel.begin("first = await pool.run(who)"), "from the worker")
    cell = kernel.begin("print('waiting', flush=True)\nwhile True: time.sleep(0.01)")
    kernel.expect(cell, "waiting")
    kernel.manager.interrupt_kernel()
    assert "KeyboardInterrupt" in kernel.finish(cell)
    assert "True" in kernel.run("print(await pool.run(who) == first)")
    assert "return 1 / 0" in kernel.run(
        "await pool.run(divide).catch(lambda e: print(e.__cause__))"
    )
    assert kernel.run("pool.run(lambda: lock)") == "DataCloneError"
    kernel.run("await pool.close()")


def test_a_cluster_in_a_kernel(tmp_path, port):
    def start(answer):
        return (
            "from pynodeloop import cluster\n"
            f"def serve(): print('up'); {serving(answer, port)}"
            "group = cluster.start(serve, workers=1)"
        )

    with contextlib.closing(Kernel(tmp_path)) as kernel:
        kernel.run(serving("plain", port))
        for answer in "first", "second":
            cell = kernel.begin(start(answer))
            assert "replaced" in kernel.finish(cell)
            kernel.expect(cell, "up")
            assert get(port) == answer
        pids = kernel.run("group.pids")
        cell = kernel.begin("print('asleep', flush=True); time.sleep(60)")
        kernel.expect(cell, "asleep")
        kernel.manager.interrupt_kernel()
        assert "KeyboardInterrupt" in kernel.finish(cell)
        assert (kernel.run("group.pids"), get(port)) == (pids, "second")
        assert kernel.run("cluster.fork()") == "RuntimeError"
    deadline = time.monotonic() + PATIENCE
    with pytest.raises(ConnectionRefusedError):  # noqa: PT012
        while time.monotonic() < deadline:
            with contextlib.suppress(ConnectionResetError):
                get(port)
