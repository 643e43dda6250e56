"""A command's side of the control socket: one line of JSON each way."""

import json
import os
import socket
import sys
import time
from typing import Any

from .._native import ON_LINUX
from . import Refusal, home

PROTOCOL = 1
_PATIENCE_SECONDS = 30
_EXIT_SECONDS = 10
_RETRY_SECONDS = 0.005


def _connect() -> socket.socket | None:
    try:
        home.check()
        directory = os.open(home.path(), os.O_RDONLY)
    except FileNotFoundError:
        return None
    connection = socket.socket(socket.AF_UNIX)
    try:
        # The whole path may be longer than the 107 bytes that an address holds.
        place = f"/proc/self/fd/{directory}" if ON_LINUX else home.path()
        connection.connect(f"{place}/{home.SOCKET}")
    except (FileNotFoundError, ConnectionRefusedError):
        connection.close()
        return None
    finally:
        os.close(directory)
    return connection


def _spawn_daemon(lock: int) -> int:
    import subprocess

    # -P: a module in the working directory must not stand in for one of ours.
    command = [sys.executable, "-P", "-m", "pynodeloop.supervisor", str(lock)]
    with open(home.path(home.LOG), "ab", opener=home.open_private) as log:
        daemon = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[lock],
            start_new_session=True,
        )
    os.close(lock)
    daemon.returncode = 0  # it is meant to outlive this process, which Popen would warn of
    return daemon.pid


def _connect_or_start() -> socket.socket:
    home.prepare()
    deadline = time.monotonic() + _PATIENCE_SECONDS
    pid = None
    while (connection := _connect()) is None:
        if pid is None and (lock := home.take_lock()) is not None:
            pid = _spawn_daemon(lock)
        elif pid is not None and os.waitpid(pid, os.WNOHANG)[0]:
            raise Refusal(f"the daemon did not start; see {home.path(home.LOG)}")
        elif time.monotonic() > deadline:
            raise Refusal(f"a daemon is running, but does not answer at {home.path(home.SOCKET)}")
        time.sleep(_RETRY_SECONDS)
    return connection


def wait_for_exit() -> None:
    """Wait until the daemon has let go of its lock, or another has taken its place."""
    deadline = time.monotonic() + _EXIT_SECONDS
    while time.monotonic() < deadline:
        if (lock := home.take_lock()) is not None:
            os.close(lock)
            return
        time.sleep(_RETRY_SECONDS)


def ask(command: str, *, start_daemon: bool = False, **arguments: object) -> Any:
    """Return the daemon's answer, or None if no daemon runs."""
    connection = _connect_or_start() if start_daemon else _connect()
    if connection is None:
        return None
    request = {"protocol": PROTOCOL, "command": command, "arguments": arguments}
    with connection, connection.makefile("rb") as replies:
        try:
            connection.sendall(json.dumps(request).encode() + b"\n")
            reply = json.loads(replies.readline())
        except (ConnectionError, json.JSONDecodeError):
            raise Refusal(f"the daemon has ended; see {home.path(home.LOG)}") from None
    if "error" in reply:
        raise Refusal(reply["error"], reply["output"])
    return reply["result"]
