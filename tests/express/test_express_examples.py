"""The Express examples do what they say, with curl as the client."""

import contextlib
import json
import random
import subprocess
import sys
from pathlib import Path

from peer_process import running

EXAMPLES = Path(__file__).parents[2] / "examples"
CURL = ["curl", "--silent", "--noproxy", "*", "--max-time", "30"]


@contextlib.contextmanager
def example(name, *arguments):
    """Gives its process and its URL."""
    script = EXAMPLES / f"{name}.py"
    with running(sys.executable, "-m", "pynodeloop", script, 0, *arguments) as process:
        yield process, process.stdout.readline().strip()


def curl(*arguments):
    return subprocess.check_output([*CURL, *arguments], text=True)


def test_fast_waits_for_the_handler_that_spins():
    with example("blocking", 500) as (server, url), running(*CURL, url) as slow:
        assert server.stdout.readline() == "Spinning\n"
        assert curl(f"{url}fast") == "This was fast!"
        assert slow.stdout.read() == "Hi there"
        assert [next(server.stdout) for _ in range(2)] == ["Done spinning\n", "Answering /fast\n"]


def test_upload(tmp_path):
    data, document = random.Random(0).randbytes(3_000_000), tmp_path / "notes.bin"
    document.write_bytes(data)
    with example("upload", tmp_path / "uploads") as (_, url):
        form = ["-F", "title=Notes", "-F", f"document=@{document}", f"{url}upload"]
        assert json.loads(curl(*form)) == {"title": "Notes", "name": "notes.bin", "size": len(data)}
        document.write_bytes(data * 4)
        assert "exceeds file_size" in json.loads(curl(*form))["error"]
    assert [file.read_bytes() for file in (tmp_path / "uploads").iterdir()] == [data]
