import asyncio
from collections.abc import (
    AsyncIterable,
    AsyncIterator,
    Awaitable,
    Callable,
    Coroutine,
    Generator,
    Hashable,
    Iterable,
    Mapping,
    Sequence,
)
from contextvars import Context, ContextVar
from os import PathLike
from typing import (
    Any,
    Final,
    Generic,
    Literal,
    Self,
    TypeAlias,
    TypeVar,
    TypeVarTuple,
    final,
    overload,
)

from _typeshed import ReadableBuffer

from .tls._certificate import Certificate, Cipher

_T = TypeVar("_T")
_T_co = TypeVar("_T_co", covariant=True)
_Ts = TypeVarTuple("_Ts")
_F = TypeVar("_F", bound=Callable[..., object])
_Callback: TypeAlias = Callable[..., object]

ON_LINUX: bool

# The loop

error_scope: ContextVar[Any]

def install_hooks(**hooks: object) -> None: ...
def current_loop() -> NativeLoop: ...
def existing_loop() -> NativeLoop | None: ...
def swap_default_loop(loop: NativeLoop | None, /) -> NativeLoop | None: ...
def check_callback(callback: object, argument: str, count: int, offered: str, /) -> None: ...
def run_callback(callback: _Callback, /, *args: object) -> None: ...
def call_callback(callback: Callable[..., _T], /, *args: object) -> _T: ...
def run_error_first(callback: _Callback, error: object, /, *values: object) -> None: ...

class NativeLoop:
    _debug: bool
    _thread_id: int | None
    _go_ahead: asyncio.Future[None] | None
    _stopping: bool
    _stop_when_idle: bool
    _fake_time: int
    @property
    def _spawned(self) -> set[asyncio.Task[Any]]: ...
    @property
    def _host(self) -> asyncio.AbstractEventLoop | None: ...
    @property
    def _in_turn(self) -> bool: ...
    @property
    def _used(self) -> bool: ...
    @property
    def turns(self) -> int:
        """How many turns the loop has begun."""
    def get_debug(self) -> bool:
        """Whether asyncio's debug mode is on."""
    def is_running(self) -> bool:
        """Whether some thread is running the loop."""
    def _is_inherited(self) -> bool: ...
    def _adopt(self) -> None: ...
    def _enter(self) -> None: ...
    def _leave(self) -> None: ...
    def _run_once(self) -> None: ...
    def _shut_down(self) -> None: ...
    def _schedule_at(self, when: float, callback: _Callback, argument: object, /) -> Timeout: ...
    def _start_task(self, coroutine: Coroutine[Any, Any, _T], /) -> asyncio.Task[_T]: ...
    @property
    def _alive(self) -> int: ...
    def _has_work(self) -> bool: ...
    def _has_rejections(self) -> bool: ...
    def _queued_callbacks(self) -> list[object]: ...
    def _holders(self, with_timers: bool = True, /) -> list[tuple[str, object, bool]]: ...

class AsyncioLoop(NativeLoop):
    @property
    def _ready_count(self) -> int: ...
    @property
    def _timer_count(self) -> int: ...
    @property
    def _watch_count(self) -> int: ...
    def call_soon(
        self, callback: Callable[[*_Ts], object], *args: *_Ts, context: Context | None = None
    ) -> asyncio.Handle:
        """Call callback(*args) in the next check phase."""
    def call_soon_threadsafe(
        self, callback: Callable[[*_Ts], object], *args: *_Ts, context: Context | None = None
    ) -> asyncio.Handle:
        """As call_soon(), from any thread."""
    def _add_callback(self, handle: asyncio.Handle, /) -> None: ...
    def _remove_reader(self, file: object, /) -> bool: ...
    def _remove_writer(self, file: object, /) -> bool: ...
    def _when_ready(self, file: object, to_write: bool, /) -> asyncio.Future[None]: ...
    def _watched(self, descriptor: int | None, /) -> list[tuple[Any, int, Any, Any]]: ...
    def _timers(self) -> list[asyncio.TimerHandle]: ...
    def _receive(self, sock: object, size: int, /) -> bytes | None: ...
    def _accept(self, listener: object, /) -> tuple[int, Any] | None: ...
    def _is_literal(self, address: object, /) -> bool: ...

class StreamPaths:
    _reads_into: bool

class DatagramPaths:
    _connected: bool
    _is_v4: bool

cell: ContextVar[int]

def visit(loop: NativeLoop, /) -> None: ...
def pending_work(loop: NativeLoop, cell: int, /) -> tuple[bool, bool]: ...
def call_outside_contexts(function: Callable[[], _T], /) -> _T: ...

class Handle:
    def close(self) -> None: ...
    def set_referenced(self, referenced: bool, /) -> None: ...

# Timers, ticks and immediates

@final
class Timeout:
    """What set_timeout() and set_interval() return."""
    def ref(self) -> Self:
        """Keep the loop alive while it is pending. Returns self."""
    def unref(self) -> Self:
        """Let the loop end while it is pending. Returns self."""
    def has_ref(self) -> bool:
        """Whether it keeps the loop alive."""
    def refresh(self) -> Self:
        """Start its delay anew, even if it has fired. Returns self."""
    def close(self) -> Self:
        """Cancel it for good. Returns self."""

@final
class Immediate:
    """What set_immediate() returns."""
    def ref(self) -> Self:
        """Keep the loop alive until it has run. Returns self."""
    def unref(self) -> Self:
        """Let the loop end without it. Returns self."""
    def has_ref(self) -> bool:
        """Whether it keeps the loop alive."""

def set_timeout(callback: _Callback, delay: float | None = 1, *args: object) -> Timeout:
    """Call callback(*args) once, no sooner than delay milliseconds from now."""

def set_interval(callback: _Callback, delay: float | None = 1, *args: object) -> Timeout:
    """Call callback(*args) every delay milliseconds."""

def set_immediate(callback: _Callback, /, *args: object) -> Immediate:
    """Call callback(*args) in the next check phase, after pending I/O."""

def clear_timeout(timeout: Timeout | None, /) -> None:
    """Cancel a timeout. None is ignored."""

def clear_interval(timeout: Timeout | None, /) -> None:
    """Cancel an interval. None is ignored."""

def clear_immediate(immediate: Immediate | None, /) -> None:
    """Cancel it, unless it has run. None is ignored."""

def next_tick(callback: _Callback, /, *args: object) -> None:
    """Call callback(*args) once the current callback returns, before any microtask."""

def queue_microtask(callback: _Callback, /, *args: object) -> None:
    """Call callback(*args) after the pending ticks, in order with promise reactions."""

def start_sleep(delay: float, value: _T, /) -> tuple[Promise[_T], Timeout]: ...

# Promises

@final
class Settled(tuple[Literal["fulfilled", "rejected"], Any, Any]):
    """One outcome of Promise.all_settled()."""

    status: Final[Literal["fulfilled", "rejected"]]
    """'fulfilled' or 'rejected'."""
    value: Final[Any]
    """The result, if it was fulfilled."""
    reason: Final[Any]
    """The error, if it was rejected."""

@final
class Deferred(tuple[Promise[Any], Callable[..., None], Callable[..., None]]):
    """A promise and the functions that settle it."""

    promise: Final[Promise[Any]]
    """The pending promise."""
    resolve: Final[Callable[..., None]]
    """Fulfils it with a value, or has it follow an awaitable."""
    reject: Final[Callable[..., None]]
    """Rejects it with a reason."""

@final
class Promise(Generic[_T_co]):
    """A value that will come. executor(resolve, reject) is called at once."""
    def __new__(cls, executor: _Callback) -> Self: ...
    def __await__(self) -> Generator[Any, None, _T_co]: ...
    def then(
        self, on_fulfilled: _Callback | None = None, on_rejected: _Callback | None = None
    ) -> Promise[Any]:
        """A promise for what the matching handler returns or raises."""
    def catch(self, on_rejected: _Callback | None, /) -> Promise[Any]:
        """The same as then(None, on_rejected)."""
    def _when_abandoned(self, callback: Callable[[], object] | Timeout, /) -> None: ...
    def finally_(self, on_finally: Callable[[], object] | None, /) -> Promise[_T_co]:
        """Call on_finally() either way, and keep the outcome."""
    @overload
    @classmethod
    def resolve(cls, value: Awaitable[_T]) -> Promise[_T]:
        """A promise for a value, a thenable or an awaitable."""
    @overload
    @classmethod
    def resolve(cls, value: object = None) -> Promise[Any]:
        """A promise for a value, a thenable or an awaitable."""
    @classmethod
    def reject(cls, reason: object = None) -> Promise[Any]:
        """A promise rejected with reason, which may be any value."""
    @classmethod
    def with_resolvers(cls) -> Deferred:
        """A named tuple (promise, resolve, reject)."""
    @classmethod
    def all(cls, iterable: Iterable[object], /) -> Promise[list[Any]]:
        """A promise for the list of values, or the first rejection."""
    @classmethod
    def all_settled(cls, iterable: Iterable[object], /) -> Promise[list[Settled]]:
        """A promise for a list of (status, value, reason)."""
    @classmethod
    def any(cls, iterable: Iterable[object], /) -> Promise[Any]:
        """A promise for the first value, or an AggregateError."""
    @classmethod
    def race(cls, iterable: Iterable[object], /) -> Promise[Any]:
        """A promise that settles as the first of them does."""

def spawn(awaitable: Awaitable[_T], /) -> Promise[_T]:
    """Start it at once, in an asyncio Task, and return a Promise."""

# Events

class EventEmitter:
    """Calls listeners, in the order added, for named events."""
    @overload
    def on(self, event: Hashable) -> Callable[[_F], _F]:
        """Add a listener and return self. Without one, return a decorator."""
    @overload
    def on(self, event: Hashable, listener: _Callback) -> Self:
        """Add a listener and return self. Without one, return a decorator."""
    @overload
    def once(self, event: Hashable) -> Callable[[_F], _F]:
        """As on(), for the next emit only."""
    @overload
    def once(self, event: Hashable, listener: _Callback) -> Self:
        """As on(), for the next emit only."""
    add_listener = on
    """The same as on()."""
    prepend_listener = on
    """As on(), ahead of the others."""
    prepend_once_listener = once
    """As once(), ahead of the others."""
    def off(self, event: Hashable, listener: _Callback) -> Self:
        """Remove the listener's last registration. Returns self."""
    remove_listener = off
    """The same as off()."""
    def remove_all_listeners(self, event: Hashable | None = None) -> Self:
        """Remove the listeners of one event, or of all. Returns self."""
    def emit(self, event: Hashable, /, *args: object) -> bool:
        """Call the listeners in order, and say whether there were any. An unheard 'error'
        raises."""
    def listeners(self, event: Hashable, /) -> list[_Callback]:
        """A list of the event's listeners."""
    def listener_count(self, event: Hashable, /) -> int:
        """How many listeners the event has."""
    def event_names(self) -> list[Hashable]:
        """A list of the events that have listeners."""
    def set_max_listeners(self, count: int, /) -> Self:
        """Warn of a leak when an event has more listeners; 0 never warns. Returns self."""
    def get_max_listeners(self) -> int:
        """The limit of set_max_listeners(), at first 10."""

# Streams

_W = TypeVar("_W", bound=Writable)

class Stream(EventEmitter):
    """What every stream is: an EventEmitter that can be destroyed."""
    def __init__(self, **options: Any) -> None: ...
    @property
    def destroyed(self) -> bool:
        """Whether it has been destroyed."""
    @property
    def closed(self) -> bool:
        """Whether it has released its resource."""
    @property
    def errored(self) -> Any:
        """The error that it failed with, or None."""
    @property
    def _close_emitted(self) -> bool: ...
    @property
    def _error_emitted(self) -> bool: ...
    @property
    def _emits_close(self) -> bool: ...
    @property
    def _closes_itself(self) -> bool: ...
    def destroy(self, error: object = None) -> Self:
        """Close it now, dropping what is buffered. Returns self."""
    def _abandon(self, error: object = None, /) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *exception: object) -> None: ...
    async def __aenter__(self) -> Self: ...
    async def __aexit__(self, *exception: object) -> None: ...

class Readable(Stream):
    """A source. Define _read(size), or pass read=."""
    @property
    def readable(self) -> bool:
        """Whether read() may still give something."""
    @property
    def readable_ended(self) -> bool:
        """Whether 'end' was emitted."""
    @property
    def readable_did_read(self) -> bool:
        """Whether 'data' was emitted."""
    @property
    def readable_flowing(self) -> bool | None:
        """True, False, or None until something consumes it."""
    @property
    def readable_length(self) -> int:
        """How much is buffered."""
    @property
    def readable_high_water_mark(self) -> int:
        """How far it reads ahead."""
    @property
    def readable_object_mode(self) -> bool:
        """Whether chunks are any objects."""
    @property
    def readable_encoding(self) -> str | None:
        """What set_encoding() set."""
    @property
    def _is_read_out(self) -> bool: ...
    @staticmethod
    def from_(iterable: Iterable[Any] | AsyncIterable[Any], /, **options: Any) -> Readable:
        """A Readable of the items of a plain or async iterable."""
    def read(self, size: int | None = None) -> Any:
        """Take from the buffer, or return None if there is too little."""
    def push(self, chunk: object, encoding: str | None = None) -> bool:
        """Supply a chunk, or the end with None, and say whether more is wanted."""
    def unshift(self, chunk: object, encoding: str | None = None) -> bool:
        """Put a chunk back, to be read next."""
    def resume(self) -> Self:
        """Let 'data' events flow. Returns self."""
    def pause(self) -> Self:
        """Stop 'data' events. Returns self."""
    def is_paused(self) -> bool:
        """Whether it is paused."""
    def set_encoding(self, encoding: str, /) -> Self:
        """Give str chunks of whole characters. Returns self."""
    def pipe(self, destination: _W, end: bool = True) -> _W:
        """Write all that it reads to destination, at that one's pace. Returns destination."""
    def _feed(self, destination: Writable, /) -> Self: ...
    def unpipe(self, destination: Writable | None = None) -> Self:
        """Undo one pipe(), or all. Returns self."""
    def iterator(self, destroy_on_return: bool = True) -> AsyncIterator[Any]:
        """An iterator for `async for`. With False, leaving it early keeps the stream open."""
    def __aiter__(self) -> AsyncIterator[Any]: ...

class Writable(Stream):
    """A destination. Define _write(chunk, encoding, done), or pass write=."""
    @property
    def writable(self) -> bool:
        """Whether write() may be called."""
    @property
    def writable_ended(self) -> bool:
        """Whether end() was called."""
    @property
    def writable_finished(self) -> bool:
        """Whether all was written."""
    @property
    def writable_need_drain(self) -> bool:
        """Whether 'drain' is to come."""
    @property
    def writable_length(self) -> int:
        """How much is waiting."""
    @property
    def writable_high_water_mark(self) -> int:
        """The length at which write() returns False."""
    @property
    def writable_object_mode(self) -> bool:
        """Whether chunks are any objects."""
    @property
    def writable_corked(self) -> int:
        """How many corks hold it."""
    @property
    def _is_written_out(self) -> bool: ...
    @property
    def _outlives_pipes(self) -> bool: ...
    def write(
        self,
        chunk: object,
        encoding: str | _Callback | None = None,
        callback: _Callback | None = None,
    ) -> bool:
        """Write a chunk. After False, wait for 'drain' before writing more."""
    def end(
        self,
        chunk: object = None,
        encoding: str | _Callback | None = None,
        callback: _Callback | None = None,
    ) -> Self:
        """Write a last chunk, if given, and finish. Returns self."""
    def cork(self) -> None:
        """Hold writes back until uncork() or end()."""
    def uncork(self) -> None:
        """Undo one cork()."""
    def drain(self) -> Promise[None]:
        """A promise that there is room to write. It is rejected if the stream is closed first."""
    def set_default_encoding(self, encoding: str, /) -> Self:
        """How str chunks become bytes. Returns self."""

class Duplex(Readable, Writable):
    """A Readable and a Writable in one."""

class Transform(Duplex):
    """A Duplex whose output comes from its input. Define _transform(chunk, encoding, done), or pass
    transform=."""

class PassThrough(Transform):
    """A Transform that changes nothing."""

def stream_of_iterator(
    iterator: Iterable[Any], object_mode: bool, /, **options: Any
) -> Readable: ...

# The thread pool

def pool_submit(
    fn: Callable[..., _T], args: tuple[Any, ...], keywords: dict[str, Any], callback: object, /
) -> Promise[_T] | None: ...
def pool_configure(size: int | None, fair: bool | None, /) -> None: ...

@final
class Monitor:
    def read(self) -> tuple[int, int, int, int, int, int, int, bytes, bytes]: ...

@final
class Recorder:
    def __new__(cls, capacity: int, /) -> Self: ...
    def stop(self) -> None: ...
    def read(self) -> tuple[list[tuple[Any, ...]], bytes, int, int]: ...

def trace_step(
    loop: NativeLoop, coroutine: object, method: _Callback, args: tuple[Any, ...], /
) -> Any: ...
def trace_monitor() -> Monitor: ...
def watchdog_start(
    threshold: float, tell: _Callback, hang_time: int, warn: _Callback, /
) -> None: ...
def watchdog_take() -> list[Any]: ...
def watchdog_stop() -> None: ...
def watchdog_exit() -> None: ...
def watchdog_collection(phase: str, details: dict[str, int], /) -> None: ...
def pool_stats() -> tuple[Any, ...]: ...

# Crypto

_Data: TypeAlias = str | ReadableBuffer

@final
class Hash(Transform):
    """A hash or an HMAC in progress, from create_hash or create_hmac. As a Transform, it puts out
    the digest of what is written to it."""
    def update(self, data: _Data, input_encoding: str | None = None) -> Self:
        """Add data, and return the hash. A str is UTF-8 unless an encoding is named."""
    @overload
    def digest(self, encoding: None = None) -> bytes:
        """End the hash, and return its bytes, or a str such as 'hex' or 'base64'."""
    @overload
    def digest(self, encoding: str) -> str:
        """End the hash, and return its bytes, or a str such as 'hex' or 'base64'."""
    def copy(self, output_length: int | None = None) -> Self:
        """Return a hash that goes on from here by itself."""

def create_hash(algorithm: str, output_length: int | None = None) -> Hash:
    """Start a hash. Only digests of extendable output, such as 'shake256', need the length."""

def create_hmac(algorithm: str, key: _Data) -> Hash:
    """Start an HMAC."""

def pbkdf2(
    password: _Data, salt: _Data, iterations: int, keylen: int, digest: str, callback: object, /
) -> Promise[bytes] | None: ...
def pbkdf2_sync(
    password: _Data, salt: _Data, iterations: int, keylen: int, digest: str, max_lanes: int = 8, /
) -> bytes: ...
def pbkdf2_lanes() -> int: ...
def scrypt(
    password: _Data,
    salt: _Data,
    keylen: int,
    n: int,
    r: int,
    p: int,
    maxmem: int,
    callback: object,
    /,
) -> Promise[bytes] | None: ...
def random_bytes(size: int, callback: object, /) -> Promise[bytes] | None: ...

# Compression

_ZlibSettings: TypeAlias = tuple[bool, int, int, int, int, bytes]

@final
class Zlib(Transform):
    """A Transform that compresses or decompresses, from create_gzip and the like."""
    @property
    def bytes_written(self) -> int:
        """How much input zlib has taken."""
    def flush(self, kind: int | _Callback | None = None, callback: _Callback | None = None) -> None:
        """Put out all that has been written so far, in a form that can be decompressed. The default
        kind is Z_FULL_FLUSH."""

def zlib_stream(
    settings: _ZlibSettings,
    flush: int,
    finish_flush: int,
    chunk_size: int,
    options: dict[str, Any],
    /,
) -> Zlib: ...
def zlib_buffer(
    settings: _ZlibSettings,
    data: _Data,
    finish_flush: int,
    max_output_length: int,
    callback: object,
    /,
) -> Promise[bytes] | None: ...

# Standard streams

class Input(Readable):
    """The base of process.stdin, which adds _take_read_ahead()."""
    def __init__(self) -> None: ...
    @property
    def fd(self) -> int:
        """The descriptor: 0."""
    @property
    def bytes_read(self) -> int:
        """How much has been read."""
    def ref(self) -> Self:
        """Keep the loop alive while it is being read. Returns self."""
    def unref(self) -> Self:
        """Let the loop end while it waits for input. Returns self."""

class Output(Writable):
    """The base of process.stdout, which adds _divert(chunk) and _reader_left()."""
    def __init__(self, descriptor: int, raw_file: object, shares_file: bool, /) -> None: ...
    @property
    def fd(self) -> int:
        """The descriptor: 1 or 2."""
    @property
    def bytes_written(self) -> int:
        """How much has been written."""
    def _prepare_exit(self, patient: bool, /) -> None: ...

# Lines

class LineReader(EventEmitter):
    """An EventEmitter of lines. A subclass defines _deliver_soon()."""

    _held: bool
    @property
    def _backlog(self) -> int: ...
    def _feed(self, chunk: _Data, /) -> None: ...
    def _feed_end(self) -> None: ...
    def _take_line(self) -> str | None: ...
    def _next_line(self) -> str | None: ...
    def _iterate(self, wait: Callable[[], Awaitable[str]], /) -> AsyncIterator[str]: ...
    def _emit_lines(self) -> None: ...

# Files

fs_functions: dict[str, Callable[..., Any]]

class File:
    @property
    def fd(self) -> int:
        """The descriptor, or -1 once it is closed."""
    @property
    def path(self) -> str | bytes | None:
        """The path that was opened."""

def fs_watch(path: bytes, shown: object, callback: _Callback, origin: object, /) -> Handle: ...

# Sockets and servers

@final
class Address(tuple[str, str, int]):
    """One end of an IP connection."""
    @property
    def address(self) -> str:
        """The IP address."""
    @property
    def family(self) -> Literal["IPv4", "IPv6"]:
        """'IPv4' or 'IPv6'."""
    @property
    def port(self) -> int:
        """The port."""

@final
class Wire(Handle): ...

class Service:
    limit: int
    tls: tuple[object, ...] | None
    def __new__(cls, server: EventEmitter, /) -> Self: ...
    @property
    def count(self) -> int: ...
    def listen(self, socket: object, /) -> Handle: ...
    def wind_down(self, grace: int, /) -> None: ...
    def drain(self) -> None: ...
    def close_connections(self, only_idle: bool, /) -> None: ...

class Socket(Duplex):
    """A TCP or Unix connection, as a Duplex stream."""

    local_address: Final[str | None]
    """Our IP address."""
    local_family: Final[str | None]
    """'IPv4' or 'IPv6'."""
    local_port: Final[int | None]
    """Our port."""
    remote_address: Final[str | None]
    """The peer's IP address."""
    remote_family: Final[str | None]
    """'IPv4' or 'IPv6'."""
    remote_port: Final[int | None]
    """The peer's port."""
    connecting: Final[bool]
    """Whether connect() is still at work."""
    pending: Final[bool]
    """Whether it has yet to be connected."""
    timeout: Final[float]
    """What set_timeout() set, or 0."""
    bytes_read: Final[int]
    """How much has been received."""
    bytes_written: Final[int]
    """How much has been sent."""
    def _attach(self, wire: Wire, /) -> None: ...
    def _open(self, descriptor: int, readable: bool, writable: bool, /) -> None: ...
    def _keep_input(self, room: int, /) -> None: ...
    def _descriptor(self) -> int | None: ...
    def _stop_reading(self) -> None: ...
    def _release(self) -> Wire: ...
    def _begin_connecting(self, dialer: object, /) -> None: ...
    def _end_connecting(self) -> None: ...
    def connect(
        self,
        port: int | str | PathLike[str] | None = None,
        host: str | _Callback | None = None,
        callback: _Callback | None = None,
        **options: Any,
    ) -> Self:
        """Connect it, as net.connect() does. Returns self."""
    def set_no_delay(self, no_delay: bool = True) -> Self:
        """Switch Nagle's algorithm off. Returns self."""
    def set_keep_alive(self, enable: bool = False, initial_delay: float = 0) -> Self:
        """Probe a peer that has been silent for initial_delay milliseconds. Returns self."""
    def has_ref(self) -> bool:
        """Whether it may keep the loop alive."""
    def address(self) -> Address | None:
        """The local (address, family, port), or None."""
    def destroy_soon(self) -> None:
        """End it, and close it once all has been written."""
    def reset_and_destroy(self) -> Self:
        """Close it with a TCP reset. Returns self."""
    def set_timeout(self, timeout: float, callback: _Callback | None = None) -> Self:
        """Emit 'timeout' after that many milliseconds without traffic; 0 is never. Returns self."""
    def ref(self) -> Self:
        """Keep the loop alive while it is reading or writing. Returns self."""
    def unref(self) -> Self:
        """Let the loop end while it is open. Returns self."""

def dial(
    address: str,
    port: int,
    local_address: str | None,
    local_port: int,
    origin: object,
    callback: _Callback,
    /,
) -> Wire: ...

# The load generator

@final
class Load(Handle):
    def progress(self) -> tuple[int, int]: ...

def start_load(
    address: str,
    port: int,
    tls: tuple[object, ...] | None,
    request: bytes,
    is_head: bool,
    keep_alive: bool,
    concurrency: float,
    requests: float,
    duration: float,
    timeout: float,
    rate: float,
    callback: _Callback,
    /,
) -> Load: ...
def check_field(name: str, value: str, /) -> None: ...

# Child processes

@final
class Process(Handle):
    pid: Final[int]
    def kill(self, signal: int, /) -> bool: ...

def set_apart(apart: dict[int, bytes | str], value: object, /) -> int | None: ...
def write_frame(descriptor: int, payload: bytes | str, is_internal: bool, /) -> None: ...
def read_frame(descriptor: int, /) -> tuple[bytes | str, bool]: ...
def process_start(
    paths: tuple[bytes, ...],
    argv: tuple[bytes, ...],
    environment: Iterable[bytes] | None,
    cwd: bytes,
    descriptors: tuple[int, ...],
    uid: int,
    gid: int,
    detached: bool,
    on_exit: Callable[[OSError | None, int | None, int | None], object],
    /,
) -> Process: ...

@final
class Channel:
    accepted: Final[int]
    written: Final[int]
    def __new__(
        cls,
        descriptor: int,
        on_frame: Callable[[bytes | str, bool], object],
        on_written: Callable[[], object],
        on_closed: Callable[[OSError | None], object],
        /,
    ) -> Self: ...
    def send(self, payload: bytes | str, is_internal: bool, /) -> int: ...
    def set_reading(self, reading: bool, /) -> None: ...
    def set_referenced(self, referenced: bool, /) -> None: ...
    def end(self) -> None: ...

# The cluster

@final
class Line(Handle):
    def disown(self) -> None: ...
    def send(self, payload: bytes, sockets: tuple[object, ...], /) -> None: ...

def line_open(descriptor: int, on_packet: Callable[[bytes], object], /) -> Line: ...
def line_receive(descriptor: int, /) -> tuple[bytes, tuple[int, ...]]: ...
def guard_sigterm(milliseconds: int, /) -> None: ...
def set_exit_deadline(
    milliseconds: int, line: int = -1, stdout: int = -1, stderr: int = -1, /
) -> None: ...
def new_table() -> int: ...
def clear_seat(table: int, index: int, /) -> None: ...
def take_seat(table: int, index: int, /) -> None: ...

# DNS

@final
class LookupAddress(tuple[str, int]):
    """What lookup() finds."""
    def __new__(cls, fields: tuple[Any, ...], /) -> Self: ...
    address: Final[str]
    """The IP address."""
    family: Final[int]
    """4 or 6."""

@final
class LookupService(tuple[str, str]):
    """What lookup_service() finds."""

    hostname: Final[str]
    """The address's name."""
    service: Final[str]
    """The port's name, or else its number."""

def dns_lookup(
    name: str, family: int, hints: int, all: bool, callback: _Callback | None, /
) -> Promise[Any] | None: ...
def dns_lookup_service(
    address: str, port: int, callback: _Callback | None, /
) -> Promise[LookupService] | None: ...

# TLS

@final
class SecureContext:
    """Keys and certificates, ready for many connections. See create_secure_context()."""

    _has_ca: Final[bool]
    def __new__(cls, min_version: int, max_version: int, /) -> Self: ...
    def _use_chain(self, pem: bytes, /) -> None: ...
    def _use_key(self, pem: bytes, passphrase: str | None, /) -> None: ...
    def _trust(self, pem: bytes, /) -> None: ...
    def _trust_paths(self, file: str | None, directory: str | None, /) -> None: ...
    def _set_ciphers(self, older: str, suites: str, /) -> None: ...

@final
class TLSSocket(Socket):
    """A Socket under TLS. tls.connect() and tls.Server make them."""

    authorized: Final[bool]
    """Whether the peer's certificate passed."""
    authorization_error: Final[str | None]
    """Why the peer's certificate failed, as a code, or None."""
    alpn_protocol: Final[str | None]
    """What ALPN chose, or None."""
    servername: Final[str | None]
    """The name asked for by SNI, or None."""
    encrypted: Final[bool]
    """True; a plain Socket lacks this."""
    @classmethod
    def _of_wire(cls, wire: Wire, /) -> Self: ...
    def _start_tls(self, settings: tuple[object, ...], /) -> None: ...
    def get_session(self) -> bytes | None:
        """Bytes for connect(session=...), or None if none has come yet."""
    def is_session_reused(self) -> bool:
        """Whether the handshake resumed a session."""
    def get_peer_certificate(self) -> Certificate | None:
        """The peer's Certificate, or None."""
    def get_protocol(self) -> str | None:
        """Such as 'TLSv1.3', or None before the handshake."""
    def get_cipher(self) -> Cipher | None:
        """The (name, standard_name, version) in use, or None."""

# HTTP

_HeaderValue: TypeAlias = str | bytes | float | Sequence[str | bytes | float]
_Headers: TypeAlias = Mapping[str, _HeaderValue] | Sequence[tuple[str, _HeaderValue] | str]

def http_status_reason(status: int, /) -> str: ...

@final
class NodeHttpService(Service): ...

@final
class AsgiService(Service):
    most_concurrent: int
    requests_left: int
    max_connection_age: int
    omits_date: bool
    takes_websockets: bool
    def __new__(
        cls,
        server: EventEmitter,
        /,
        *,
        app: Callable[..., Awaitable[object]],
        scope: dict[str, Any],  # the model for each request's; a "server" of None is looked up
        root_path: bytes,
        default_fields: bytes,  # header lines for every response
        tasks: set[asyncio.Task[Any]],  # kept filled with the runs that have not ended
        new_future: Callable[[], asyncio.Future[Any]],
        log_access: Callable[[dict[str, Any], int], object] | None,
        apply_forwarded: Callable[[dict[str, Any]], object] | None,
    ) -> Self: ...

class IncomingMessage(Readable):
    """A request: its head as attributes, and its body as a Readable."""

    method: str
    """The method, such as 'GET'."""
    url: str
    """The request target as it was sent, with its query."""
    headers: dict[str, Any]
    """A dict with lower-cased names. Repeats are joined as in Node."""
    trailers: dict[str, Any]
    """As headers, for the fields that follow a chunked body."""
    headers_distinct: Final[dict[str, list[str]]]
    """A dict with a list of values for each lower-cased name."""
    trailers_distinct: Final[dict[str, list[str]]]
    """As headers_distinct, for the trailers."""
    raw_headers: Final[list[str]]
    """Names and values in turn, as sent."""
    raw_trailers: Final[list[str]]
    """As raw_headers, for the trailers."""
    http_version: Final[str]
    """'1.1' or '1.0'."""
    socket: Final[Socket]
    """The connection's net.Socket."""
    complete: Final[bool]
    """Whether all has arrived."""
    aborted: Final[bool]
    """Whether the connection ended before the exchange did."""
    def set_timeout(self, timeout: float, callback: _Callback | None = None) -> Self:
        """Emit 'timeout' after that many milliseconds without traffic. Returns self."""

class OutgoingMessage(Writable):
    """What a ClientRequest and a ServerResponse share: headers and trailers."""

    headers_sent: Final[bool]
    """Whether it is too late to change the head."""
    def set_header(self, name: str, value: _HeaderValue) -> Self:
        """Set a header; a list gives a line each. Returns self."""
    def append_header(self, name: str, value: _HeaderValue) -> Self:
        """Add a line to a header. Returns self."""
    def set_headers(self, headers: _Headers, /) -> Self:
        """Set each header of a mapping. Returns self."""
    def remove_header(self, name: str, /) -> None:
        """Undo set_header()."""
    def get_header(self, name: str, /) -> _HeaderValue | None:
        """What set_header() set, or None."""
    def has_header(self, name: str, /) -> bool:
        """Whether set_header() has set it."""
    def get_headers(self) -> dict[str, _HeaderValue]:
        """A dict of what set_header() set, by lower-cased name."""
    def get_header_names(self) -> list[str]:
        """A list of the names that set_header() set."""
    def add_trailers(self, headers: _Headers, /) -> None:
        """Set the fields that follow a chunked body."""

@final
class ClientRequest(OutgoingMessage):
    """A request to a server: its headers, and its body as a Writable."""

    method: Final[str]
    """The method, such as 'GET'."""
    path: Final[str]
    """The request target, with its query."""
    socket: Final[Socket | None]
    """Its net.Socket, once it has one."""
    reused_socket: Final[bool]
    """Whether its socket has carried a request before."""
    def flush_headers(self) -> None:
        """Send the head now, ahead of the body."""
    def set_timeout(self, timeout: float, callback: _Callback | None = None) -> Self:
        """Emit 'timeout' after that many milliseconds without traffic; 0 is never. With no listener
        for that, the request fails. Returns self."""
    def _attach(self, socket: Socket, pool: object, /) -> bool: ...
    def _fail(self, error: object, /) -> None: ...

@final
class ClientResponse(IncomingMessage):
    """A server's response: its head as attributes, and its body as a Readable."""

    status_code: Final[int]
    """The status, such as 200."""
    status_message: Final[str]
    """The reason phrase."""
    req: Final[ClientRequest]
    """The request that it answers."""
    def set_timeout(self, timeout: float, callback: _Callback | None = None) -> Self:
        """Change the timeout of its request, and listen for 'timeout' here. Returns self."""
    def _set_referenced(self, referenced: bool, /) -> None: ...

def client_request(
    method: str,
    path: str,
    host: str | None,
    headers: _Headers | None,
    idle_timeout: float,
    max_header_size: int,
    /,
) -> ClientRequest: ...

class ServerResponse(OutgoingMessage):
    """A response: its status and headers, and its body as a Writable."""
    def _answer_for(self, error: BaseException, /) -> bool: ...
    status_code: int
    """At first 200."""
    status_message: str | None
    """The reason phrase, or None for the usual one."""
    send_date: bool
    """Whether to add a Date header."""
    req: Final[IncomingMessage]
    """The request that it answers."""
    socket: Final[Socket]
    """The connection's net.Socket."""
    def write_head(
        self,
        status_code: int,
        status_message: str | _Headers | None = None,
        headers: _Headers | None = None,
    ) -> Self:
        """Fix the status and the headers, which may come second. Returns self."""
    def flush_headers(self) -> None:
        """Send the head now, ahead of the body."""
    def write_continue(self) -> None:
        """Send 100 Continue, from a 'checkContinue' listener."""
    def write_early_hints(self, headers: _Headers, /) -> None:
        """Send 103 Early Hints with these headers."""
    def set_timeout(self, timeout: float, callback: _Callback | None = None) -> Self:
        """Emit 'timeout' after that many milliseconds without traffic. Returns self."""

# WebSocket

@final
class Framer:
    def __new__(
        cls, socket: Socket, head: bytes, owner: object, is_client: bool, max_payload: int, /
    ) -> Self: ...
    def send(self, opcode: int, data: _Data, fin: bool, callback: _Callback | None, /) -> bool: ...
    def set_held(self, held: bool, /) -> None: ...
    def stop(self) -> None: ...

# Express

class RouteTable:
    _has_params: bool
    def _add_layer(
        self,
        prefixes: tuple[tuple[str | None, ...], ...],
        match: Callable[[str], tuple[int, dict[Any, Any]] | None] | None,
        methods: set[str | None] | None,
        handlers: list[tuple[str | None, _Callback, int]],
        /,
    ) -> None: ...
    def _dispatch(
        self, req: IncomingMessage, res: ServerResponse, done: _Callback | None, app: object, /
    ) -> None: ...

@final
class Downstream:
    def __await__(self) -> Generator[Any]: ...

@final
class Next:
    """Passes the request on, with an error, 'route' or 'router' if one is given."""

    _root: Final[Next]
    _response: Final[ServerResponse]
    _calls: Final[int]
    _expects_next: Final[bool]
    _progress: Any
    _param_memo: Any
    def __call__(self, signal: object = None, /, *ignored: object) -> Downstream: ...

def query_pairs(
    query: bytes, limit: int = ..., is_latin1: bool = False, /
) -> list[tuple[str, str]]: ...
def read_cookies(header: str, revive: Callable[[str], object], /) -> dict[str, Any]: ...
def decode_component(text: str, /) -> str: ...
def percent_encode(text: str | bytes, safe: str, /) -> str: ...
def express_path(url: str, /) -> str: ...
def express_response(req: IncomingMessage, /) -> Any: ...
def express_next(res: ServerResponse, /) -> Next | None: ...
def express_send(res: _T, body: bytes, default_type: str | None, etag: int, /) -> _T: ...
def express_open(root: str, path: str, callback: _Callback, /) -> None: ...
def json_write(
    value: object, simplify: Callable[[Any], object], keeps_nan: bool = False, /
) -> bytes: ...
def json_depth(text: str, /) -> int: ...
