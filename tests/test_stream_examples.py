"""The examples of streams do what they say."""

import contextlib
import http.client
import json
import os
import re
import resource
import subprocess

import pytest
from example_programs import command
from peer_process import running

MIB = 2**20
CLIENTS = 4


def run(name, *arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 50} | options
    result = subprocess.run(command(name, *arguments), **options)
    return result.returncode, result.stdout, result.stderr


@contextlib.contextmanager
def file_server(path):
    """Gives a function that starts a request, and returns once the response has begun."""
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(running(*command("streams", path, 0)))
        port = int(re.search(r":(\d+)/", server.stdout.readline())[1])

        def get(url):
            connection = http.client.HTTPConnection("127.0.0.1", port, timeout=20)
            stack.callback(connection.close)
            connection.request("GET", url)
            return stack.enter_context(connection.getresponse())

        yield get


@pytest.mark.measures_memory
@pytest.mark.parametrize(
    ("url", "least", "most"), [("/pipe", -MIB, 16 * MIB), ("/read_file", CLIENTS * 24 * MIB, 2**40)]
)
def test_memory_with_slow_clients(tmp_path, url, least, most):
    data = bytes(range(256)) * (32 * MIB // 256)
    (tmp_path / "large").write_bytes(data)
    with file_server(tmp_path / "large") as get:
        before = int(get("/memory").read())
        responses = [get(url) for _ in range(CLIENTS)]
        assert least < int(get("/memory").read()) - before < most
        assert responses[0].read() == data


def test_pipe_sends_the_first_byte_before_the_file_has_ended(tmp_path):
    os.mkfifo(tmp_path / "growing")
    with file_server(tmp_path / "growing") as get, (tmp_path / "growing").open("r+b", 0) as file:
        file.write(b"first")
        assert get("/pipe").read(5) == b"first"


def test_upper_case_keeps_split_characters_whole(tmp_path):
    text = "é€ß😀a" * 100_000  # 12 bytes each time, so that chunks end inside characters
    (tmp_path / "text").write_text(text, "utf-8")
    expected = (0, text.upper().encode(), b"")
    assert run("upper_case", f"--file={tmp_path / 'text'}") == expected
    assert run("upper_case", "--in", input=text.encode()) == expected


@pytest.mark.measures_memory
def test_upper_case_on_input_larger_than_its_memory():
    limit, size = 96 * MIB, 128 * MIB
    with (
        subprocess.Popen(["head", "-c", str(size), "/dev/zero"], stdout=subprocess.PIPE) as feeder,
        subprocess.Popen(
            command("upper_case", "--in"),
            stdin=feeder.stdout,
            stdout=subprocess.PIPE,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (limit, limit)),
        ) as child,
    ):
        assert int(subprocess.check_output(["wc", "-c"], stdin=child.stdout)) == size
    assert child.returncode == 0


def test_upper_case_help_and_errors():
    assert b"--file=FILE" in run("upper_case", "--help")[1]
    assert run("upper_case")[0] == 1
    message = b"upper_case: [Errno 2] No such file or directory: 'absent'\n"
    assert run("upper_case", "--file", "absent") == (1, b"", message)
    with open("/dev/full", "wb") as full:
        status, _, errors = run("upper_case", "--in", input=b"a", stdout=full)
    assert (status, b"No space left" in errors) == (1, True)


def test_upper_case_into_head():
    script = 'set -o pipefail; "$@" | head -c 1'
    arguments = ["bash", "-c", script, "bash", *command("upper_case", "--file=/dev/zero")]
    result = subprocess.run(arguments, capture_output=True, timeout=50)
    assert (result.returncode, result.stdout, result.stderr) == (141, b"\0", b"")


def test_tweets_are_cleaned_in_batches_before_the_read_ends(tmp_path):
    tweets = [{"id": number, "text": f"Darn, {{é}} ]{number}"} for number in range(20_000)]
    path = tmp_path / "tweets.json"
    path.write_text(json.dumps(tweets, ensure_ascii=False, indent=1), "utf-8")
    status, output, progress = run("clean_tweets", path)
    cleaned = [tweet | {"text": "****" + tweet["text"][4:]} for tweet in tweets]
    assert (status, [json.loads(line) for line in output.splitlines()]) == (0, cleaned)
    count, bytes_read = map(int, re.findall(rb"\d+", progress)[:2])
    assert count > 0
    assert bytes_read < path.stat().st_size / 4


def test_truncated_tweets_are_an_error(tmp_path):
    (tmp_path / "tweets.json").write_text('[{"text": "a"}, {"text": "b')
    status, output, errors = run("clean_tweets", tmp_path / "tweets.json")
    assert (status, output) == (1, b'{"text": "a"}\n')
    assert b"breaks off" in errors
