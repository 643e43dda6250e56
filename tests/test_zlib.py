"""zlib's streams and one-shot calls, against Python's zlib and Node's."""

import gc
import gzip
import json
import pickle
import random
import subprocess
import weakref
import zlib as python_zlib

import pytest

import pynodeloop as node
from pynodeloop import events, threadpool, zlib
from pynodeloop.stream import Readable, Writable, finished, pipeline

TEXT = b"".join(b"line %d\n" % random.Random(n).getrandbits(24) for n in range(60_000))
SMALL = gzip.compress(b"abc")
WINDOWS = {"gzip": 31, "deflate": 15, "deflate_raw": -15}
PAIRS = [
    ("gzip", "gunzip"),
    ("gzip", "unzip"),
    ("deflate", "inflate"),
    ("deflate", "unzip"),
    ("deflate_raw", "inflate_raw"),
]


def cut(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


def chunks_through(pieces, *stages):
    output = []
    sink = Writable(write=lambda chunk: output.append(chunk))
    node.run(pipeline(Readable.from_(pieces), *stages, sink))
    return output


def through(pieces, *stages):
    return b"".join(chunks_through(pieces, *stages))


def create(name, **options):
    return getattr(zlib, f"create_{name}")(**options)


def in_one_call(name, data, **options):
    return node.run(getattr(zlib, name)(data, **options))


def byte_by_byte(name, data, **options):
    """Each byte makes a trip of its own."""
    return through(cut(data, 1), create(name, high_water_mark=1, **options))


EACH_WAY = pytest.mark.parametrize("convert", [in_one_call, byte_by_byte])


@pytest.mark.parametrize(("pack", "unpack"), PAIRS)
@pytest.mark.parametrize("data", [b"", b"a", TEXT, bytes(1 << 20)], ids=len)
def test_each_format_agrees_with_pythons_zlib(pack, unpack, data):
    theirs = python_zlib.compress(data, wbits=WINDOWS[pack])
    for ours in (in_one_call(pack, data), through(cut(data, 9999), create(pack))):
        assert python_zlib.decompress(ours, WINDOWS[pack]) == data
    assert in_one_call(unpack, theirs) == data
    assert through(cut(theirs, 777), create(unpack)) == data


@pytest.mark.parametrize("seed", range(30))
def test_random_writes_flushes_and_settings_come_back_whole(seed):
    rng = random.Random(seed)
    pack, unpack = rng.choice(PAIRS)
    data = rng.choice([TEXT, bytes(300_000), rng.randbytes(300_000)])[: rng.randrange(300_000)]

    def sizes():
        marks = [0, 100, 65536]
        return {"chunk_size": rng.choice([200, 4096, 65536]), "high_water_mark": rng.choice(marks)}

    settings = {"level": rng.randint(-1, 9), "window_bits": rng.randint(9, 15)}
    packer = create(pack, strategy=rng.randrange(5), **settings, **sizes())
    for piece in cut(data, rng.choice([100, 5000, 100_000])):
        packer.write(piece)
        if rng.random() < 0.1:
            packer.flush(rng.choice([zlib.Z_SYNC_FLUSH, zlib.Z_FULL_FLUSH, zlib.Z_BLOCK]))

    async def read_all():
        return [chunk async for chunk in packer.end().pipe(create(unpack, **sizes()))]

    assert b"".join(node.run(read_all())) == data
    assert packer.bytes_written == len(data)


def test_settings_reach_zlib():
    theirs = python_zlib.compressobj(1, wbits=10, memLevel=3, strategy=zlib.Z_FILTERED)
    ours = in_one_call("deflate", TEXT, level=1, window_bits=10, mem_level=3, strategy=1)
    assert ours == theirs.compress(TEXT) + theirs.flush()


def test_a_callback_gets_the_output_or_the_error():
    seen = []
    assert zlib.gzip("é", lambda err, output: seen.append((err, gzip.decompress(output)))) is None
    node.run()
    zlib.gunzip(b"nonsense", lambda err, output: seen.append((err.code, output)))
    node.run()
    assert seen == [(None, "é".encode()), ("Z_DATA_ERROR", None)]


def test_the_data_is_read_at_the_call():
    data = bytearray(TEXT)
    promise = zlib.gzip(data)
    data.clear()
    assert gzip.decompress(node.run(promise)) == TEXT


@EACH_WAY
@pytest.mark.parametrize("name", ["gunzip", "unzip"])
def test_every_member_is_read_past_any_padding(convert, name):
    members = SMALL + gzip.compress(b"") + SMALL + bytes(5) + SMALL + bytes(3)
    assert convert(name, members) == b"abc" * 3


@EACH_WAY
@pytest.mark.parametrize(("pack", "unpack"), PAIRS)
def test_input_cut_short_anywhere_is_an_error(convert, pack, unpack):
    whole = python_zlib.compress(b"hello, hello", wbits=WINDOWS[pack])
    for length in range(len(whole)):
        with pytest.raises(zlib.ZlibError, match=r"^unexpected end of file$") as caught:
            convert(unpack, whole[:length])
        assert (caught.value.code, caught.value.errno) == ("Z_BUF_ERROR", -5)


@EACH_WAY
def test_finish_flush_accepts_input_that_is_cut_short(convert):
    assert convert("gunzip", SMALL[:-8], finish_flush=zlib.Z_SYNC_FLUSH) == b"abc"


NODE_OUTCOMES = """
const zlib = require("zlib");
console.log(JSON.stringify(JSON.parse(process.argv[1]).map(([name, hex]) => {
  try { return zlib[name + "Sync"](Buffer.from(hex, "hex")).toString(); }
  catch (error) { return [error.code, error.errno, error.message]; }
})));
"""


@EACH_WAY
def test_bad_input_has_nodes_outcome(convert, node_program):
    plain, with_dictionary = python_zlib.compress(b"abc"), python_zlib.compressobj(zdict=b"abc")
    cases = [
        ("gunzip", b"not gzip"),
        ("gunzip", plain),
        ("gunzip", SMALL[:-8] + bytes(4) + SMALL[-4:]),
        ("gunzip", SMALL[:-4] + bytes(4)),
        ("gunzip", SMALL[:10] + b"\xff" * 20),
        ("gunzip", SMALL + b"garbage"),
        ("gunzip", SMALL + SMALL[:12]),
        ("inflate", SMALL),
        ("inflate", plain + b"garbage"),
        ("inflate", with_dictionary.compress(b"abc") + with_dictionary.flush()),
        ("unzip", plain + plain),
    ]

    def outcome(name, data):
        try:
            return convert(name, data).decode()
        except zlib.ZlibError as error:
            return [error.code, error.errno, str(error)]

    listed = json.dumps([(name, data.hex()) for name, data in cases])
    theirs = json.loads(subprocess.check_output([node_program, "-e", NODE_OUTCOMES, listed]))
    assert [outcome(*case) for case in cases] == theirs


def test_the_error_can_cross_to_another_process():
    error = pickle.loads(pickle.dumps(zlib.ZlibError("incorrect data check", -3)))
    assert (str(error), error.code) == ("incorrect data check", "Z_DATA_ERROR")


@EACH_WAY
@pytest.mark.parametrize("raw", ["", "_raw"])
def test_a_dictionary(convert, raw):
    words = b"the quick brown fox jumps over the lazy dog"
    packed = convert(f"deflate{raw}", words, dictionary=words)
    assert len(packed) < 20
    assert convert(f"inflate{raw}", packed, dictionary=words) == words
    with pytest.raises(zlib.ZlibError, match=r"Bad dictionary|too far back"):
        convert(f"inflate{raw}", packed, dictionary=b"other")


@pytest.mark.limit("zlib: the output for a whole buffer")
@pytest.mark.parametrize("size", [0, 1, 65536, 300_000])
def test_max_output_length_is_exact(size):
    assert in_one_call("gunzip", gzip.compress(bytes(size)), max_output_length=size) == bytes(size)
    with pytest.raises(ValueError, match="max_output_length") as caught:
        in_one_call("gunzip", gzip.compress(bytes(size + 1)), max_output_length=size)
    assert caught.value.code == "ERR_BUFFER_TOO_LARGE"


def test_flush_puts_out_all_that_was_written_before_it():
    packer, reader, text, seen = zlib.create_gzip(), python_zlib.decompressobj(31), [], []
    packer.on("data", lambda chunk: text.append(reader.decompress(chunk)))

    def note(err):
        seen.append((err, b"".join(text)))

    packer.write("one")
    packer.flush(note)
    node.run()
    packer.write("two")
    packer.flush(zlib.Z_SYNC_FLUSH, note)
    node.run()
    packer.end("three").flush(note)
    node.run()
    packer.flush(callback=note)
    node.run()
    assert seen == [(None, b"one"), (None, b"onetwo"), *[(None, b"onetwothree")] * 2]


def test_the_flush_option_flushes_every_write():
    packer = zlib.create_deflate(flush=zlib.Z_SYNC_FLUSH)
    packer.write("at once")
    node.run()
    assert python_zlib.decompressobj().decompress(packer.read()) == b"at once"


def test_a_write_after_a_finishing_flush_is_an_error():
    packer = zlib.create_gzip().resume()
    packer.flush(zlib.Z_FINISH)
    with pytest.raises(zlib.ZlibError, match="after Z_FINISH"):
        node.run(finished(packer.end("lost")))


def test_tiny_writes_share_trips():
    async def write_one_at_a_time(packer):
        for _ in range(20_000):
            await node.Promise(lambda resolve: packer.write("tiny", resolve))
        packer.end()

    before = threadpool.stats().completed
    node.run(write_one_at_a_time(zlib.create_gzip().resume()))
    assert through(cut(gzip.compress(TEXT), 10), zlib.create_gunzip()) == TEXT
    assert 0 < threadpool.stats().completed - before < 50


def test_chunk_size_bounds_the_chunks():
    chunks = chunks_through([gzip.compress(bytes(10_000))], zlib.create_gunzip(chunk_size=4096))
    assert list(map(len, chunks)) == [4096, 4096, 1808]


@pytest.mark.measures_memory
def test_a_bomb_into_a_slow_sink_stays_small(run_script):
    result = run_script("""
        import gzip, re
        import pynodeloop as node
        from pynodeloop import stream, zlib

        def peak():
            return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])

        def write(chunk, encoding, done):
            global total
            total += len(chunk)
            node.set_timeout(done, 1)

        bomb, total, before = gzip.compress(bytes(1 << 20)) * 128, 0, peak()
        node.run(stream.pipeline([bomb], zlib.create_gunzip(), stream.Writable(write=write)))
        print(total >> 20, (peak() - before) >> 10)
    """)
    assert result.stderr == ""
    total, growth = map(int, result.stdout.split())
    assert total == 128
    assert growth < 16


def test_nothing_more_is_inflated_while_nobody_reads():
    unpacker = zlib.create_gunzip(chunk_size=65536).end(gzip.compress(bytes(8 << 20)))
    node.run()
    assert unpacker.readable_length == 65536
    assert not unpacker.writable_finished


@pytest.mark.parametrize("moment", ["in flight", "in a listener", "waiting for room"])
@pytest.mark.parametrize("error", [None, KeyError("why")])
def test_destroy_ends_the_write_and_frees_the_stream(moment, error):
    unpacker, seen = zlib.create_gunzip(), []
    unpacker.on("error", seen.append).on("close", lambda: seen.append("close"))
    unpacker.write(gzip.compress(bytes(4 << 20)), lambda err: seen.append(err is not None))
    reference = weakref.ref(unpacker)
    if moment == "in a listener":
        unpacker.on("data", lambda: reference().destroy(error))
    else:
        if moment == "waiting for room":
            node.run()
        unpacker.destroy(error)
    del unpacker
    node.run()
    gc.collect()
    assert seen == ([True, error, "close"] if error else [True, "close"])
    assert reference() is None


def test_destroy_during_the_last_trip_fails_end():
    packer, seen = zlib.create_gzip(), []
    packer.end("data", lambda err: seen.append(err.code)).destroy()
    node.run(events.once(packer, "close"))
    assert seen == ["ERR_STREAM_DESTROYED"]


def test_a_listeners_exception_does_not_stall_the_stream():
    errors, unpacker = [], zlib.create_gunzip(chunk_size=64)
    node.process.on("uncaughtException", lambda error: errors.append(error))
    unpacker.on("data", lambda: 1 / 0).end(gzip.compress(bytes(128)))
    node.run()
    assert unpacker.readable_ended
    assert len(errors) == 2


def test_exit_with_work_on_the_pool(run_script):
    result = run_script("""
        import os
        import pynodeloop as node
        from pynodeloop import zlib

        data = os.urandom(1 << 20) * 64
        zlib.gzip(data, print)
        zlib.create_gzip(chunk_size=1 << 30).on("data", print).end(data)
        node.set_timeout(node.process.exit, 5, 3)
    """)
    assert (result.returncode, result.stdout, result.stderr) == (3, "", "")


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: zlib.gzip(1), TypeError, "data must be"),
        (lambda: zlib.gzip("", 1), TypeError, "callback must be"),
        (lambda: zlib.gzip("", levle=1), TypeError, "no option 'levle'"),
        (lambda: zlib.gzip("", level=10), ValueError, "level must be from -1 to 9"),
        (lambda: zlib.gzip("", dictionary=b"x"), ValueError, "dictionary"),
        (lambda: zlib.deflate("", dictionary=3), TypeError, "dictionary must be"),
        (lambda: zlib.create_gzip(window_bits=8), ValueError, "window_bits must be from 9"),
        (lambda: zlib.create_gzip(level="9"), TypeError, "level must be an int"),
        (lambda: zlib.create_gzip(object_mode=True), ValueError, "object mode"),
        (lambda: zlib.create_gunzip(max_output_length=1), TypeError, "max_output_length"),
        (lambda: zlib.create_gzip().flush(6), ValueError, "kind must be"),
        (lambda: zlib.create_gzip().write(2), TypeError, "chunk must be"),
        (zlib.Zlib, TypeError, "cannot create"),
    ],
)
def test_bad_arguments_raise_at_the_call(call, kind, message):
    with pytest.raises(kind, match=message):
        call()
