"""cluster.start, from callers that block: sharing, balance, reloads and output."""

import asyncio
import contextlib
import os
import signal
import socket
import threading
import time
from collections import Counter

import pytest
from cluster_tools import ask, connect, get, running, write_script
from waiting import is_alive, wait_until, wait_until_gone

from benchmarks.visitors import Visitors
from pynodeloop import cluster, http, https


def serving(text="", port=0):
    """The function is made here so that it travels by value."""

    def serve():
        def answer(req, res):
            if req.url.startswith("/block/"):
                print("blocking")
                while not os.path.exists(req.url.removeprefix("/block")):
                    time.sleep(0.01)
            req.resume().on("end", lambda: res.end(f"{text}{os.getpid()}"))

        http.create_server(answer).listen(port)

    return serve


def test_64_connections_are_spread_evenly_over_four_workers():
    with cluster.start(serving(), workers=4) as group:
        pids, shares = group.pids, []
        # A worker that the system does not schedule is rightly passed over, so a round may be off.
        while len(shares) < 10 and not (shares and 13 <= min(shares[-1]) <= max(shares[-1]) <= 19):
            with contextlib.ExitStack() as stack:
                connections = [stack.enter_context(connect(group.port)) for _ in range(64)]
                held = Counter(int(ask(each)) for each in connections)
                shares.append([held[pid] for pid in pids])
        assert 13 <= min(shares[-1]) <= max(shares[-1]) <= 19, shares
        assert group.url == f"http://127.0.0.1:{group.port}"
    assert not any(map(is_alive, pids))
    with pytest.raises(ConnectionRefusedError):
        get(group.port)


@pytest.mark.parametrize("how", ["in a handler", "by SIGSTOP"])
def test_a_blocked_worker_gets_no_connection(how, tmp_path, capsys):
    with cluster.start(serving(), workers=2) as group, contextlib.ExitStack() as stack:
        first = stack.enter_context(connect(group.port))
        blocked = ask(first)
        if how == "by SIGSTOP":
            os.kill(int(blocked), signal.SIGSTOP)
            stack.callback(os.kill, int(blocked), signal.SIGCONT)
        else:
            stack.callback((tmp_path / "go").touch)
            first.request("GET", f"/block{tmp_path}/go")
            wait_until(lambda: "blocking" in capsys.readouterr().out)
        answers = {ask(stack.enter_context(connect(group.port))) for _ in range(30)}
        assert answers == {str(pid) for pid in group.pids} - {blocked}


def test_reloads_under_load_lose_nothing_even_two_at_once():
    with cluster.start(serving(), workers=2) as group, Visitors(group.port, 8, pause=0.005) as load:
        first = group.pids
        other = threading.Thread(target=group.reload)
        other.start()
        group.reload(serving("-"))
        other.join()
        wait_until(lambda: {-pid for pid in group.pids} <= set(load.answers))
        group.scale(1)
        assert len(group.pids) == 1
        assert not any(map(is_alive, first))
    assert load.failures == []


def test_a_reload_that_fails_leaves_the_old_workers():
    with cluster.start(serving(), workers=2) as group, Visitors(group.port, 8, pause=0.005) as load:
        before = group.pids
        with pytest.raises(cluster.StartError, match="ZeroDivisionError"):
            group.reload(lambda: 1 / 0)
        assert group.pids == before
        assert int(get(group.port)) in before
    assert load.failures == []


def test_a_connection_waits_in_the_queue_for_a_killed_worker_s_successor():
    with cluster.start(serving(), workers=1) as group:
        (pid,) = group.pids
        os.kill(pid, signal.SIGKILL)
        wait_until_gone(pid)
        assert [int(get(group.port))] == group.pids != [pid]


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        with pytest.raises(cluster.StartError, match=f"cannot listen on 127.0.0.1 port {port}"):
            cluster.start(serving(port=port), workers=1)


def test_a_function_that_never_listens_is_an_error():
    with pytest.raises(cluster.StartError, match="did not listen"):
        cluster.start(lambda: None, workers=1)


def test_output_environment_questions_and_tls(capsys, credentials):
    keys = credentials()

    async def serve():
        print("é", os.environ["NODE_APP_INSTANCE"], os.environ["COLOUR"], cluster.is_worker)
        await https.create_server(**keys).listen(0)

    with cluster.start(serve, workers=2, env={"COLOUR": "red"}) as group:
        assert group.url.startswith("https://")
        assert group.ask("os:getpid") == group.pids
        with pytest.raises(RuntimeError, match=r"math domain|nonnegative"):
            group.ask("math:sqrt", -1)
    assert sorted(capsys.readouterr().out.splitlines()) == ["é 0 red True", "é 1 red True"]
    with pytest.raises(RuntimeError, match="stopped"):
        group.reload()


def test_inside_another_asyncio_loop():
    async def main():
        async with cluster.start(serving(), workers=1) as group:
            return int(get(group.port)), group.pids

    pid, pids = asyncio.run(main())
    assert pids == [pid]
    assert not is_alive(pid)


@pytest.mark.parametrize("options", [{"workers": 0}, {"workers": "2"}, {"colour": 1}])
def test_bad_options(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        cluster.start(serving(), **options)


def test_a_script_stays_up_for_its_cluster_and_drains_it_at_sigterm(tmp_path):
    source = """
        from pynodeloop import cluster, http, process
        def serve():
            process.on("shutdown", lambda: print("hook"))
            http.create_server(lambda req, res: res.end("up")).listen(0)
        print(cluster.start(serve, workers=1).port, flush=True)
    """
    with running(write_script(tmp_path, source)) as child:
        assert get(int(child.stdout.readline())) == "up"
        child.terminate()
        assert (child.stdout.read(), child.wait()) == ("hook\n", 0)
