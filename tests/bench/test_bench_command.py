import itertools
import json
import os
import pty
import re
import select
import signal
import subprocess
import sys
import time

import pytest

from pynodeloop.cli.bench import main

COMMAND = [sys.executable, "-m", "pynodeloop", "bench"]


@pytest.fixture
def in_thread(loop):
    """Calls what blocks while the loop serves."""
    return lambda function: loop.run_until_complete(loop.run_in_executor(None, function))


@pytest.fixture
def command(in_thread, tmp_path):
    options = {"capture_output": True, "text": True, "timeout": 30, "cwd": tmp_path}
    return lambda *arguments: in_thread(lambda: subprocess.run([*COMMAND, *arguments], **options))


def test_it_reports_under_the_labels_of_ab(serve, command, tmp_path):
    statuses = itertools.cycle([200, 404])
    url = serve(lambda req, res: res.write_head(next(statuses)).end())
    began = int(time.time())
    flags = "-c 4 -n10 -l -e served.csv -g each.tsv"
    done = command(*flags.split(), url.removeprefix("http://"))
    assert (done.returncode, done.stderr) == (0, "")
    for line in (
        "Complete requests: +10$",
        "Failed requests: +0$",
        r"Non-2xx responses: +5 \(404: 5\)$",
        r"Requests per second: +[\d.]+ ",
        r" +99% +[\d.]+$",
    ):
        assert re.search(f"^{line}", done.stdout, re.M)
    rows = (tmp_path / "served.csv").read_text().splitlines()
    assert [row.split(",")[0] for row in rows[1:]] == [str(percent) for percent in range(101)]
    head, *rows = [row.split() for row in (tmp_path / "each.tsv").read_text().splitlines()]
    assert head == ["starttime", "seconds", "ctime", "dtime", "ttime", "wait"]
    latencies = [float(row[8]) for row in rows]  # gnuplot's column 9
    assert (len(rows), latencies) == (10, sorted(latencies))
    assert all(began <= int(row[5]) <= time.time() for row in rows)


@pytest.mark.parametrize("flag", "XPBbIvwxyz")
def test_the_other_flags_of_ab_are_refused_by_name(flag, capsys, closed_port):
    with pytest.raises(SystemExit, match="2"):
        main(["bench", f"-k{flag}", "1", f"127.0.0.1:{closed_port}/"])
    assert f"ab's -{flag} is not supported: " in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "method"), [(["-p"], "POST"), (["-u"], "PUT"), (["-m", "PATCH", "-p"], "PATCH")]
)
def test_the_flags_shape_the_request(serve, command, tmp_path, flags, method):
    seen = []

    async def record(req, res):
        seen.append((req.method, req.headers, b"".join([part async for part in req])))
        res.end()

    (tmp_path / "body").write_bytes(body := b'\xef\xbb\xbf{"a": 1}\r\n')
    others = "-k -t 40 -T application/json -H X-A:1 -H X-A:2 -C a=1 -C b=2 -A me:secret --json -n 2"
    plan = json.loads(command(*flags, "body", *others.split(), serve(record)).stdout)["plan"]
    assert (plan["duration"], plan["keep_alive"]) == (40_000, True)
    assert [(request[0], request[2]) for request in seen] == [(method, body)] * 2
    assert {
        "content-type": "application/json",
        "x-a": "1, 2",
        "cookie": "a=1; b=2",
        "authorization": "Basic bWU6c2VjcmV0",
    }.items() <= seen[0][1].items()


def test_failed_requests_set_the_status_unless_tolerated(serve, command):
    url = serve(lambda req, res: req.socket.destroy())
    assert (command(url).returncode, command("-r", url).returncode) == (1, 0)


def test_https(serve, command, credentials, ca, tmp_path):
    versions = []

    def answer(req, res):
        versions.append(req.socket.get_protocol())
        res.end()

    url = serve(answer, **credentials())
    (tmp_path / "ca.pem").write_bytes(ca)
    assert "--insecure" in command(url).stderr
    assert command("--ca", "ca.pem", "-f", "TLS1.2", url).returncode == 0
    assert versions == ["TLSv1.2"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "Connection refused"),
        (["-H", "no colon"], "Name: value"),
        (["-p", "missing"], "missing"),
        (["-t", "nan"], "duration"),
    ],
)
def test_bad_input_gets_a_message(command, closed_port, flags, message):
    done = command("-t", "100", *flags, f"127.0.0.1:{closed_port}/")
    assert (done.returncode > 0, done.stdout) == (True, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_a_terminal_gets_a_bar_and_ctrl_c_the_result_so_far(serve, in_thread):
    numbers = itertools.count()
    url = serve(lambda req, res: res.end() if next(numbers) < 5 else None)
    screen, terminal = pty.openpty()
    options = {"stdout": subprocess.PIPE, "stderr": terminal, "env": os.environ | {"TERM": "xterm"}}

    def watch():
        arguments = [*COMMAND, "-n", "10", "--json", url]
        with subprocess.Popen(arguments, start_new_session=True, **options) as child:
            shown = b""
            while b"50%" not in shown and select.select([screen], [], [], 20)[0]:
                shown += os.read(screen, 4096)
            os.killpg(child.pid, signal.SIGINT)
            return shown, json.load(child.stdout), child.wait()

    shown, result, status = in_thread(watch)
    os.close(screen)
    os.close(terminal)
    assert b"5 requests" in shown
    assert (status, result["interrupted"], result["responses"]) == (130, True, 5)
