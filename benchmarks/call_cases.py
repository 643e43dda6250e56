"""The cases of one call after another: on files, the pool, crypto, children and workers."""

from functools import partial

from benchmarks import workloads
from benchmarks.launch import libuv, node, ours, python
from benchmarks.model import KERNEL, MIB, OPENSSL, Baseline, Case, Peer
from benchmarks.report import AT_THE_FLOOR

BARE_C = "bare C"
SYNC_RANDOM = Peer("Node, synchronous", node("calls.js", "random_bytes_sync"))


def bare_c(function, target=None):
    """It makes the same system calls on its one thread, and so blocks."""
    return Baseline(BARE_C, libuv("calls.c", function), target)


def standard_library(function, *args):
    return Peer("the standard library", python("stdlib_calls.py", function, *args))


def case(name, title, *others, args=(), only=None, remains="", **options):
    """`name` is also a function of each program, or of ours and that of the runtime `only`."""
    peers = [Peer("Node", node("calls.js", name, *args)), standard_library(name, *args)]
    peers = [peer for peer in peers if only in (None, peer.runtime)]
    measure = partial(workloads.per_operation, **options)
    program = ours("calls.py", name, *args)
    return Case(name, title, measure, program, [*peers, *others], floor=BARE_C, remains=remains)


# fmt: off
CALL_CASES = [
    case("read_64m", "`await read_file` of 64 MiB", bare_c("read_file"),
         batch=1, file_size=64 * MIB, remains=KERNEL),
    case("fs_readdir", "`await readdir` of 1,000 names, sorted", bare_c("readdir", AT_THE_FLOOR),
         args=["1000"], batch=20, remains=KERNEL),
    case("fs_copy", "`await copy_file` of 1 MiB", bare_c("copy_file", AT_THE_FLOOR),
         batch=10, file_size=MIB, remains=KERNEL),
    case("fs_append", "`await append_file` of 100 bytes",
         batch=500, remains="waking a pool thread, and the loop"),
    case("fs_small_writes", "100 bytes to a `create_write_stream`",
         batch=50_000, only="node", remains="the user's loop, and the kernel"),
    case("pool_submit", "`await threadpool.submit` of an empty function",
         batch=500, only="python", remains="waking a pool thread, and the loop"),
    case("random_bytes", "`await random_bytes(16)`", SYNC_RANDOM,
         batch=1000, remains="a promise and its `await`, which `os.urandom` does without"),
    case("hash_small", "SHA-256 of 100 bytes, as hex", batch=10_000,
         remains=f"{OPENSSL}, and three Python calls"),
    case("hmac_small", "its HMAC", batch=10_000, remains=OPENSSL),
    case("scrypt", "`scrypt` with Node's defaults",
         batch=1, remains="Salsa20's chain of rounds, and clearing 16 MiB"),
    case("pbkdf2_queued_sha256", "a one-block key of 10,000 iterations of SHA-256, of 64 queued",
         batch=64),
    case("pbkdf2_queued_sha512", "the same, of SHA-512", batch=64),
    case("child_output", "`await exec_file` of a program that writes 16 MiB",
         batch=1, file_size=16 * MIB, remains="page faults, as the output grows in place"),
    case("worker_start", "a `Worker` that does nothing, from start to exit",
         batch=1, remains="starting CPython, and importing asyncio"),
]
# fmt: on
