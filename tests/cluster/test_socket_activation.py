"""Sockets that a service manager hands over, and what it is told."""

import os
import socket
import sys

import pytest
from cluster_tools import get, write_script
from peer_process import running
from waiting import PATIENCE, wait_until

import pynodeloop as node
from pynodeloop import net


def test_listening_on_a_descriptor():
    with socket.create_server(("127.0.0.1", 0)) as bound:
        with net.create_server().listen(fd=bound.fileno()) as server:
            assert server.address().port == bound.getsockname()[1]
        node.run()


@pytest.mark.parametrize("clustered", [False, True])
def test_socket_activation_and_notification(tmp_path, clustered):
    source = """
        import sys
        from pynodeloop import cluster, http
        if cluster.is_primary and sys.argv[2] == "True":
            await cluster.Group(cluster.script_command(__file__, sys.argv[1:]), workers=2).start()
        else:
            http.create_server(lambda req, res: res.end("activated")).listen(int(sys.argv[1]))
    """
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager,
    ):
        manager.bind(str(tmp_path / "notify"))
        manager.settimeout(PATIENCE)
        port = listener.getsockname()[1]
        command = [sys.executable, "-m", "pynodeloop", write_script(tmp_path, source)]
        activate = ["sh", "-c", 'LISTEN_PID=$$ LISTEN_FDS=1 exec "$@" 3<&0 </dev/null', "sh"]
        env = {**os.environ, "NOTIFY_SOCKET": str(tmp_path / "notify")}
        arguments = [*activate, *command, str(port), str(clustered)]
        with running(*arguments, stdin=listener, env=env) as child:
            assert get(port) == "activated"
            assert manager.recv(100) == b"READY=1"
            child.terminate()
            assert manager.recv(100) == b"STOPPING=1"
            wait_until(lambda: child.poll() == 0)
