"""The registry. A case names a measure, our program, and each peer's program and target."""

import hashlib
from dataclasses import replace
from functools import partial

from benchmarks import servers, workloads
from benchmarks.asgi_cases import ASGI_CASES
from benchmarks.asyncio_cases import ASYNCIO_CASES
from benchmarks.call_cases import AT_THE_FLOOR, CALL_CASES, bare_c
from benchmarks.child_cases import CHILD_CASES
from benchmarks.client_cases import CLIENT_CASES
from benchmarks.cluster_cases import CLUSTER_CASES
from benchmarks.express_cases import EXPRESS_CASES
from benchmarks.fs_cases import FS_CASES
from benchmarks.guest_cases import GUEST_CASES
from benchmarks.latency_cases import LATENCY_CASES
from benchmarks.launch import bun, libuv, node, ours, python
from benchmarks.load_cases import LOAD_CASES
from benchmarks.manager_cases import MANAGER_CASES
from benchmarks.model import FLOOR, KERNEL, OPENSSL, V8, Baseline, Case, Peer
from benchmarks.network_cases import NETWORK_CASES
from benchmarks.report import FLOOR_MARGIN, AtMost, Faster, WithinFactor, WithinMargin
from benchmarks.start_cases import START_CASES
from benchmarks.stdio_cases import STDIO_CASES
from benchmarks.text_cases import TEXT_CASES
from benchmarks.trace_cases import TRACE_CASES
from benchmarks.traffic_cases import TRAFFIC_CASES
from benchmarks.websocket_cases import WEBSOCKET_CASES
from benchmarks.worker_cases import WORKER_CASES

KIB = 1024
MIB = 1024 * KIB
TWICE = Faster(2)
FRESH_MEMORY = "the user's Python, and the kernel's page faults"
CLOCK = "page faults, and reading the clock so that no timer is early"

BARE_CALL = Baseline("a bare Python call", python("bare_call.py", "call"), WithinMargin(100e-9))
BARE_CALL_AND_STREAM = Baseline(BARE_CALL.name, BARE_CALL.program, WithinMargin(300e-9))
BARE_BLOCKS = Baseline(
    "OpenSSL on as many blocks", python("bare_blocks.py", "hash_blocks", "sha512"), AT_THE_FLOOR
)
PYEE = Peer("pyee", python("pyee_emit.py", "emit"))
AIOFILES = Peer("aiofiles on uvloop", python("aiofiles_read.py", "read_await"))
UVICORN = Peer("uvicorn", python("uvicorn_hello.py"))


def server(name, title, measure, target=None, *peers, handler="plain", **options):
    """A case on the hello server."""
    scripts = [
        Peer("Node", node("hello.js", handler), target),
        Peer("Bun", bun("hello.js", handler)),
    ]
    return Case(name, title, measure, ours("hello.py", handler), [*scripts, *peers], **options)


def floor(target=None):
    return Baseline(FLOOR, libuv("hello.c"), target)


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
    return replace(file(name, title, "read_await", size), measure=measure, remains="the disk")


def pbkdf2(name, length, digest, target=None, *peers, **options):
    key = hashlib.pbkdf2_hmac(digest, b"a", b"b", 100_000, 16)  # longer keys start the same
    title = f'`pbkdf2("a", "b", 100000, {length}, "{digest}")`'
    program = f"hashes pbkdf2 {length} {digest} {key.hex()}"
    return workload(name, title, program, target, *peers, batch=1, **options)


# fmt: off
CASES = [
    server("http_hello", "server CPU for a request, 64 connections",
           servers.cpu_per_request, TWICE, floor(WithinFactor(FLOOR_MARGIN)),
           remains="the kernel; the rest is parsing, two streams and the handler"),
    server("http_pipelined", "the same, 16 pipelined",
           partial(servers.cpu_per_request, depth=16), Faster(5), floor()),
    server("http_async", "the same, one at a time, with an async handler",
           servers.cpu_per_request, None, floor(), UVICORN, handler="async",
           remains="the kernel, and asyncio's Task"),

    pbkdf2("pbkdf2_sha512", 512, "sha512", TWICE),
    pbkdf2("pbkdf2_sha512_block", 64, "sha512", None, BARE_BLOCKS, remains=OPENSSL),
    pbkdf2("pbkdf2_sha256_block", 32, "sha256"),

    # Node's cost depends on how many are pending, through its collector, so several sizes stand.
    workload("immediate_bulk", "`set_immediate`, a million queued and run",
             "scheduling immediate", TWICE, batch=1_000_000, remains=FRESH_MEMORY),
    workload("immediate_100k", "the same, 100,000 at a time", "scheduling immediate", remains=V8),
    workload("immediate_1k", "the same, 1,000 at a time", "scheduling immediate", batch=1000,
             remains=V8),
    workload("timer_clear", "a timer set and cleared at once",
             "scheduling timer_clear", TWICE),
    workload("timer_clear_bulk", "100,000 timers set, then cleared",
             "scheduling timer_clear_bulk", remains=CLOCK),
    workload("timer_fire", "CPU for a timer set and fired, of a million",
             "scheduling timer_fire", TWICE, batch=1_000_000, clock="cpu", remains=FRESH_MEMORY),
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
         "read_callback", 4 * KIB, TWICE),
    file("read_4k_promise", "the same, by `then`", "read_promise", 4 * KIB),
    file("read_4k_await", "the same, by `await`", "read_await", 4 * KIB, None, AIOFILES),
    file("read_8m_callback", "`read_file` of 8 MiB, one after another", "read_callback", 8 * MIB),
    file("read_8m_promise", "the same, by `then`", "read_promise", 8 * MIB),
    file("read_8m_await", "the same, by `await`", "read_await", 8 * MIB, None, AIOFILES),
    file("read_empty", "the same, of an empty file", "read_await", 0, None, AIOFILES),
    file("read_1g", "the same, of 1 GiB", "read_await", 1024 * MIB),
    cold_file("read_cold_4k", "the same, of 4 KiB that is not cached", 4 * KIB),
    cold_file("read_cold_1g", "the same, of 1 GiB that is not cached", 1024 * MIB),
    file("write_4k", "`write_file` of 4 KiB, one after another", "write_callback", 4 * KIB,
         None, bare_c("write_file", AT_THE_FLOOR)),
    file("write_8m", "the same, of 8 MiB", "write_callback", 8 * MIB,
         None, bare_c("write_file", AT_THE_FLOOR)),

    *GUEST_CASES,
    *FS_CASES,
    *CALL_CASES,
    *STDIO_CASES,
    *TEXT_CASES,
    *CHILD_CASES,
    *WORKER_CASES,
    *CLUSTER_CASES,
    *NETWORK_CASES,
    *LATENCY_CASES,
    *ASYNCIO_CASES,
    *CLIENT_CASES,
    *LOAD_CASES,
    *EXPRESS_CASES,
    *WEBSOCKET_CASES,
    *ASGI_CASES,
    *TRAFFIC_CASES,
    *TRACE_CASES,
    *MANAGER_CASES,

    server("memory_connection", "an idle keep-alive connection, of 10,000",
           servers.memory_per_connection, AtMost(2 * KIB), UVICORN, unit="B"),
    server("memory_server", "a hello server's resident memory, after load",
           servers.memory_after_load, AtMost(25 * MIB), UVICORN, unit="B"),
    server("idle_cpu", "an idle server's CPU, each second", servers.idle_cpu, AtMost(0), UVICORN,
           rounds=1),
    *START_CASES,
]
# fmt: on
