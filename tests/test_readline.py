"""readline: where lines end, who gets them, and what happens when the input stops."""

import asyncio
import json
import random
import subprocess

import pytest

import pynodeloop as node
from pynodeloop import readline
from pynodeloop.stream import PassThrough, Readable, Writable

BOM = b"\xef\xbb\xbf"


def open_lines(*chunks, **options):
    return readline.create_interface(input=Readable.from_(chunks), **options)


async def collect(lines):
    return [line async for line in lines]


def by_iteration(lines):
    return node.run(collect(lines))


def by_event(lines):
    seen = []
    lines.on("line", seen.append).on("close", lambda: seen.append(None))
    node.run()
    assert seen.pop() is None
    return seen


def screen():
    shown = []
    return shown, Writable(write=lambda chunk: shown.append(chunk.decode()))


EACH_WAY = pytest.mark.parametrize("read", [by_event, by_iteration])


@EACH_WAY
@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"", []),
        (b"\n", [""]),
        (b"a\nb", ["a", "b"]),
        (b"a\r\nb\r\n", ["a", "b"]),
        (b"a\rb\r\r\n\n\r", ["a", "b", "", "", ""]),
        ("é☃\n😀".encode(), ["é☃", "😀"]),
        ("a\u2028b\x85c\x0cd\0".encode(), ["a\u2028b\x85c\x0cd\0"]),
        (b"\xff\n\xe2\x82", ["\ufffd", "\ufffd"]),
        (BOM, []),
        (BOM + b"\n", [""]),
        (BOM + b"a\n" + BOM + b"b", ["a", "\ufeffb"]),
        (b"\n" + BOM, ["", "\ufeff"]),
    ],
)
def test_lines_do_not_depend_on_where_chunks_end(read, data, expected):
    for at in range(len(data) + 1):
        assert read(open_lines(data[:at], data[at:])) == expected

    async def trickle():
        for byte in data:
            yield bytes([byte])
            await node.Promise(lambda resolve: node.set_immediate(resolve))

    assert read(readline.create_interface(Readable.from_(trickle()))) == expected


NODE_LINES = """
const { Readable } = require("stream");
Promise.all(JSON.parse(require("fs").readFileSync(0)).map((chunks) => new Promise((resolve) => {
  const input = Readable.from(chunks.map((hex) => Buffer.from(hex, "hex"))), lines = [];
  require("readline").createInterface({ input, crlfDelay: Infinity })
    .on("line", (line) => lines.push(line)).on("close", () => resolve(lines));
}))).then((all) => console.log(JSON.stringify(all)));
"""


@EACH_WAY
def test_generated_text_gives_nodes_lines(read, node_program):
    rng, cases = random.Random(0), []
    for _ in range(300):
        data = "".join(rng.choices(["a", "é", "😀", "\n", "\r", "\r\n"], k=20)).encode()
        cuts = sorted(rng.sample(range(1, len(data)), 4))
        cases.append([data[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)])
    listed = json.dumps([[chunk.hex() for chunk in case] for case in cases]).encode()
    theirs = json.loads(subprocess.check_output([node_program, "-e", NODE_LINES], input=listed))
    assert [read(open_lines(*case)) for case in cases] == theirs


@EACH_WAY
def test_an_input_with_an_encoding(read):
    source = PassThrough(encoding="utf16le").end("\ufeffé\r\nb".encode("utf-16le"))
    assert read(readline.create_interface(source)) == ["é", "b"]


@pytest.mark.limit("readline: a line")
@EACH_WAY
def test_a_very_long_line_in_small_chunks(read):
    """Searching or copying it anew for each chunk would run into the test's time limit."""
    lines = read(open_lines(*[b"x" * 128] * 300_000, b"\n", *[b"y\n"] * 3))
    assert list(map(len, lines)) == [128 * 300_000, 1, 1, 1]


@EACH_WAY
@pytest.mark.parametrize("count", [3, 100_000])
def test_no_line_is_lost_by_starting_late(read, count):
    lines = open_lines(*(b"%d\n" % number for number in range(count)))
    node.run()
    assert not lines.closed
    assert read(lines) == list(map(str, range(count)))


def test_a_slow_reader_holds_the_input_back():
    produced = 0

    def endless():
        nonlocal produced
        while True:
            produced += 1
            yield b"x" * 1023 + b"\n"

    async def main():
        async with readline.create_interface(Readable.from_(endless())) as lines:
            taken = 0
            async for _ in lines:
                taken += 1
                await node.Promise(lambda resolve: node.set_immediate(resolve))
                assert produced - taken < 200
                if taken == 1000:
                    break
        return lines

    assert node.run(main()).closed


def test_a_second_loop_goes_on_after_a_break():
    async def main():
        lines = open_lines(b"head\na\nb\n")
        async for head in lines:
            return head, await collect(lines)
        return None

    assert node.run(main()) == ("head", ["a", "b"])


def test_anext_with_a_default_loses_no_line_when_it_is_cancelled():
    async def main():
        lines = aiter(open_lines(b"a\nb\nc\n"))
        assert await anext(lines) == "a"
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(asyncio.ensure_future(anext(lines, None)), 0)
        return await asyncio.gather(*(anext(lines, None) for _ in range(3)))

    assert node.run(main()) == ["b", "c", None]


def test_anext_with_timeouts_and_in_tasks_loses_no_line():
    async def main():
        source = PassThrough()
        lines = aiter(readline.create_interface(source))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(lines), 0.001)
        source.write("a\nb\nc\n")
        assert await anext(lines, None) == "a"
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(lines), 0)
        node.set_immediate(source.end, "d")
        together = [asyncio.ensure_future(anext(lines)) for _ in range(3)]
        assert await asyncio.gather(*together) == ["b", "c", "d"]
        assert await anext(lines, None) is None

    node.run(main())


def test_anext_is_a_coroutine_whether_or_not_a_line_is_ready():
    async def main():
        lines = aiter(open_lines(b"a\nb\nc\nd\ne\n"))
        taken = [await asyncio.create_task(anext(lines)) for _ in range(2)]
        anext(lines).close()
        anext(lines, None).close()
        taken += await asyncio.gather(anext(lines), anext(lines))
        return taken + [line async for line in lines]

    assert node.run(main()) == ["a", "b", "c", "d", "e"]


@pytest.mark.parametrize(("raised", "seen"), [(KeyError, KeyError), (StopIteration, RuntimeError)])
def test_a_listeners_error_is_raised_in_the_iteration(raised, seen):
    def listener(line):
        raise raised

    async def main():
        lines = open_lines(b"a\nb\n")
        async for _ in lines:
            lines.once("line", listener)

    with pytest.raises(seen):
        node.run(main())


def test_lines_go_to_whoever_listens_at_the_time():
    lines, first, rest = open_lines(b"a\nb\nc\nd\n"), [], []
    lines.once("line", first.append)
    node.run()
    lines.on("line", rest.append).once("line", first.append)
    node.run()
    assert (first, rest) == (["a", "b"], ["b", "c", "d"])


@EACH_WAY
def test_one_wide_character_anywhere_among_ascii(read):
    expected = ["x" * before + "é" * (before % 3 == 0) + "y" * 40 for before in range(200)]
    data = "\n".join(expected).encode()
    assert read(open_lines(*(data[at : at + 999] for at in range(0, len(data), 999)))) == expected


def test_listeners_hear_the_lines_of_an_iteration_and_those_after_it():
    async def main():
        lines.on("line", heard.append)
        async for line in lines:
            await node.sleep()
            assert heard[-1] == line
            if line == "b":
                break

    lines, heard = open_lines(b"a\nb\nc\n"), []
    node.run(main())
    node.run()
    assert heard == ["a", "b", "c"]


def test_pause_and_close_act_from_the_next_line():
    lines, seen = open_lines(b"pause\nb\nclose\nd\n"), []
    for event in ("pause", "resume", "close"):
        lines.on(event, lambda event=event: seen.append(event.upper()))
    lines.on("line", seen.append).on("line", lambda line: getattr(lines, line, list)())
    node.run()
    assert seen == ["pause", "PAUSE"]
    lines.resume()
    node.run()
    lines.close()
    assert seen[2:] == ["RESUME", "b", "close", "CLOSE"]
    assert lines.input.listener_count("data") == 0


def test_close_ends_an_iteration_that_waits():
    source = PassThrough()
    source.write("a\nunfinished")
    lines = readline.create_interface(source)
    lines.on("line", lambda: node.set_immediate(lines.close))
    assert node.run(node.spawn(collect(lines))) == ["a"]
    assert source.is_paused()
    assert not source.destroyed


def failing(error):
    source = PassThrough()
    source.write("whole\ncut sho")
    node.set_immediate(source.destroy, error)
    return readline.create_interface(source)


@pytest.mark.parametrize(
    ("kind", "raised"),
    [(OSError, OSError), (StopIteration, RuntimeError), (StopAsyncIteration, RuntimeError)],
)
def test_an_input_error_is_raised_in_the_loop_after_the_whole_lines(kind, raised):
    async def main():
        async for line in failing(error):
            seen.append(line)

    error, seen = kind("gone"), []
    with pytest.raises(raised) as caught:
        node.run(main())
    assert error in (caught.value, caught.value.__cause__)
    assert seen == ["whole"]


def test_an_input_error_is_emitted_before_close():
    error, seen = OSError("gone"), []
    lines = failing(error).on("line", seen.append).on("error", seen.append)
    lines.on("close", lambda: seen.append("close"))
    node.run()
    assert seen == ["whole", error, "close"]
    with pytest.raises(OSError, match="gone"):
        by_iteration(lines)


@pytest.mark.parametrize("listens", [False, True])
def test_an_input_error_that_nobody_hears_is_uncaught(listens):
    lines = failing(OSError("gone"))
    if listens:
        lines.on("line", lambda: None)
    with pytest.raises(OSError, match="gone"):
        node.run()


@EACH_WAY
def test_an_input_that_is_destroyed_closes_it(read):
    assert read(failing(None)) == ["whole"]


def test_an_input_that_is_over_already():
    ended, broken = PassThrough().end().resume(), PassThrough().on("error", lambda: None)
    broken.destroy(OSError("gone"))
    node.run()
    assert by_iteration(readline.create_interface(ended)) == []
    with pytest.raises(OSError, match="gone"):
        by_iteration(readline.create_interface(broken))


def test_chunks_that_are_not_text_are_an_error():
    with pytest.raises(TypeError, match="chunk of readline's input"):
        by_iteration(open_lines(b"a\n", 5))


def test_a_listeners_exception_loses_no_other_line():
    errors, lines = [], open_lines(b"1\nx\n2\n")
    node.process.on("uncaughtException", lambda error: errors.append(type(error)))
    numbers = []
    lines.on("line", lambda line: numbers.append(int(line)))
    node.run()
    assert (numbers, errors, lines.closed) == ([1, 2], [ValueError], True)


def test_prompt_writes_and_resumes():
    shown, output = screen()
    lines = readline.create_interface(PassThrough(), output, prompt="$ ")
    lines.pause().prompt()
    assert not lines.paused
    lines.set_prompt("# ")
    lines.prompt()
    lines.close()
    lines.prompt()
    assert (shown, lines.get_prompt()) == (["$ ", "# "], "# ")


def test_questions_take_lines_that_came_together_ahead_of_listeners():
    async def main():
        seen.append((await lines.question("name? "), await lines.question("age? ")))
        lines.question("town? ", lambda answer: seen.append((answer,)))

    (shown, output), seen = screen(), []
    lines = open_lines(b"Ann\n31\nOslo\nrest\n", output=output).on("line", seen.append)
    node.spawn(main())
    node.run()
    assert shown == ["name? ", "age? ", "town? "]
    assert seen == [("Ann", "31"), ("Oslo",), "rest"]


def test_questions_asked_together_are_shown_in_turn():
    shown, output = screen()
    lines = open_lines(b"1\n2\n", output=output)
    both = node.Promise.all([lines.question("a"), lines.question("b")])
    assert shown == ["a"]
    assert (node.run(both), shown) == (["1", "2"], ["a", "b"])


def test_a_question_that_can_get_no_answer():
    lines = open_lines()
    with pytest.raises(EOFError):
        node.run(lines.question("?"))
    with pytest.raises(EOFError) as caught:
        lines.question("?", print)
    assert caught.value.code == "ERR_USE_AFTER_CLOSE"
    lines = failing(OSError("gone"))
    with pytest.raises(OSError, match="gone"):
        node.run(node.Promise.all([lines.question("?"), lines.question("?")]))


def test_an_aborted_question_takes_no_line():
    controller, lines = node.AbortController(), open_lines(b"a\n")
    asked = lines.question("?", signal=controller.signal)
    controller.abort()
    outcomes = node.Promise.all_settled([asked, lines.question("?", signal=controller.signal)])
    assert [type(outcome.reason) for outcome in node.run(outcomes)] == [node.AbortError] * 2
    assert by_iteration(lines) == ["a"]


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: readline.create_interface("a.txt"), TypeError, "input must be a Readable"),
        (lambda: open_lines(output=print), TypeError, "output must be a Writable"),
        (lambda: open_lines(prompt=b">"), TypeError, "prompt must be a str"),
        (lambda: open_lines(crlf_delay=100), ValueError, "crlf_delay"),
        (lambda: open_lines(terminal=True), ValueError, "terminal"),
        (lambda: open_lines().question(None), TypeError, "query must be a str"),
        (lambda: open_lines().question("?", 1), TypeError, "callback must be callable"),
    ],
)
def test_bad_arguments_raise_at_the_call(call, kind, message):
    with pytest.raises(kind, match=message):
        call()
