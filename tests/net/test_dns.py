import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import pynodeloop as node
from pynodeloop import dns, threadpool


@pytest.fixture(scope="module")
def mock_resolver(tmp_path_factory):
    library = tmp_path_factory.mktemp("resolver") / "resolver.so"
    source = Path(__file__).with_name("slow_resolver.c")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library], check=True)
    environment = os.environ | {"LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {library}"}
    # Only the mock fails to know a literal address. Without it, names would go to a real resolver.
    probe = [sys.executable, "-c", "import socket; socket.getaddrinfo('127.0.0.1', 0)"]
    assert b"gaierror" in subprocess.run(probe, env=environment, capture_output=True).stderr
    return environment


def test_lookup_agrees_with_getaddrinfo():
    expected = [each[4][0] for each in socket.getaddrinfo("localhost", 0, type=socket.SOCK_STREAM)]
    assert [each.address for each in node.run(dns.lookup("localhost", all=True))] == expected
    assert node.run(dns.lookup("localhost", 4)) == ("127.0.0.1", 4)
    assert threadpool.stats().recent[-1].thread.startswith("dns")


def test_lookup_by_callback():
    seen = []
    assert dns.lookup("::1", lambda err, found: seen.append((err, found.family))) is None
    node.run()
    assert seen == [(None, 6)]


def test_lookup_service_agrees_with_getnameinfo():
    assert node.run(dns.lookup_service("127.0.0.1", 22)) == socket.getnameinfo(("127.0.0.1", 22), 0)


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda: dns.lookup(""), "hostname"),
        (lambda: dns.lookup(5), "hostname"),
        (lambda: dns.lookup("a" * 2000), "hostname"),
        (lambda: dns.lookup("localhost", 5), "family"),
        (lambda: dns.lookup_service("localhost", 1), "address"),
        (lambda: dns.lookup_service("127.0.0.1", -1), "port"),
    ],
)
def test_a_bad_argument_is_named(call, named):
    with pytest.raises((TypeError, ValueError), match=named):
        call()


def test_an_unknown_name_is_enotfound(run_script, mock_resolver):
    result = run_script(
        """
        from pynodeloop import dns, net
        show = lambda error: print(type(error).__name__, error.code, error.hostname)
        await dns.lookup("bücher.test").catch(show)
        net.connect(80, "nowhere.test").on("error", show)
        """,
        env=mock_resolver,
    )
    assert result.stdout.splitlines() == [
        "gaierror ENOTFOUND xn--bcher-kva.test",
        "gaierror ENOTFOUND nowhere.test",
    ]


def test_stalled_lookups_hold_up_neither_files_nor_connections(run_script, mock_resolver):
    result = run_script(
        """
        import os
        import pynodeloop as node
        from pynodeloop import dns, events, fs, net

        read_end, release = os.pipe()
        os.dup2(read_end, 0)
        lookups = node.Promise.all_settled([dns.lookup(f"slow{i}.test") for i in range(20)])
        await fs.write_file("note", "written")
        print(await fs.read_file("note", "utf8"))
        async with net.create_server(lambda socket: socket.end()).listen(0) as server:
            await events.once(net.connect(server.address().port, "127.0.0.1").resume(), "close")
        print("connected")
        os.write(release, bytes(20))
        print({outcome.reason.code for outcome in await lookups})
        """,
        env=mock_resolver,
    )
    assert result.stdout.splitlines() == ["written", "connected", "{'ENOTFOUND'}"]


@pytest.mark.limit("threadpool: threads for names", mib=1024)
def test_lookups_wait_once_every_thread_is_stalled(run_script, mock_resolver):
    result = run_script(
        """
        import os
        import pynodeloop as node
        from pynodeloop import dns

        read_end, release = os.pipe()
        os.dup2(read_end, 0)
        look_up = lambda name: dns.lookup(name).catch(lambda: "answered")
        stalled = [look_up("slow.test") for _ in range(63)]
        print(await look_up("quick.test"))
        stalled += [look_up("slow.test"), look_up("quick.test")]
        print(await node.Promise.race([stalled[-1], node.sleep(100, "waiting")]))
        os.write(release, bytes(64))
        print(*set(await node.Promise.all(stalled)))
        """,
        env=mock_resolver,
    )
    assert result.stdout.split() == ["answered", "waiting", "answered"]
