"""`cluster.start`: a `Group` on a thread of its own, so that its caller is free to block."""

import asyncio
import atexit
import codecs
import concurrent.futures
import contextlib
import contextvars
import os
import queue
import sys
import threading
from collections.abc import Callable, Mapping
from typing import Any, Self

from .. import _notebook, _shutdown
from .._compat import running_asyncio_loop
from .._cpus import usable_cpus
from .._errors import coded
from .._loop import Loop
from .._native import Address, Promise, next_tick, set_interval, spawn
from .._run import get_loop, run
from .._shipping import Shipment
from ..net._bind import Options
from ..net._listening import Listening, Place
from ._group import Group, check_count
from ._ports import open_place
from ._worker import Worker

_LONGEST_LINE = 65536
_HOLD_CHECK = 100

_running: list["Cluster"] = []
os.register_at_fork(after_in_child=_running.clear)


class _Relay:
    """Passes one stream of a worker on in whole lines, so that those of several do not mix."""

    def __init__(self, worker: Worker, name: str) -> None:
        self._name = name
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._rest = ""
        worker.on("output", self._take).on("exit", lambda: self._write(self._rest))

    def _take(self, name: str, chunk: bytes) -> None:
        if name == self._name:
            text = self._rest + self._decoder.decode(chunk)
            end = max(text.rfind("\n"), text.rfind("\r")) + 1
            end = len(text) if len(text) - end > _LONGEST_LINE else end
            self._rest = text[end:]
            self._write(text[:end])

    def _write(self, text: str) -> None:
        file = getattr(sys, self._name)
        if text and file is not None:
            with contextlib.suppress(OSError, ValueError):  # closed: the workers must go on
                file.write(text)
                file.flush()


class Cluster:
    """The workers of `cluster.start`. Its methods block, and may be called from any thread."""

    def __init__(self, shipment: Shipment, options: dict[str, Any]) -> None:
        self._ended: concurrent.futures.Future[None] = concurrent.futures.Future()
        self._lock = threading.Lock()
        self._loop: Loop | None = None
        self._addresses: list[Address | str] = []
        self._ties = contextlib.ExitStack()  # to the caller's loop
        self._caller = threading.current_thread()
        made: concurrent.futures.Future[None] = concurrent.futures.Future()
        # In a notebook, the context says which cell the output belongs to.
        arguments = self._supervise, shipment, options, made
        self._thread = threading.Thread(
            target=contextvars.copy_context().run, args=arguments, name="cluster", daemon=True
        )
        self._thread.start()
        made.result()

    @property
    def addresses(self) -> list[Address | str]:
        """Where the workers listen, or last did."""
        return list(self._addresses)

    @property
    def port(self) -> int:
        """The first TCP port that they listen on."""
        return self._first_address().port

    @property
    def url(self) -> str:
        """Their first TCP port, as `http://127.0.0.1:PORT`, or `https://` for a TLS server."""
        host, family, port = self._first_address()
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        is_secure = any(port in worker._secure_ports for worker in self._group.workers)
        scheme = "https" if is_secure else "http"
        return f"{scheme}://[{host}]:{port}" if family == "IPv6" else f"{scheme}://{host}:{port}"

    @property
    def pids(self) -> list[int]:
        """The process ids of the workers that are running."""
        return [each.pid for each in self._group.workers if each.pid and not each.is_dead()]

    def reload(self, fn: Callable[[], object] | None = None) -> None:
        """Replace the workers without losing a request, with another function if one is given."""
        command = self._group.command if fn is None else Shipment(fn).spawn

        async def change() -> None:
            before, self._group.command = self._group.command, command
            try:
                await self._group.reload()
            except Exception:
                self._group.command = before
                raise

        self._change(change)

    def scale(self, workers: int) -> None:
        """Start or drain workers until there are this many."""
        self._change(lambda: self._group.scale(workers))

    def ask(self, function: str, *args: object, timeout: float = 5000) -> list[Any]:
        """Call a function in each worker, as `Worker.ask` does, and return the results."""

        def ask_all() -> Promise[Any]:
            living = (worker for worker in self._group.workers if not worker.is_dead())
            return Promise.all([each.ask(function, *args, timeout=timeout) for each in living])

        return list(self._submit(ask_all).result())

    def stop(self) -> None:
        """Drain the workers, and return once they have gone and their ports are free."""
        self._begin_stop()
        self._thread.join()
        if threading.current_thread() is self._caller:
            self._ties.close()

    close = stop

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stop_soon()
        self.stop()

    def __repr__(self) -> str:
        places = [each if isinstance(each, str) else f"port {each.port}" for each in self.addresses]
        return f"<Cluster {self._group.state}, workers {self.pids}, {', '.join(places)}>"

    def _first_address(self) -> Address:
        for address in self._addresses:
            if not isinstance(address, str):
                return address
        raise AttributeError("the workers listen on no TCP port")

    def _supervise(
        self, shipment: Shipment, options: dict[str, Any], made: concurrent.futures.Future[None]
    ) -> None:
        try:
            self._group = Group(shipment.spawn, stdio="pipe", **options)
            self._group.on("fork", lambda worker: [_Relay(worker, n) for n in ("stdout", "stderr")])
            self._group.on("errored", self._on_errored)
            self._group.on("exit", lambda: next_tick(self._end_if_over))
            self._hold = set_interval(id, 2**31 - 1, None)
            self._loop = get_loop()
        except BaseException as error:
            made.set_exception(error)
            return
        _running.append(self)
        made.set_result(None)
        try:
            run()
        finally:
            _running.remove(self)
            get_loop().close()
            self._ended.set_result(None)

    def _on_errored(self, worker: Worker) -> None:
        print(f"cluster: worker {worker.instance} keeps ending, and is given up", file=sys.stderr)

    def _end_if_over(self) -> None:
        if self._group.state in ("errored", "stopped"):
            self._begin_stop()

    def _start(self) -> None:
        """Only the caller's thread can close a notebook's earlier server, so it stands by."""
        wanted: queue.SimpleQueue[int | str | None] = queue.SimpleQueue()
        freed = threading.Semaphore(0)

        def open_when_free(place: Place, options: Options) -> Listening:
            wanted.put(place.path or place.port)
            freed.acquire()
            return open_place(place, options)

        try:
            self._group._ports.open = open_when_free
            started = self._submit(self._group.start)
            started.add_done_callback(lambda _: wanted.put(None))
            while (place := wanted.get()) is not None:
                _notebook.free_place(place)
                freed.release()
        finally:
            self._group._ports.open = open_place
            freed.release()
        started.result()
        self._addresses = self._group.addresses

    def _submit(
        self, action: Callable[[], object], *, is_last: bool = False
    ) -> concurrent.futures.Future[Any]:
        outcome: concurrent.futures.Future[Any] = concurrent.futures.Future()

        def act() -> None:
            Promise.resolve().then(lambda: action()).then(outcome.set_result, outcome.set_exception)

        with self._lock:
            if self._loop is None:
                error = RuntimeError("the cluster has been stopped")
                outcome.set_exception(coded(error, "ERR_INVALID_STATE"))
            else:
                self._loop.call_soon_threadsafe(act)
            if is_last:
                self._loop = None
        return outcome

    def _change(self, change: Callable[[], object]) -> None:
        self._submit(change).result()
        self._addresses = self._group.addresses

    def _begin_stop(self) -> None:
        self._submit(lambda: self._group.stop().finally_(self._hold.close), is_last=True)

    async def _stop_soon(self) -> None:
        self._begin_stop()
        await asyncio.shield(asyncio.wrap_future(self._ended))

    def _join_caller(self) -> None:
        """Like a server, it keeps a script alive, drains at SIGTERM, and gives way to a cell."""
        if _notebook.in_kernel():
            for address in self._addresses:
                place = address if isinstance(address, str) else address.port
                self._ties.callback(_notebook.hold_place(place, self.stop, to_any_cell=True))
        elif isinstance(running_asyncio_loop(), Loop | None):
            self._ties.callback(_shutdown.enlist_children(lambda: spawn(self._stop_soon())))
            timer = set_interval(self._let_go_if_ended, _HOLD_CHECK)
            self._ties.callback(timer.close)

    def _let_go_if_ended(self) -> None:
        if self._ended.done():
            self._ties.close()


def start(
    fn: Callable[[], object],
    workers: int | None = None,
    *,
    env: Mapping[str, object] | None = None,
    **options: Any,
) -> Cluster:
    """Run `fn` in each of `workers` new processes, and return once all listen.

    By default there is one for each CPU. `env` is added to our environment, and the other options
    are `Group`'s. What the workers print goes to `sys.stdout` and `sys.stderr`. If one fails to
    start, none is left, and a `StartError` is raised.
    """
    count = check_count(usable_cpus() if workers is None else workers)
    options = {"must_listen": True, **options, "env": {**os.environ, **(env or {})}}
    cluster = Cluster(Shipment(fn), {**options, "workers": count})
    try:
        with _notebook.interruptible():
            cluster._start()
    except BaseException:
        cluster.stop()
        raise
    cluster._join_caller()
    return cluster


@atexit.register
def _stop_all() -> None:
    clusters = list(_running)
    for cluster in clusters:
        cluster._begin_stop()
    for cluster in clusters:
        cluster.stop()
