"""Arguments, chosen by the parameter's name.

A name in REACHING gets what the episode set up, or a value that can stand for nothing. Only a name
in FREE ever gets a wild value, so a parameter that is added later is safe until it is listed.
"""

import array
import asyncio
import contextvars
import signal
import socket
from inspect import Parameter

from misuse_fence import HOST, PATHS

import pynodeloop as node
from pynodeloop import _native, http, net, stream

EVENTS = [
    *("data", "end", "close", "error", "finish", "drain", "readable", "pipe", "unpipe", "pause"),
    *("resume", "prefinish", "newListener", "removeListener", "connect", "connection", "request"),
    *("response", "socket", "timeout", "upgrade", "message", "open", "line", "exit", "abort"),
    *("listening", "secureConnect", "secureConnection", "clientError", "aborted", "ready", "ping"),
]
CHUNKS = [
    *(b"", b"x", "text\n", "caf\xe9 \U0001f40d\r\n", b"\xf0\x9f", b"y" * 70_000, b"z" * 300_000),
    *(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n" * 2, b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\nx"),
    *(b"3\r\nabc\r\n", b"0\r\n\r\n", b"\x81\x81\0\0\0\0a", b"\x88\x80\0\0\0\0", None),
]
FIELDS = ["Content-Length", "Transfer-Encoding", "Connection", "Set-Cookie", "x-a", "Trailer"]
FIELD_VALUES = ["1", 5, "chunked", "close", ["a", "b"], b"bytes", "a\r\nb"]
SCALARS = [
    *(None, True, False, 0, 1, -1, 7, 255, 2**31, 2**32, 2**63 - 1, 2**63, -(2**63), 10**30),
    *(0.5, -0.0, 1e300, float("nan"), float("inf"), "", "text", "\0", "\ud800", "w" * 5000),
    *(b"", b"\xff\0", (), (None,), ((), ()), Ellipsis, ValueError, int),
]


class Boom(Exception):
    pass


class Sly:
    """Runs steps of the machine whenever it is looked at, converted or dropped."""

    def __init__(self, machine):
        self.machine = machine

    def _give(self, *answers):
        self.machine.meddle()
        return self.machine.pick(answers)

    def __index__(self):
        return self._give(0, 1, 200, -1)

    def __float__(self):
        return self._give(0.0, 1.0)

    def __bool__(self):
        return self._give(True, False)

    def __str__(self):
        return self._give("text", "utf8")

    def __hash__(self):
        return self._give(hash("data"), hash("close"), 1)

    def __eq__(self, other):
        return self._give(True, False)

    def __iter__(self):
        for _ in range(3):
            yield self._give(b"x", ("x-a", "b"), None)

    def __buffer__(self, flags):
        return memoryview(self._give(b"x"))

    def items(self):
        return self._give([("x-a", "b")], [1])

    def then(self, resolve, reject):
        self._give(resolve, reject, id)(1)

    def __del__(self):
        self.machine.finalize()


class SlyText(str):
    def __hash__(self):
        self.machine.meddle()
        return super().__hash__()

    def __eq__(self, other):
        self.machine.meddle()
        return super().__eq__(other)


def _sly_text(m):
    text = SlyText(m.pick(EVENTS + FIELDS + ["utf8"]))
    text.machine = m
    return text


def _released(_):
    with memoryview(b"gone") as view:
        return view


def _wild(m):
    return m.pick(_WILD)(m)


_WILD = [
    *[lambda m: m.pick(SCALARS)] * 6,
    *[lambda m: m.subject()] * 2,
    *[Sly] * 3,
    _sly_text,
    _released,
    lambda m: m.callback(),
    lambda m: m.buffer(),
    lambda m: Boom(),
    lambda m: memoryview(b"strided")[::2],
    lambda m: array.array("d", [1.5]),
    lambda m: [_wild(m), _wild(m)],
    lambda m: {"x-a": _wild(m)},
]


def inert(m):
    """What no call can take for a number, a name or a default."""
    return m.pick([object(), 1j, Boom(), {1j}])


def _one_of(*values):
    return lambda m: m.pick(values)


def _a(*kinds):
    return lambda m: m.subject(kinds)


def _chunk(m):
    return m.buffer() if m.chance(0.1) else m.pick(CHUNKS)


def _headers(m):
    pairs = [(m.pick(FIELDS), argument(m, "", "value")) for _ in range(m.pick([0, 1, 3]))]
    return dict(pairs) if m.chance(0.5) else pairs


def _iterable(m):
    items = [m.pick([_chunk, _a(node.Promise), _wild])(m) for _ in range(3)]

    def generate():
        for item in items:
            m.meddle()
            yield item

    async def generate_slowly():
        for item in generate():
            await asyncio.sleep(0)
            yield item

    return m.pick([items.copy, generate, generate_slowly])()


def _message(m):
    start = {"type": "http.response.start", "status": 200, "headers": [(b"x-a", b"b")]}
    body = {"type": "http.response.body", "body": _chunk(m), "more_body": m.chance(0.5)}
    message = m.pick([start, body])
    return message | {m.pick(list(message)): _wild(m)} if m.chance(0.3) else message


def _named(names, choose):
    return dict.fromkeys(names.split(), choose)


FREE = {
    **_named(
        "callback listener handler handlers executor on_fulfilled on_rejected on_finally function "
        "read write writev final destroy construct transform flush on_frame on_written on_closed "
        "wait done match on_stall app new_future log_access apply_forwarded factory",
        lambda m: m.callback(),
    ),
    **_named("chunk data payload head list_of_data password salt key pem query prompt", _chunk),
    **_named(
        "encoding input_encoding", _one_of("utf8", "hex", "base64", "utf16le", "latin1", None)
    ),
    **_named(
        "delay timeout when initial_delay grace keep_alive_timeout headers_timeout threshold "
        "request_timeout idle_timeout close_timeout",
        _one_of(0, 1, 2, 60_000),
    ),
    **_named(
        "size count n offset length position room limit high_water_mark max_header_size kind code "
        "max_payload opcode max_requests_per_socket max_sockets most_concurrent requests_left "
        "max_connection_age level min_version max_version max_output_length",
        _one_of(0, 1, 2, 9, 100, 1000, 70_000),
    ),
    **_named(
        "end object_mode readable_object_mode writable_object_mode allow_half_open auto_destroy "
        "emit_close decode_strings destroy_on_return referenced ref only_idle fin binary held "
        "reading readable writable is_internal is_client no_delay enable keep_alive send_date "
        "recursive force persistent cleanup once patient shares_file with_timers to_write enabled "
        "with_file_types stopping stop_when_idle reads_into connected is_v4 eof has_params "
        "omits_date takes_websockets asyncio_future_blocking",
        _one_of(True, False),
    ),
    **_named(
        "args exception error reason result owner dialer pool argument prefixes methods settings "
        "tls trailers progress param_memo go_ahead conn_lost empty_waiter protocol scope tasks "
        "task_factory signal_handlers raw_file status_message method types msg ignored "
        "passphrase older suites",
        _wild,
    ),
    **_named("buffer buf", lambda m: m.buffer()),
    **_named("status status_code", _one_of(200, 204, 304, 101, 100, 500)),
    **_named("algorithm digest", _one_of("sha1", "sha512", "shake128")),
    **_named("awaitable coro coroutine", lambda m: m.coroutine()),
    **_named("emitter server", _a(_native.EventEmitter)),
    **_named("req request", _a(http.IncomingMessage)),
    "event": _one_of(*EVENTS),
    "name": _one_of(*FIELDS),
    "value": _one_of(*FIELD_VALUES),
    "headers": _headers,
    "iterable": _iterable,
    "message": _message,
    "signal": lambda m: m.abort_signal(),
    "context": lambda m: contextvars.copy_context(),
    "stream": _a(stream.Stream),
    "input": _a(stream.Readable),
    "res": _a(http.ServerResponse),
    "wire": _a(_native.Wire),
    "handle": _a(asyncio.Handle),
    "immediate": _a(node.Immediate),
    "loop": _a(node.Loop),
    "clear_timeout.timeout": _a(node.Timeout),
    "clear_interval.timeout": _a(node.Timeout),
}

REACHING = {
    **_named("path src dest old_path new_path existing_path prefix target root", _one_of(*PATHS)),
    **_named("fd descriptor file", lambda m: m.place.lend_descriptor()),
    **_named("address addr", lambda m: (HOST, m.place.datagram_port)),
    **_named("uid gid", _one_of(-1)),
    "host": _one_of(HOST),
    "port": lambda m: m.place.port,
    "sock": lambda m: m.place.lend_socket(),
    "socket": lambda m: m.subject((net.Socket,), or_else=m.place.lend_socket),
    "sockets": lambda m: (m.place.lend_socket(),),
    "listen.socket": lambda m: socket.socket(fileno=m.place.lend_listener()),
    **_named("Output.descriptor StandardOutput.descriptor", _one_of(1, 2)),  # the episode's files
    "kill.signal": _one_of(0, signal.SIGTERM, "SIGKILL"),
    # By callback it gives a bare descriptor, which is the caller's to close.
    "open.path": _one_of("lent"),
    "listen.fd": lambda m: m.place.lend_listener(),
    # The rest reach nothing, but a wild value would ask for endless work.
    **_named("iterations keylen capacity output_length", _one_of(0, 1, 16, -1, 2**64)),
    **_named("random_bytes.size configure.size", _one_of(0, 1, 3, -1, 2**64)),
    **_named("destination stages output", lambda m: m.destination()),
    **_named("fn func", _one_of(id, len, divmod)),
    "flags": _one_of("r", "r+", "a"),
    "mode": _one_of(0o700, -1),
    "cost": _one_of(2, 16, 3),
}
_ALWAYS_GIVEN = {"host", "port", "cost"}  # a default would be somebody else's, or slow
_OPTIONS = [
    "read",
    "write",
    "writev",
    "final",
    "destroy",
    "construct",
    "transform",
    "flush",
    "encoding",
    "high_water_mark",
    "signal",
    "object_mode",
    "allow_half_open",
    "auto_destroy",
    "emit_close",
    "decode_strings",
    "level",
]


def argument(m, function, name):
    for key in (f"{function}.{name}", name):
        if key in REACHING:
            return REACHING[key](m) if m.chance(0.95) else inert(m)
        if key in FREE:
            return _wild(m) if m.chance(m.wildness) else FREE[key](m)
    return inert(m)


def options(m, most=3):
    names = [m.pick(_OPTIONS) for _ in range(m.random.randint(0, most))]
    return {name: argument(m, "", name) for name in names}


def _for_unknown(m):
    kinds = [inert, _one_of(None), _one_of(None), _a(object), _message, lambda m: m.callback()]
    return [m.pick(kinds)(m) for _ in range(m.pick([0, 0, 1, 1, 2, 3]))], {}


def arguments(m, function, parameters):
    """Positional and keyword arguments. Now and then there is one too many or too few."""
    if parameters is None or [each.name for each in parameters] == ["args", "kwargs"]:
        return _for_unknown(m)
    positional, keywords, has_gap = [], {}, False
    for each in parameters:
        is_needed = each.default is each.empty or each.name in _ALWAYS_GIVEN
        if each.kind is Parameter.VAR_KEYWORD:
            keywords = options(m, m.pick([0, 3])) | keywords
        elif each.kind is Parameter.VAR_POSITIONAL:
            count = 0 if has_gap else m.pick([0, 1, 2])
            positional += [argument(m, function, each.name) for _ in range(count)]
        elif not is_needed and m.chance(0.5 if each.name in FREE else 0.7):
            has_gap = True
        elif has_gap or each.kind is Parameter.KEYWORD_ONLY:
            keywords[each.name] = argument(m, function, each.name)
        else:
            positional.append(argument(m, function, each.name))
    if m.chance(0.02):
        positional.append(inert(m))
    elif m.chance(0.02) and not any(each.name in REACHING for each in parameters):
        del positional[-1:]
    return positional, keywords
