"""When a worker counts as started."""

from typing import Any, NamedTuple

from .. import _shutdown
from .._errors import CutByShutdown
from .._native import Promise, Timeout, set_timeout
from ._worker import Worker

_QUIET_RUN = 500  # of a loop that listens on nothing


class StartError(Exception):
    """A worker did not become ready. The text is `reason`, and then the worker's last `output`."""

    code = "ERR_WORKER_START"

    def __init__(self, reason: str, worker: Worker | None = None) -> None:
        self.reason = reason
        """Why, in one line."""
        self.worker = worker
        """The worker that failed, if there was one."""
        self.output = "" if worker is None else worker.last_output
        """The last of what it wrote, where that was piped."""
        super().__init__(f"{reason}\n{self.output}".rstrip())


class _ShutdownError(StartError, CutByShutdown):
    pass


def stopped_error() -> StartError:
    """Make the error of a change that `stop()` or a shutdown has given up."""
    return (_ShutdownError if _shutdown.has_begun() else StartError)("the group was stopped")


def describe_exit(worker: Worker) -> str:
    """Say how a worker came to its early end."""
    if worker._failure is not None:
        return f"a worker cannot be started: {worker._failure}"
    child = worker.process
    if child.signal_code is not None:
        return f"a worker was ended by {child.signal_code} as it started"
    return f"a worker exited with status {child.exit_code} as it started"


class Readiness(NamedTuple):
    """The rule of one `Group`."""

    wait_ready: bool
    must_listen: bool
    listen_timeout: float
    ready_timeout: float

    def wait(self, worker: Worker, servers: int = 0) -> Promise[Any]:
        """Resolve once it is ready, or reject with a `StartError`. Its forerunner had `servers`."""
        promise, resolve, reject = Promise.with_resolvers()
        needs_a_sign = self.wait_ready or self.must_listen or servers > 0
        awaited = 'call process.send("ready")' if self.wait_ready else "listen"

        timer: Timeout

        def end_waiting() -> None:
            timer.close()
            for event, listener in listeners.items():
                worker.off(event, listener)

        def succeed() -> None:
            end_waiting()
            worker.ready = True
            resolve()
            worker.emit("ready")

        def fail(reason: str) -> None:
            end_waiting()
            reject(StartError(reason, worker))

        def on_exit(code: int | None) -> None:
            if code != 0:
                fail(describe_exit(worker))
            elif needs_a_sign:
                fail(f"a worker exited, and did not {awaited}")
            else:
                succeed()

        def succeed_after(delay: float) -> None:
            nonlocal timer
            timer.close()
            timer = set_timeout(succeed, delay)

        def on_listening() -> None:
            if len(worker.addresses) >= max(servers, worker._ports.count_lent(worker)):
                succeed()
            else:  # the others may be slower, or the new code may have none
                succeed_after(self.listen_timeout)

        listeners: dict[str, Any] = {"exit": on_exit}
        if self.wait_ready:
            listeners["message"] = lambda message: succeed() if message == "ready" else None
        else:
            listeners["listening"] = on_listening
        if needs_a_sign:
            late = f"a worker did not {awaited} within {self.ready_timeout:g} ms"
            timer = set_timeout(fail, self.ready_timeout, late)
        else:
            timer = set_timeout(succeed, self.listen_timeout)
            listeners["_running"] = lambda: succeed_after(min(_QUIET_RUN, self.listen_timeout))
        for event, listener in listeners.items():
            worker.on(event, listener)
        return promise
