"""Node's form of the cluster."""

import re
from pathlib import Path

import pytest
from cluster_tools import connect, get, running, write_script
from waiting import must_end, wait_until_gone

from pynodeloop import cluster

EXAMPLE = Path(__file__).parents[2] / "examples" / "cluster.py"


@pytest.mark.parametrize("leave", ["worker.disconnect()", "cluster.disconnect()", "worker.send(0)"])
def test_events_come_in_node_s_order(run_script, leave):
    result = run_script(
        f"""
        from pynodeloop import cluster, net, process
        if cluster.is_primary:
            for name in "fork online listening message disconnect exit".split():
                cluster.on(name, lambda worker, *_, name=name: print(name, worker.id))
            worker = cluster.fork({{"COLOUR": "red"}})
            worker.on("listening", lambda: worker.send(1))
            worker.on("message", lambda message: (print(message), {leave}))
            worker.on("exit", lambda *how: print(*how, worker.exited_after_disconnect,
                                                 cluster.workers))
        else:
            net.create_server().listen(0)
            facts = [cluster.worker.id, process.env.COLOUR, process.argv[2:]]
            me = cluster.worker
            me.on("message", lambda n: me.send(facts) if n else me.disconnect())
        """,
        "argument",
    )
    assert (result.stderr, result.returncode) == ("", 0)
    assert result.stdout.splitlines() == [
        *("fork 1", "online 1", "listening 1", "message 1", "[1, 'red', ['argument']]"),
        *("disconnect 1", "exit 1", "0 None True {}"),
    ]


def test_ports_are_shared_by_rank_unless_exclusive_and_freed_with_the_last_server(run_script):
    result = run_script("""
        import socket
        from pynodeloop import cluster, events, net, process
        if cluster.is_primary:
            workers = [cluster.fork(), cluster.fork()]
            heard = [events.once(worker, "message") for worker in workers]
            (first,), (second,) = [await each for each in heard]
            print([a == b for a, b in zip(first, second)], len(set(first)))
            for worker in workers:
                worker.send("close")
                await events.once(worker, "message")
                await worker.ask("os:getpid")
                with socket.socket() as probe:
                    print(probe.connect_ex(("127.0.0.1", first[0])) == 0)
            await cluster.disconnect()
        else:
            servers = [net.create_server(lambda peer: peer.destroy()) for _ in range(4)]
            servers[0].listen(0), servers[1].listen(0), servers[2].listen(0, exclusive=True)
            ports = [server.address().port for server in servers[:3]]
            servers[3].on("error", lambda error: process.send([*ports, error.code]))
            servers[3].listen(ports[2])
            process.on("message", lambda: servers[0].close(lambda err: process.send("closed")))
    """)
    assert (result.stdout, result.stderr) == ("[True, True, False, True] 4\nTrue\nFalse\n", "")


FAMILY = """
    import os, subprocess, time
    import pynodeloop as node
    from pynodeloop import cluster, http, process
    if cluster.is_primary:
        cluster.fork().on("listening", lambda address: print(address.port, flush=True))
    else:
        def answer(req, res):
            print(os.getpid(), flush=True)
            if req.url == "/stuck":
                sum(range(10**12))  # holds the GIL, and hears no signal
            node.set_timeout(res.end, 300, "finished")
        process.on("shutdown", lambda: print("hook"))
        http.create_server(answer).listen(0)
"""


@pytest.mark.parametrize(("end", "status"), [("kill", -9), ("terminate", 0)])
def test_workers_drain_when_the_primary_ends(tmp_path, end, status):
    with running(write_script(tmp_path, FAMILY)) as primary:
        with connect(int(primary.stdout.readline())) as connection:
            connection.request("GET", "/")
            pid = int(primary.stdout.readline())
            getattr(primary, end)()
            assert connection.getresponse().read() == b"finished"
        assert (primary.stdout.read(), primary.wait()) == ("hook\n", status)
        wait_until_gone(pid)


def test_a_blocked_orphan_is_ended(tmp_path):
    env = {"PYNODELOOP_SHUTDOWN_TIMEOUT": "200"}
    with (
        running(write_script(tmp_path, FAMILY), env=env) as primary,
        connect(int(primary.stdout.readline())) as connection,
    ):
        connection.request("GET", "/stuck")
        pid = int(primary.stdout.readline())
        primary.kill()
        must_end(pid)


def test_fork_in_a_test_points_to_start():
    with pytest.raises(RuntimeError, match=r"cluster\.start\(fn"):
        cluster.fork()


@pytest.mark.parametrize(
    ("workers", "spin", "next_line"), [(4, 600_000, "Answering /fast"), (1, 300, "Done spinning")]
)
def test_the_example(workers, spin, next_line):
    with running(EXAMPLE, workers, 0, spin, env={"PYNODELOOP_SHUTDOWN_TIMEOUT": "100"}) as primary:
        (port,) = {re.search(r":(\d+)/", primary.stdout.readline())[1] for _ in range(workers)}
        with connect(int(port)) as slow:
            slow.request("GET", "/")
            assert primary.stdout.readline() == "Spinning\n"
            assert get(int(port), "/fast") == "This was fast!"
            assert primary.stdout.readline().strip() == next_line
        primary.kill()
        primary.stdout.read()  # until the workers have gone
