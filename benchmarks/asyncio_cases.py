"""Unchanged asyncio programs, on our loop and on uvloop."""

from functools import partial

from benchmarks import workloads
from benchmarks.launch import loop_peers, python
from benchmarks.model import KERNEL, OPENSSL, Case
from benchmarks.report import Faster

TASK = "asyncio's Task"
POLL = "a poll in every turn, as in asyncio; zuvloop leaves most out"
STOCK = "the standard library's Python"


def case(name, title, program, batch, times=1, remains="", clock="cpu"):
    script, arguments = "asyncio_work.py", program.split()
    measure = partial(workloads.per_operation, batch=batch, clock=clock)
    peers = loop_peers(script, *arguments, target=Faster(times))
    ours = python(script, "pynodeloop", *arguments)
    return Case(f"asyncio_{name}", title, measure, ours, peers, remains=remains)


# fmt: off
ASYNCIO_CASES = [
    case("call_soon", "CPU for `call_soon`, 100,000 queued and run", "call_soon", 100_000, 2),
    case("call_soon_1k", "the same, 1,000 at a time", "call_soon", 1000, 2),
    case("call_later", "`call_later` and `cancel`", "call_later", 10_000, 2),
    case("threadsafe", "`call_soon_threadsafe` from another thread", "threadsafe", 10_000),
    case("timers", "`call_later` of 1 to 20 ms, until it fires", "timers", 20_000),
    case("futures", "a future made, resolved and awaited", "futures", 5000, remains=TASK),
    case("sleep_zero", "`await asyncio.sleep(0)`", "sleep_zero", 10_000, 1.5, TASK),
    case("sleep_zero_serving", "the same, with a socket to poll", "sleep_zero 1", 10_000,
         remains=POLL),
    case("tasks", "a task made and gathered, of 1,000", "tasks", 1000, remains=TASK),
    case("executor", "`run_in_executor`, one after another", "executor", 200, remains=STOCK),
    case("lookup", "`getaddrinfo` of localhost", "lookup", 100,
         remains="the default executor, which asyncio documents for it"),
    case("subprocess", "time to run `echo` and read its output", "subprocess", 10,
         remains=STOCK, clock="wall"),
    case("protocol_1k", "CPU for both ends of a protocol's echo of 1 KiB, 10 connections",
         "protocol_echo 1024 10", 2000, remains=KERNEL),
    case("protocol_alone", "the same, on one connection", "protocol_echo 1024 1", 2000,
         remains=KERNEL),
    case("protocol_100k", "the same, of 100 KiB on 10", "protocol_echo 102400 10", 200,
         remains=KERNEL),
    case("stream_1k", "both ends of a stream's echo of 1 KiB, 10 connections",
         "stream_echo 1024 10", 2000, remains=f"the kernel, and {STOCK}"),
    case("stream_alone", "the same, on one connection", "stream_echo 1024 1", 2000, remains=POLL),
    case("stream_100k", "the same, of 100 KiB on 10", "stream_echo 102400 10", 200,
         remains="the kernel, and `StreamReader`'s copies"),
    case("writelines", "both ends of `writelines` of 1,000 chunks of 100 bytes",
         "upload 100 1000", 100, remains=KERNEL),
    case("large_write", "the same, of one of 16 MB", "upload 16000000 1", 2,
         remains="the kernel, with one read a turn as in asyncio"),
    case("sock_1k", "both ends of an echo of 1 KiB by `sock_recv` and `sock_sendall`",
         "sock_echo 1024 10", 2000),
    case("sock_100k", "the same, of 100 KiB", "sock_echo 102400 10", 200),
    case("tls_1k", "both ends of an echo of 1 KiB over TLS", "protocol_echo 1024 10 1", 2000,
         remains=OPENSSL),
    case("tls_100k", "the same, of 100 KiB", "protocol_echo 102400 10 1", 200, remains=OPENSSL),
    case("datagram", "both ends of a UDP echo of 1 KiB, 10 clients", "datagram_echo 1024 10", 2000,
         remains=KERNEL),
    case("connect", "both ends of a connection made, greeted and closed", "connect", 100,
         remains=f"the kernel, and {STOCK}"),
    case("aiohttp", "both ends of an aiohttp request, 10 connections", "aiohttp_get", 200,
         remains="aiohttp's Python; zuvloop holds writes until the turn ends"),
]
# fmt: on
