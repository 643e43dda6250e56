"""`--no-daemon`, under stand-ins for systemd and a container, and with the manual's nginx block."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys

import psutil
import pytest
from manager_tools import EXAMPLES, SERVER
from peer_process import free_port, running

from benchmarks.visitors import Visitors, connect, wait_for

MANUAL = (EXAMPLES.parent / "docs/deployment.md").read_text()
NAMESPACE = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc", "--kill-child"]
# PR_SET_CHILD_SUBREAPER brings orphans to a process, as they come to process 1.
SUBREAPER = """
import ctypes, os, sys
assert ctypes.CDLL(None).prctl(36, ctypes.c_ulong(1)) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""
ACTIVATOR = """
import os, sys
os.dup2(0, 3)
os.environ.update(LISTEN_FDS="1", LISTEN_PID=str(os.getpid()))
os.execv(sys.argv[1], sys.argv[1:])
"""
NGINX = """
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
    access_log off;
    client_body_temp_path temporary; proxy_temp_path temporary; fastcgi_temp_path temporary;
    uwsgi_temp_path temporary; scgi_temp_path temporary;
    include site.conf;
}
"""


def in_foreground(pm, *arguments, **options):
    child = pm.spawn("start", *arguments, "--no-daemon", **options)
    wait_for(lambda: child.poll() or {s for _, s in pm.statuses()} == {"online"}, "the workers")
    assert child.poll() is None, child.stderr.read()
    return child


@pytest.mark.parametrize("launcher", [NAMESPACE, [sys.executable, "-c", SUBREAPER]], ids=["1", "n"])
def test_as_process_1_it_reaps_logs_to_stdout_and_drains(pm, launcher):
    if (
        launcher is NAMESPACE
        and subprocess.run([*NAMESPACE, "true"], capture_output=True).returncode
    ):
        pytest.skip("this machine allows no pid namespace")
    app = """
        import os, pynodeloop as node
        from pynodeloop import http

        async def answer(req, res):
            os.system("sleep 600 &")
            print("asked, under", os.getppid())
            while server.listening:
                await node.sleep(10)
            res.end("finished")

        server = http.create_server(answer).listen(os.environ["PORT"])
    """
    child = in_foreground(pm, pm.write("app.py", app), launcher=launcher)
    daemon = psutil.Process(child.pid)
    daemon, pid = (daemon.children()[0], 1) if launcher is NAMESPACE else (daemon, daemon.pid)
    connection = connect(pm.port)
    connection.request("GET", "/")
    assert child.stdout.readline() == f"asked, under {pid}\n"
    [orphan] = wait_for(lambda: [p for p in daemon.children() if p.name() == "sleep"], "an orphan")
    orphan.kill()
    wait_for(lambda: not orphan.is_running(), "it to be collected")  # a zombie counts as running
    daemon.terminate()
    with connection.getresponse() as response:
        assert (response.read(), response.headers["Connection"]) == (b"finished", "close")
    assert (child.communicate(), child.returncode) == (("", ""), 0)


def test_socket_activation_readiness_and_signals(pm, tmp_path_factory):
    pm.write("app.py", "import time; time.sleep(0.2)\n" + SERVER)
    address = str(tmp_path_factory.mktemp("systemd") / "notify")
    with (
        socket.create_server(("127.0.0.1", pm.port)) as listener,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd,
    ):
        systemd.bind(address)
        options = {"launcher": [sys.executable, "-c", ACTIVATOR], "env": {"NOTIFY_SOCKET": address}}
        child = pm.spawn("start", "app.py", "-i", 2, "--no-daemon", stdin=listener, **options)
        assert systemd.recv(100) == b"READY=1"
        assert pm.statuses() == [("app", "online")] * 2
        with Visitors(pm.port, 8) as visitors:
            old = visitors.wait_for_workers(2)
            child.send_signal(signal.SIGHUP)
            visitors.wait_for_workers(2, besides=old)
        assert visitors.failures == []
        assert "already uses" in pm.refuses("start", "app.py", "--no-daemon")
        child.send_signal(signal.SIGINT)
        while (state := systemd.recv(100)) == b"READY=1":
            pass
        assert (state, child.wait()) == (b"STOPPING=1", 0)


def test_it_ends_with_its_apps_and_says_whether_they_failed(pm):
    pm.write("broken.py", "raise KeyError('DATABASE_URL')")
    complaint = pm.refuses("start", "broken.py", "--no-daemon")
    assert complaint.count("KeyError: 'DATABASE_URL'") == 1
    assert "broken did not start" in complaint.splitlines()[-1]
    pm.write("crash.py", "import pynodeloop; pynodeloop.set_timeout(exit, 100, 3)\n" + SERVER)
    assert "crash" in pm.refuses("start", "crash.py", "--no-daemon", "--max-restarts", 1)
    pm.write("job.py", "print('done')")
    job = pm.spawn("start", "job.py", "--no-daemon", "--no-autorestart")
    assert (job.communicate()[0], job.returncode) == ("done\n", 0)


def test_it_ends_when_no_successor_becomes_ready(pm):
    source = """
        import os
        from pynodeloop import process, set_timeout
        set_timeout(exit, 60_000 if os.path.exists("ran") else 500, 3)
        if not os.path.exists("ran"):
            process.send("ready")
        open("ran", "w").close()
    """
    pm.write("once.py", source)
    flags = "--no-daemon", "--wait-ready", "--listen-timeout", 4000, "--max-restarts", 1
    assert "once has failed" in pm.refuses("start", "once.py", *flags)


def test_nginx_loses_nothing_when_one_of_two_instances_stops(make_manager, tmp_path):
    first, second = make_manager("first"), make_manager("second")
    leaving, _ = [in_foreground(pm, "server.py") for pm in (first, second)]
    port = free_port()
    site = re.search(r"```nginx\n(.*?)```", MANUAL, re.S)[1]
    places = {":3001": f":{first.port}", ":3002": f":{second.port}", " 80": f" 127.0.0.1:{port}"}
    (tmp_path / "site.conf").write_text(re.sub("|".join(places), lambda m: places[m[0]], site))
    (tmp_path / "nginx.conf").write_text(NGINX)
    program = shutil.which("nginx") or "/usr/sbin/nginx"
    with running(program, "-p", tmp_path, "-c", "nginx.conf", "-e", os.devnull):
        wait_for((tmp_path / "nginx.pid").exists, "nginx to listen")
        with Visitors(port) as visitors:
            visitors.wait_for_workers(2)
            visitors.wait_for_answers(300)
            leaving.terminate()
            assert leaving.wait() == 0
            visitors.wait_for_answers(300)
    assert visitors.failures == []
    assert set(visitors.answers[-100:]) == set(second.pids())
