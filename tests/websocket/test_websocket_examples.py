import re
import sys
import urllib.request
from pathlib import Path

import pytest
from peer_process import running
from websockets.exceptions import ConnectionClosedError, InvalidStatus
from websockets.sync.client import connect

CHAT = Path(__file__).parents[2] / "examples" / "chat.py"


@pytest.fixture(scope="module")
def host():
    with running(sys.executable, "-m", "pynodeloop", CHAT, 0) as process:
        yield re.search(r"localhost:\d+", process.stdout.readline())[0]


def test_chat(host):
    with connect(f"ws://{host}/chat", origin=f"http://{host}", proxy=None) as first:
        assert first.recv() == "guest 1 joined"
        with connect(f"ws://{host}/chat", proxy=None) as second:
            assert first.recv() == second.recv() == "guest 2 joined"
            second.send("héllo")
            assert first.recv() == second.recv() == "guest 2: héllo"
            second.send("x" * 4097)
            with pytest.raises(ConnectionClosedError, match="1009"):
                second.recv()
        assert first.recv() == "guest 2 left"


def test_chat_serves_its_page_and_refuses_other_sites(host):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        f"http://{host}"
    ) as page:
        assert b"new WebSocket" in page.read()
    with pytest.raises(InvalidStatus, match="401"):
        connect(f"ws://{host}/chat", origin="http://elsewhere.test", proxy=None).close()
