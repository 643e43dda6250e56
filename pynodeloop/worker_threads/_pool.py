"""WorkerPool."""

import contextvars
import weakref
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Self

from .._cpus import usable_cpus
from .._errors import coded, invalid_type, invalid_value
from .._loop import Loop
from .._native import Deferred, EventEmitter, Promise
from .._run import get_loop
from ._failure import WorkerExitError, unpack_failure
from ._jobs import pack_job, serve
from ._payload import ONLINE, RESULT, Payload, decode, kind_of
from ._worker import BaseWorker


class _Job(NamedTuple):
    payload: Payload
    outcome: Deferred


def _exit_error(message: str, exit_code: int | None, cause: object = None) -> WorkerExitError:
    error = WorkerExitError(message)
    error.exit_code = exit_code
    error.__cause__ = cause if isinstance(cause, BaseException) else None
    return error


class _Member(BaseWorker):
    """It holds its pool only while it has a job, so that a forgotten pool is collected."""

    def __init__(self, pool: "WorkerPool") -> None:
        self._weak_pool = weakref.ref(pool)
        self._busy_pool: WorkerPool | None = None
        self._outcome: Deferred | None = None
        self._error: object = None
        super().__init__(serve, None, ["[worker]"])
        self.on("message", self._pass_on).on("error", self._note).on("exit", self._report_exit)

    def begin(self, job: _Job, pool: "WorkerPool") -> bool:
        """Send it a job. False if it has died since its last one."""
        try:
            if not self._link.post(job.payload):
                return False
        except MemoryError as error:
            job.outcome.reject(error)
            self._cut()
            self.await_exit(pool)
            return True
        self._outcome, self._busy_pool = job.outcome, pool
        self._link.ref()
        return True

    def await_exit(self, pool: "WorkerPool") -> None:
        """Keep the loop and the pool alive until it has gone."""
        self._busy_pool = pool
        self._ended()

    def _receive(self, payload: Payload) -> None:
        outcome, pool, kind = self._outcome, self._busy_pool, kind_of(payload)
        if outcome is None or pool is None or kind == ONLINE:
            return
        self._outcome = self._busy_pool = None
        if self._end is None:
            self._link.unref()
        pool._take_back(self)  # first, so that it works while the result is unpickled
        if kind != RESULT:
            outcome.reject(unpack_failure(payload))
            return
        try:
            result = decode(payload)
        except Exception as error:
            error.add_note("while decoding the result of a job")
            outcome.reject(error)
        else:
            outcome.resolve(result)

    def _pass_on(self, message: object) -> None:
        if (pool := self._weak_pool()) is not None:
            pool.emit("message", message)

    def _note(self, error: object) -> None:
        self._error = error

    def _report_exit(self, code: int) -> None:
        outcome, pool = self._outcome, self._weak_pool()
        self._outcome = self._busy_pool = None
        if outcome is not None:
            fate = "was terminated" if self._is_terminated else f"exited with code {code}"
            outcome.reject(_exit_error(f"the worker {fate} during the job", code, self._error))
        if pool is not None:
            pool._remove(self)


def _dismiss(members: Iterable[_Member]) -> None:
    """The collector may call this in any thread."""
    for member in list(members):
        member._cut()


_pools: weakref.WeakSet["WorkerPool"] = weakref.WeakSet()


def dismiss_idle_workers(loop: Loop) -> None:
    """End those of every pool on the loop. A pool starts others when it needs them."""
    for pool in list(_pools):
        if pool._loop is loop:
            pool._dismiss_idle()


class WorkerPool(EventEmitter):
    """Runs functions in up to `size` workers, by default one for each CPU.

    Workers start as they are needed, and idle ones do not keep the loop alive. What a job gives to
    `parent_port.post_message` is emitted as `"message"`.
    """

    def __init__(self, size: int | None = None) -> None:
        if size is None:
            size = usable_cpus()
        elif not isinstance(size, int) or isinstance(size, bool):
            raise invalid_type("size", "an int", size)
        elif size < 1:
            raise invalid_value("size", "1 or more", size)
        self._size = size
        self._members: set[_Member] = set()
        self._idle: list[_Member] = []
        self._queue: deque[_Job] = deque()
        self._closing: Deferred | None = None
        self._loop: Loop | None = None
        _pools.add(self)
        # Weakly, or one that is busy when its loop closes would keep the pool for ever.
        self._started: weakref.WeakSet[_Member] = weakref.WeakSet()
        weakref.finalize(self, _dismiss, self._started).atexit = False

    @property
    def size(self) -> int:
        """The most workers that it has at a time."""
        return self._size

    @property
    def pending(self) -> int:
        """The number of jobs that are queued or running."""
        return len(self._queue) + sum(member._outcome is not None for member in self._members)

    def run(self, fn: Callable[..., Any], /, *args: Any, **keywords: Any) -> Promise[Any]:
        """Call `fn(*args, **keywords)` in a worker, and return a promise for its result.

        The function and its arguments are copied now, and one that cannot be raises here.
        """
        if not callable(fn):
            raise invalid_type("fn", "a function", fn)
        if self._closing is not None:
            raise coded(RuntimeError("the pool is closed"), "ERR_POOL_CLOSED")
        self._claim()
        job = _Job(pack_job(fn, args, keywords), Promise.with_resolvers())
        self._queue.append(job)
        self._dispatch()
        return job.outcome.promise

    def close(self) -> Promise[None]:
        """Take no more jobs, finish those it has, and resolve once the workers have gone."""
        self._claim()
        if self._closing is None:
            self._closing = Promise.with_resolvers()
            self._dispatch()
        return self._closing.promise

    def terminate(self) -> Promise[None]:
        """Stop the workers now, and reject every unfinished job with `WorkerExitError`."""
        self._claim()
        while self._queue:
            error = _exit_error("the pool was terminated before the job began", None)
            self._queue.popleft().outcome.reject(error)
        for member in self._members:
            member.terminate()
        return self.close()

    def __repr__(self) -> str:
        return f"<WorkerPool size={self._size} pending={self.pending}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._leave(kind)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        await self._leave(kind)

    def _leave(self, kind: type[BaseException] | None) -> Promise[None]:
        if kind is None:
            return self.close()
        self._claim()
        # The exception that is on its way out is the news, and not the jobs that it cuts short.
        outcomes = [job.outcome for job in self._queue]
        for outcome in outcomes + [m._outcome for m in self._members if m._outcome is not None]:
            outcome.promise.catch(id)
        return self.terminate()

    def _claim(self) -> None:
        """A pool at a module's top level outlives loops, and its workers went with the last."""
        earlier, loop = self._loop, get_loop()
        if earlier is loop:
            return
        if self._members and earlier and not (earlier.is_closed() or earlier._is_inherited()):
            raise RuntimeError("the pool's workers belong to another loop, which is still open")
        _dismiss(self._members)
        for held in self._members, self._idle, self._queue:
            held.clear()
        if self._closing is not None:
            self._closing = Promise.with_resolvers()
            self._closing.resolve(None)
        self._loop = loop

    def _dismiss_idle(self) -> None:
        while self._idle:
            member = self._idle.pop()
            member.await_exit(self)
            member._cut()

    def _dispatch(self) -> None:
        queue, idle = self._queue, self._idle
        while queue and (idle or len(self._members) < self._size):
            if not idle:
                self._start_member(queue.popleft())
            elif (member := idle.pop()).begin(queue[0], self):
                queue.popleft()
            else:
                member.await_exit(self)  # its replacement has to wait for that
        if self._closing is not None and not queue:
            self._dismiss_idle()
            if not self._members:
                self._closing.resolve(None)

    def _start_member(self, job: _Job) -> None:
        try:
            # It outlives this job, and so must not keep the context of, say, a request.
            member = contextvars.Context().run(_Member, self)
        except (OSError, RuntimeError) as error:  # out of descriptors, memory or threads
            job.outcome.reject(error)
            return
        self._members.add(member)
        self._started.add(member)
        if not member.begin(job, self):
            member._outcome = job.outcome  # its exit rejects the job
            member.await_exit(self)

    def _take_back(self, member: _Member) -> None:
        self._idle.append(member)
        if self._queue or self._closing is not None:
            self._dispatch()

    def _remove(self, member: _Member) -> None:
        self._members.remove(member)
        if member in self._idle:
            self._idle.remove(member)
        self._dispatch()
