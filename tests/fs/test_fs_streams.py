import gc
import json
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

import pynodeloop as node
from pynodeloop import events, fs, stream

DATA = random.Random(0).randbytes(1_500_000)


@pytest.fixture(autouse=True)
def data_file(in_empty_directory):
    Path("data").write_bytes(DATA)


async def collect(readable):
    return [chunk async for chunk in readable]


@pytest.mark.parametrize(
    ("start", "end"),
    [(None, None), (0, 0), (5, 70_000), (None, 9), (1_499_990, 2**63 - 1), (2_000_000, None)],
)
async def test_ranges_include_their_end(scheduling, start, end):
    expected = DATA[start : None if end is None else end + 1]
    source = fs.create_read_stream("data", start=start, end=end)
    assert b"".join(await collect(source)) == expected
    assert (source.bytes_read, source.path) == (len(expected), "data")
    copy = fs.create_write_stream("copy")
    await stream.pipeline(fs.create_read_stream("data", start=start, end=end), copy)
    assert (Path("copy").read_bytes(), copy.bytes_written) == (expected, len(expected))


@pytest.mark.parametrize(("mark", "size"), [(None, 65536), (1000, 1000)])
async def test_python_sees_chunks_of_the_high_water_mark(mark, size):
    sizes = []
    sink = stream.Writable(write=lambda chunk, _, done: (sizes.append(len(chunk)), done()))
    await stream.pipeline(fs.create_read_stream("data", high_water_mark=mark), sink)
    assert (set(sizes[:-1]), sum(sizes)) == ({size}, len(DATA))


async def test_encodings():
    writer = fs.create_write_stream("text", "utf16le").end("aé€😀")
    await stream.finished(writer)
    assert Path("text").read_text("utf-16le") == "aé€😀"
    chunks = await collect(fs.create_read_stream("text", encoding="utf16le", high_water_mark=1))
    assert "".join(chunks) == "aé€😀"


async def test_files_without_a_size(scheduling):
    os.mkfifo("fifo")
    fs.create_read_stream("data").pipe(fs.create_write_stream("fifo"))
    assert b"".join(await collect(fs.create_read_stream("fifo"))) == DATA
    version = await collect(fs.create_read_stream("/proc/version", high_water_mark=7))
    assert b"".join(version) == Path("/proc/version").read_bytes()


async def test_write_options(scheduling):
    writer = fs.create_write_stream("a", mode=0o600, flush=True)
    for number in range(3000):
        writer.write(f"{number % 10}" * (number % 3))
    await stream.finished(writer.end())
    expected = "".join(f"{number % 10}" * (number % 3) for number in range(3000))
    assert (Path("a").read_text(), os.stat("a").st_mode & 0o777) == (expected, 0o600)
    patch = fs.create_write_stream("a", flags="r+", start=2)
    patch.write("x")
    await stream.finished(patch.end("y"))
    await stream.finished(fs.create_write_stream("a", flags="a").end("z"))
    assert Path("a").read_text() == f"{expected[:2]}xy{expected[4:]}z"


SCENARIOS = {
    "read": ("fs.create_read_stream('data', end=3)", "fs.createReadStream('data', {end: 3})", ""),
    "missing": ("fs.create_read_stream('missing')", "fs.createReadStream('missing')", ""),
    "directory": ("fs.create_read_stream('.')", "fs.createReadStream('.')", ""),
    "destroyed": ("fs.create_read_stream('data')", "fs.createReadStream('data')", "s.destroy()"),
    "write": ("fs.create_write_stream('a')", "fs.createWriteStream('a')", "s.end('x')"),
    "close": (
        "fs.create_write_stream('a')",
        "fs.createWriteStream('a')",
        "s.write('x'); s.close()",
    ),
    "no_parent": ("fs.create_write_stream('x/a')", "fs.createWriteStream('x/a')", "s.end('x')"),
    "full": (
        "fs.create_write_stream('/dev/full')",
        "fs.createWriteStream('/dev/full')",
        "s.end('x')",
    ),
}
EVENTS = ["open", "ready", "data", "end", "finish", "error", "close"]


@pytest.mark.parametrize("name", SCENARIOS)
def test_events_come_in_nodes_order(name, node_program):
    ours, theirs, action = SCENARIOS[name]
    program = f"""const s = {theirs}, seen = [];
        for (const e of {EVENTS}) s.on(e, (x) => seen.push(x?.code ?? e));
        process.on("exit", () => console.log(JSON.stringify(seen))); {action}"""
    expected = json.loads(subprocess.check_output([node_program, "-e", program]))
    made, seen = eval(ours), []
    for event in EVENTS:
        made.on(event, lambda x=None, event=event: seen.append(getattr(x, "code", event)))
    exec(action, {"s": made})
    node.run()
    assert seen == expected


async def test_an_error_names_the_path_and_closes_both_ends(open_files):
    with pytest.raises(OSError, match="No space left on device: '/dev/full'"):
        await stream.pipeline(
            source := fs.create_read_stream("data"), fs.create_write_stream("/dev/full")
        )
    if not source.closed:
        await events.once(source, "close")
    assert open_files() == []


def test_aborted_pipes_release_their_files(scheduling, open_files):
    sources = [fs.create_read_stream("data") for _ in range(100)]
    for number, source in enumerate(sources):
        sink = source.pipe(stream.Writable(write=lambda chunk, encoding, done: None))
        source.once(("open", "data", "pause")[number % 3], lambda _=None, sink=sink: sink.destroy())
    node.run()
    assert open_files() == []
    assert all(source.closed and source.bytes_read < len(DATA) for source in sources)


async def test_a_descriptor_is_closed_unless_auto_close_is_off(open_files):
    fd = os.open("data", os.O_RDONLY)
    assert await collect(fs.create_read_stream(fd=fd, end=1, auto_close=False)) == [DATA[:2]]
    await node.sleep()
    source = fs.create_read_stream(fd=fd, end=1)
    assert (source.fd, source.path, source.pending) == (fd, None, False)
    await stream.finished(source.on("data", (chunks := []).append))
    assert (chunks, source.fd, open_files()) == ([DATA[2:4]], None, [])

    writer = fs.create_write_stream("a", auto_close=False).end("x")
    await events.once(writer, "finish")
    assert len(open_files()) == 1
    await node.promisify(writer.close)()
    assert open_files() == []


async def test_streams_of_file_handles():
    async with await fs.open("data") as source, await fs.open("copy", "w") as copy:
        await stream.pipeline(source.create_read_stream(start=1), copy.create_write_stream())
        assert (source.fd, copy.fd) == (-1, -1)
    assert Path("copy").read_bytes() == DATA[1:]

    file = await fs.open("data")
    reader = file.create_read_stream()
    await file.close()
    with pytest.raises(OSError, match="Bad file descriptor"):
        await collect(reader)


async def test_a_signal_destroys_a_stream():
    with pytest.raises(node.AbortError):
        await collect(fs.create_read_stream("data", signal=node.AbortSignal.abort()))


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"path": None}, TypeError, "path must be"),
        ({"start": -1}, ValueError, "start must be"),
        ({"start": 5, "end": 4}, ValueError, "at most end"),
        ({"end": "4"}, TypeError, "end must be"),
        ({"flags": "q"}, ValueError, "flags must be"),
        ({"encoding": "nonsense"}, ValueError, "encoding"),
        ({"object_mode": True}, ValueError, "object mode"),
        ({"other": 1}, TypeError, "other"),
    ],
)
def test_a_bad_option_raises(options, kind, message):
    with pytest.raises(kind, match=message):
        fs.create_read_stream(**{"path": "data"} | options)


def test_no_python_runs_for_a_chunk():
    def count_calls(end):
        calls = []
        fs.create_read_stream("data", end=end).pipe(fs.create_write_stream("copy"))
        sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code))
        node.run()
        sys.setprofile(None)
        return len(calls)

    assert count_calls(0) >= count_calls(None)
    assert Path("copy").read_bytes() == DATA


@pytest.mark.parametrize("when", ["write()", "out.on('open', write)", "out.write('', write)"])
@pytest.mark.parametrize("corked", [False, True])
@pytest.mark.parametrize("ending", ["process.exit(1)", "1 / 0"])
def test_accepted_data_survives_an_exit(run_script, when, corked, ending):
    result = run_script(f"""
        from pynodeloop import fs, process
        out = fs.create_write_stream("out")
        def write():
            {corked} and out.cork()
            for number in range(100):
                out.write(bytes([number]) * 30_000)
            {ending}
        {when}
    """)
    assert result.returncode == 1
    assert Path("out").read_bytes() == b"".join(bytes([number]) * 30_000 for number in range(100))


@pytest.mark.parametrize("ending", ["", "process.exit()", "process.exit(1)"])
def test_a_full_disk_is_never_silent(run_script, ending):
    result = run_script(f"""
        from pynodeloop import fs, process
        fs.create_write_stream("/dev/full").write("x")
        {ending}
    """)
    assert result.returncode == 1
    assert "/dev/full" in result.stderr
    assert "No space left" in result.stderr


@pytest.mark.measures_memory
def test_memory_stays_flat(run_script):
    os.truncate("data", 256 * 2**20)
    result = run_script("""
        import re
        from pynodeloop import fs
        def peak():
            with open("/proc/self/status") as status:
                return int(re.search(r"VmHWM:\\s*(\\d+)", status.read())[1])
        before = peak()
        out = fs.create_read_stream("data").pipe(fs.create_write_stream("/dev/null"))
        out.on("close", lambda: print(out.bytes_written, peak() - before))
    """)
    written, growth = map(int, result.stdout.split())
    assert written == 256 * 2**20
    assert growth < 16 * 1024


def test_a_dropped_stream_closes_its_file_even_without_auto_destroy(open_files):
    opened = []
    fs.create_write_stream("a", auto_destroy=False).on("open", opened.append)
    node.run()
    gc.collect()
    assert (len(opened), open_files()) == (1, [])
