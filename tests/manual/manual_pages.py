"""Reads the manual's pages, and does what they show. CONTRIBUTING.md has the rules."""

import contextlib
import doctest
import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.visitors import wait_for

ROOT = Path(__file__).parent.parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)
HEADING = re.compile(r"^#+ (.+)$", re.M)
PORTS = ("3000", "8000", "8443")
PATIENCE = 50


class Block(NamedTuple):
    language: str
    source: str
    starts_section: bool


def blocks_of(text):
    parts = FENCE.split(text)
    for prose, language, source in zip(parts[0::3], parts[1::3], parts[2::3], strict=False):
        yield Block(language, source, bool(HEADING.search(prose)))


def exchanges(source, prompt):
    """Each command of a transcript, and the output that is shown below it."""
    _, *parts = re.split(rf"^{re.escape(prompt)} ((?:.*\\\n)*.*)\n", source, flags=re.M)
    return list(zip(parts[0::2], parts[1::2], strict=True))


def assert_reads_as(shown, printed):
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    is_same = doctest.OutputChecker().check_output(shown, printed, flags)
    assert is_same, f"the page shows:\n{shown}\nbut this was printed:\n{printed}"


def free_ports():
    with contextlib.ExitStack() as stack:
        spares = {
            port: stack.enter_context(socket.create_server(("127.0.0.1", 0))) for port in PORTS
        }
        return {port: str(spare.getsockname()[1]) for port, spare in spares.items()}


class Reader(contextlib.ExitStack):
    """Follows one page in an empty directory, as someone with two terminals would."""

    def __init__(self, text, scratch):
        super().__init__()
        self.ports = free_ports()
        self.text = re.sub(rf"\b({'|'.join(PORTS)})\b", lambda port: self.ports[port[0]], text)
        self.scratch, self.directory = scratch, scratch / "work"
        self.directory.mkdir()
        (scratch / ".curlrc").write_text('silent\nshow-error\nnoproxy = "*"\n')
        self.environment = {
            **{name: value for name, value in os.environ.items() if "PYNODELOOP" not in name},
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "CURL_HOME": str(scratch),
            "PYNODELOOP_HOME": str(scratch / "home"),
            "PYNODELOOP_REPL_HISTORY": "",
            "PYTHONDONTWRITEBYTECODE": "1",  # a file may be rewritten within the second
        }
        self.program = None
        self.is_serving = self.was_asked = False

    def follow(self):
        self.callback(self._end_daemon)
        blocks = list(blocks_of(self.text))
        for block, following in zip(blocks, [*blocks[1:], None], strict=True):
            if block.starts_section or block.language == "python":
                self._finish()
            if block.language == "python":
                name = self._save(block.source)
                if not (following and following.language == "console" and name in following.source):
                    self._start(name)
            elif block.language == "console":
                self._type(block.source)
            elif block.language == "text":
                assert self.program, f"no program prints this:\n{block.source}"
                self._finish(block.source)
        self._finish()

    def _save(self, source):
        named = re.match(r"# (\w+\.py)\b", source)
        name = named[1] if named else "example.py"
        (self.directory / name).write_text(source)
        return name

    def _launch(self, command, output, errors):
        with open(self.scratch / output, "w") as stdout, open(self.scratch / errors, "w") as stderr:
            child = subprocess.Popen(
                ["bash", "-o", "pipefail", "-c", command],
                cwd=self.directory,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        self.callback(self._kill, child)
        return child

    @staticmethod
    def _kill(child):
        if child.poll() is None:
            os.killpg(child.pid, signal.SIGKILL)
            child.wait()

    def _read(self, *names):
        return "".join((self.scratch / name).read_text() for name in names)

    def _listens(self):
        with contextlib.suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            sockets = psutil.Process(self.program.pid).net_connections("tcp")
            ports = {str(each.laddr.port) for each in sockets if each.status == "LISTEN"}
            return bool(ports & {*self.ports.values()})

    def _start(self, name):
        """Returns when the program has ended, or serves on one of the page's ports."""
        self.program = self._launch(f"exec pynodeloop {name}", "program.out", "program.err")
        source = (self.directory / name).read_text()
        if any(port in source for port in self.ports.values()):
            wait_for(lambda: self.program.poll() is not None or self._listens(), name)
        else:
            self.program.wait(PATIENCE)
        self.is_serving, self.was_asked = self.program.poll() is None, False
        assert self.program.returncode in (None, 0), source + self._read("program.err")

    def _type(self, transcript):
        for command, shown in exchanges(transcript, "$"):
            status = self._launch(command, "command.out", "command.err").wait(PATIENCE)
            printed = self._read("command.out", "command.err")
            assert status == 0, f"{command}\n{printed}"
            assert_reads_as(shown or "...", printed)
            self.was_asked = True

    def _finish(self, shown=None):
        if self.program is None:
            return
        program, self.program = self.program, None
        if self.is_serving:
            assert self.was_asked, "a server needs a console block that asks it"
            program.terminate()
        assert program.wait(PATIENCE) == 0, self._read("program.err")
        if shown is None:
            assert self._read("program.err") == ""
        else:
            assert_reads_as(shown, self._read("program.out", "program.err"))

    def _end_daemon(self):
        if (self.scratch / "home/daemon.sock").exists():
            subprocess.run(["pynodeloop", "kill"], env=self.environment, timeout=PATIENCE)
