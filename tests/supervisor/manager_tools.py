import contextlib
import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import psutil
from peer_process import free_port

from benchmarks.visitors import ask_pid, connect, wait_for

EXAMPLES = Path(__file__).parent.parent.parent / "examples"
SERVER = (EXAMPLES / "server.py").read_text()
COMMAND = [sys.executable, "-m", "pynodeloop"]


class Manager:
    def __init__(self, directory):
        directory.mkdir()
        self.directory = directory
        self.home = directory / "state"
        self.port = free_port()
        self.env = {k: v for k, v in os.environ.items() if k != "PYTHONUNBUFFERED"}
        self.env |= {"PYNODELOOP_HOME": str(self.home), "PORT": str(self.port)}
        self._children = contextlib.ExitStack()
        self.write("server.py", SERVER)

    def write(self, name, text):
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def spawn(self, *arguments, launcher=(), env=None, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        command = [*launcher, *COMMAND, *map(str, arguments)]
        child = subprocess.Popen(command, cwd=self.directory, env=self.env | (env or {}), **options)
        self._children.enter_context(child)
        self._children.callback(child.kill)
        return child

    def __call__(self, *arguments, **options):
        """Runs a command that must succeed, and returns what it printed."""
        child = self.spawn(*arguments, **options)
        output, errors = child.communicate(timeout=50)
        assert (child.returncode, errors) == (0, "")
        return output

    def refuses(self, *arguments, **options):
        """Runs a command that must fail, and returns its complaint."""
        child = self.spawn(*arguments, **options)
        _, errors = child.communicate(timeout=50)
        assert child.returncode == 1, errors
        return errors

    def rows(self):
        return json.loads(self("list", "--json"))

    def pids(self):
        return [row["pid"] for row in self.rows()]

    def statuses(self):
        return [(row["name"], row["pm2_env"]["status"]) for row in self.rows()]

    def daemon_pid(self):
        return int((self.home / "daemon.pid").read_text())

    def answer(self):
        return ask_pid(connect(self.port), keep_alive=False)

    def log(self, name):
        return (self.home / "logs" / f"{name}.log").read_text()

    def wait_for_log(self, name, text):
        wait_for(lambda: text in self.log(name), f"{text!r} in {name}.log")

    def processes(self):
        """Those that this manager started: they alone have its home among their variables."""
        return [
            process
            for process in psutil.process_iter(["environ", "cmdline"])
            if (process.info["environ"] or {}).get("PYNODELOOP_HOME") == str(self.home)
        ]

    def close(self):
        """Ends everything, and returns `kill`'s complaints and the commands of what it left."""
        errors = ""
        with self._children:
            if (self.home / "daemon.sock").exists():
                _, errors = self.spawn("kill").communicate(timeout=50)
        left = self.processes()
        for process in left:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        return [*errors.splitlines(), *(process.info["cmdline"] for process in left)]
