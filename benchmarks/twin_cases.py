"""The cases of one function, written in Python and in JavaScript: keys, timers, streams, files."""

import hashlib
from dataclasses import replace
from functools import partial

from benchmarks import workloads
from benchmarks.call_cases import bare_c, standard_library
from benchmarks.launch import node, ours, python
from benchmarks.model import KERNEL, KIB, MIB, OPENSSL, V8, Baseline, Case, Peer
from benchmarks.report import AT_THE_FLOOR, Faster, WithinMargin

FRESH_MEMORY = "the user's Python, and the kernel's page faults"
CLOCK = "page faults, and reading the clock so that no timer is early"

BARE_CALL = Baseline("a bare Python call", python("bare_call.py", "call"), WithinMargin(100e-9))
BARE_CALL_AND_STREAM = Baseline(BARE_CALL.name, BARE_CALL.program, WithinMargin(300e-9))
BARE_BLOCKS = Baseline(
    "OpenSSL on as many blocks", python("bare_blocks.py", "hash_blocks", "sha512"), AT_THE_FLOOR
)
PYEE = Peer("pyee", python("pyee_emit.py", "emit"))
AIOFILES = Peer("aiofiles on uvloop", python("aiofiles_read.py", "read_await"))
EXECUTOR = standard_library("read_await")


def workload(name, title, program, target=None, *peers, batch=100_000, remains="", **options):
    """`program` is "STEM FUNCTION ARGS": both STEM.py and STEM.js have that function."""
    stem, *args = program.split()
    measure = partial(workloads.per_operation, batch=batch, **options)
    peer = Peer("Node", node(f"{stem}.js", *args), target)
    return Case(name, title, measure, ours(f"{stem}.py", *args), [peer, *peers], remains=remains)


def file(name, title, function, size, target=None, *peers):
    batch = max(1, 64 * MIB // max(size, 64 * KIB))
    options = {"batch": batch, "file_size": size, "remains": KERNEL}
    return workload(name, title, f"files {function}", target, *peers, **options)


def cold_file(name, title, size):
    measure = partial(workloads.uncached, file_size=size)
    cached = file(name, title, "read_await", size, None, EXECUTOR)
    return replace(cached, measure=measure, remains="the disk")


def pbkdf2(name, length, digest, target=None, *peers, **options):
    key = hashlib.pbkdf2_hmac(digest, b"a", b"b", 100_000, 16)  # longer keys start the same
    title = f'`pbkdf2("a", "b", 100000, {length}, "{digest}")`'
    program = f"hashes pbkdf2 {length} {digest} {key.hex()}"
    return workload(name, title, program, target, *peers, batch=1, **options)


# fmt: off
TWIN_CASES = [
    pbkdf2("pbkdf2_sha512", 512, "sha512", Faster(2)),
    pbkdf2("pbkdf2_sha512_block", 64, "sha512", None, BARE_BLOCKS, remains=OPENSSL),
    pbkdf2("pbkdf2_sha256_block", 32, "sha256"),

    # Node's cost depends on how many are pending, through its collector, so several sizes stand.
    workload("immediate_bulk", "`set_immediate`, a million queued and run",
             "scheduling immediate", Faster(2), batch=1_000_000, remains=FRESH_MEMORY),
    workload("immediate_100k", "the same, 100,000 at a time", "scheduling immediate", remains=V8),
    workload("immediate_1k", "the same, 1,000 at a time", "scheduling immediate", batch=1000,
             remains=V8),
    workload("timer_clear", "a timer set and cleared at once",
             "scheduling timer_clear", Faster(2)),
    workload("timer_clear_bulk", "100,000 timers set, then cleared",
             "scheduling timer_clear_bulk", remains=CLOCK),
    workload("timer_fire", "CPU for a timer set and fired, of a million",
             "scheduling timer_fire", Faster(2), batch=1_000_000, clock="cpu",
             remains=FRESH_MEMORY),
    workload("timer_fire_100k", "the same, of 100,000", "scheduling timer_fire", clock="cpu",
             remains=V8),
    workload("timer_scattered", "the same, with delays from 1 to 100 ms",
             "scheduling timer_scattered", clock="cpu", remains=V8),
    workload("timer_scattered_1m", "the same, of a million",
             "scheduling timer_scattered", batch=1_000_000, clock="cpu", remains=FRESH_MEMORY),
    workload("next_tick", "`next_tick`, 1,000 queued and run",
             "scheduling next_tick", None, BARE_CALL, batch=1000, remains=V8),
    workload("then_resolved", "`then` on a resolved promise, 1,000 queued and run",
             "scheduling then_resolved", None, BARE_CALL, batch=1000, remains=V8),
    workload("then_chain", "a link in a chain of 1,000 `then` calls",
             "scheduling then_chain", None, BARE_CALL, batch=1000, remains=V8),
    workload("then_chain_1m", "the same, of a million",
             "scheduling then_chain", batch=1_000_000, remains=FRESH_MEMORY),
    workload("promise_all", "a resolved promise, of 10,000 given to `Promise.all`",
             "scheduling promise_all", batch=10_000, remains="CPython's allocator and collector"),
    workload("await_resolved", "`await` of a resolved promise, with nothing else queued",
             "scheduling await_resolved", remains=V8),
    workload("await_sleep", "CPU for a coroutine that is started and sleeps, of 1,000",
             "scheduling sleepers", batch=1000, clock="cpu", remains="asyncio's Task"),
    workload("abort", "an `AbortController` made, listened to and aborted",
             "scheduling abort", batch=1000, remains="the signal's own Python"),
    workload("emit", "`emit` to one listener, with one argument",
             "scheduling emit", None, BARE_CALL, PYEE, remains=V8),
    workload("emit_listeners", "a listener added by `on` and `once`, called and removed, of 1,000",
             "scheduling listeners", batch=1000, remains="a search for each removal, as in Node"),

    workload("stream_transform", "a 16-byte chunk through a `Transform` that calls `done`",
             "streams transform", None, BARE_CALL_AND_STREAM, remains=V8),
    workload("stream_transform_returning", "the same, by a function that returns the chunk",
             "streams transform_returning", remains=V8),
    workload("stream_pass_through", "the same, through a `PassThrough`",
             "streams pass_through", remains=V8),
    workload("stream_from", "a chunk of `Readable.from_` an iterator",
             "streams from_iterator", remains=V8),
    workload("stream_from_async", "the same, of an async generator",
             "streams from_async_generator", remains=V8),
    workload("stream_iterate", "a chunk by `async for`", "streams iterate", remains=V8),

    file("read_4k_callback", "`read_file` of 4 KiB, one after another",
         "read_callback", 4 * KIB, Faster(2)),
    file("read_4k_promise", "the same, by `then`", "read_promise", 4 * KIB),
    file("read_4k_await", "the same, by `await`", "read_await", 4 * KIB, None, AIOFILES, EXECUTOR),
    file("read_8m_callback", "`read_file` of 8 MiB, one after another", "read_callback", 8 * MIB),
    file("read_8m_promise", "the same, by `then`", "read_promise", 8 * MIB),
    file("read_8m_await", "the same, by `await`", "read_await", 8 * MIB, None, AIOFILES, EXECUTOR),
    file("read_empty", "the same, of an empty file", "read_await", 0, None, AIOFILES, EXECUTOR),
    file("read_1g", "the same, of 1 GiB", "read_await", 1024 * MIB, None, EXECUTOR),
    cold_file("read_cold_4k", "the same, of 4 KiB that is not cached", 4 * KIB),
    cold_file("read_cold_1g", "the same, of 1 GiB that is not cached", 1024 * MIB),
    file("write_4k", "`write_file` of 4 KiB, one after another", "write_callback", 4 * KIB,
         None, bare_c("write_file", AT_THE_FLOOR)),
    file("write_8m", "the same, of 8 MiB", "write_callback", 8 * MIB,
         None, bare_c("write_file", AT_THE_FLOOR)),
]
# fmt: on
