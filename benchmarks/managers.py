"""Each process manager, running two workers of a server that answers with its pid."""

import contextlib
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import psutil

from benchmarks.launch import COMMAND, ENVIRONMENT, NODE, PATIENCE, PROGRAMS, SCRIPTS
from benchmarks.model import BenchmarkError
from benchmarks.visitors import Visitors
from scripts.npm import DIRECTORY

WORKERS = 2
ASGI_APP = PROGRAMS / "python" / "pid_asgi.py"


class Manager:
    """Inside `with`, it runs in a directory of its own, and `workers` have answered."""

    def __init__(self, source):
        self._source = source

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self.directory = stack.enter_context(tempfile.TemporaryDirectory())
            self.app = Path(shutil.copy(self._source, self.directory))
            with socket.create_server(("127.0.0.1", 0)) as spare:
                self.port = spare.getsockname()[1]
            self._children = stack
            self._start(stack)
            with Visitors(self.port, 8) as visitors:
                self.workers = visitors.wait_for_workers(WORKERS)
            self._children = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._children.close()

    def _spawn(self, command):
        variables = {"PORT": str(self.port), "PYNODELOOP_HOME": self.directory}
        variables |= {"PM2_HOME": self.directory}
        variables |= {"PM2_DISCRETE_MODE": "true", "PM2_DISABLE_VERSION_CHECK": "true"}
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        command = list(map(str, command))
        child = subprocess.Popen(command, cwd=self.directory, env=ENVIRONMENT | variables, **quiet)
        return self._children.enter_context(child)


class WithDaemon(Manager):
    """One that is told what to do by commands."""

    def __init__(self, source, program, start, pid_file):
        super().__init__(source)
        self._program, self._arguments, self._pid_file = program, start, pid_file

    def _start(self, stack):
        stack.callback(self.run, "kill")
        arguments = self._arguments.format(port=self.port).split()
        self.run("start", *arguments, "-i", WORKERS, "--name", "web")
        self.pid = int(Path(self.directory, self._pid_file).read_text())

    def run(self, *arguments):
        if status := self._spawn([*self._program, *arguments]).wait(PATIENCE):
            raise BenchmarkError(f"{self._program[-1]} {arguments[0]} ended with status {status}")

    def reload(self):
        """Begins a reload, and returns what waits for its command."""
        return self._spawn([*self._program, "reload", "web"]).wait


class WithSignals(Manager):
    """One that stays in the foreground, and reloads on SIGHUP."""

    def __init__(self, command):
        super().__init__(ASGI_APP)
        self._command = command

    def _start(self, stack):
        program, *arguments = self._command.format(port=self.port).split()
        self._primary = self._spawn([SCRIPTS / program, *arguments, "--workers", WORKERS])
        self.pid = self._primary.pid
        stack.callback(self._stop)

    def _stop(self):
        if self._primary.poll() is None:
            primary = psutil.Process(self.pid)
            primary.suspend()  # or it would replace the workers
            for child in primary.children(recursive=True):
                with contextlib.suppress(psutil.NoSuchProcess):
                    child.kill()
            self._primary.kill()

    def reload(self):
        self._primary.send_signal(signal.SIGHUP)
        return lambda: None


def pynodeloop():
    start = "pid_asgi:app --port {port} --no-access-log"
    return WithDaemon(ASGI_APP, [COMMAND], start, "daemon.pid")


def pm2():
    program = [NODE, DIRECTORY / "node_modules" / "pm2" / "bin" / "pm2"]
    return WithDaemon(PROGRAMS / "node" / "pid_server.js", program, "pid_server.js", "pm2.pid")


def uvicorn():
    """By default it gives a reload up when a new worker needs 5 s, as on a busy machine."""
    options = "--no-access-log --lifespan off --timeout-worker-healthcheck 30"
    return WithSignals(f"uvicorn pid_asgi:app --port {{port}} {options}")


def gunicorn():
    options = "--bind 127.0.0.1:{port} --worker-class uvicorn_worker.UvicornWorker"
    return WithSignals(f"gunicorn pid_asgi:app {options} --no-control-socket")


def granian():
    """By default it pauses 3.5 s after each new worker, and does not replace one that dies."""
    options = "--interface asginl --respawn-failed-workers --respawn-interval 0.5"
    return WithSignals(f"granian pid_asgi:app --port {{port}} {options}")
