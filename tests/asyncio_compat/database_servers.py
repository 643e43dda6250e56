"""A PostgreSQL and a Redis of the tests' own, on loopback ports that nothing else uses."""

import contextlib
import os
import pwd
import signal
import subprocess
import tempfile
from pathlib import Path

from peer_process import free_port

from scripts.system import find_postgres

HOST = "127.0.0.1"


@contextlib.contextmanager
def running(command, ready_text, stop_signal, **options):
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    environment = {**os.environ, "LC_ALL": "C"}
    with subprocess.Popen(command, env=environment, **output, **options) as server:
        try:
            log = ""
            while ready_text not in log.lower():
                line = server.stdout.readline()
                assert line, f"{command[0]} ended:\n{log}"
                log += line
            yield
        finally:
            server.send_signal(stop_signal)
            server.communicate()


def unprivileged():
    """PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


@contextlib.contextmanager
def postgres(key, cert):
    """Gives the port and the directory of the Unix socket. The user is `test`."""
    programs, port, account = find_postgres(), free_port(), unprivileged()
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        (home / "tls.pem").write_bytes(key + cert)
        for path, mode in (home, 0o700), (home / "tls.pem", 0o600):
            path.chmod(mode)
            os.chown(path, account.get("user", -1), account.get("group", -1))
        data = ["-D", home / "data"]
        create = [
            programs / "initdb",
            *data,
            "-Utest",
            "-Atrust",
            "--no-sync",
            "--locale=C",
            "-EUTF8",
        ]
        subprocess.run(create, check=True, stdout=subprocess.DEVNULL, cwd=home, **account)
        serve = [programs / "postgres", *data, "-F", "-h", HOST, "-p", str(port), "-k", home]
        serve += ["--ssl=on", f"--ssl_cert_file={home}/tls.pem", f"--ssl_key_file={home}/tls.pem"]
        serve += ["--logging_collector=off"]
        with running(serve, "ready to accept connections", signal.SIGINT, cwd=home, **account):
            yield port, name


@contextlib.contextmanager
def redis():
    """Gives the port and the path of the Unix socket."""
    port = free_port()
    with tempfile.TemporaryDirectory() as home:
        path = f"{home}/redis.sock"
        serve = ["redis-server", "--bind", HOST, "--port", str(port), "--unixsocket", path]
        with running([*serve, "--save", ""], "ready to accept", signal.SIGTERM, cwd=home):
            yield port, path
