"""One app in the daemon: a `cluster.Group`, with its logs and the reasons for reloading it."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import Any

import psutil

from .. import Timeout, cluster, set_interval, spawn
from . import Refusal
from .cpus import worker_count
from .launch import group_options
from .logs import note
from .output import Output
from .spec import Spec
from .usage import Usage, end_strays
from .watch import Watcher

_MEMORY_CHECK_MS = 1000
_PROBE = "pynodeloop.supervisor.probe:measure"
_PROBE_TIMEOUT_MS = 500
_SHOWN_LINES = 40
_PRIVATE_FIELDS = ("env", "inherited_env")

Revision = Callable[[Spec], Spec]
"""New settings, made when a change has its turn: those before it may have changed them too."""


def _last_lines(text: str) -> str:
    return "\n".join(text.rstrip().splitlines()[-_SHOWN_LINES:])


class App:
    """`ended()` is called when its last worker has gone, without anybody asking for that."""

    def __init__(self, id: int, spec: Spec, foreground: bool, ended: Callable[[], object]) -> None:
        self.id = id
        self.spec = spec
        self.output = Output(spec, foreground)
        self.is_closed = False
        self._foreground = foreground
        self._ended = ended
        self._workers: set[cluster.Worker] = set()  # with those that are starting or draining
        self._usage: dict[cluster.Worker, Usage] = {}
        self._last_failure = ""
        self._changing = asyncio.Lock()
        self._stops = 0
        self._watcher: Watcher | None = None
        self._is_reload_due = False
        self._memory_timer: Timeout | None = None
        count = worker_count(spec.instances)
        self._group = cluster.Group(workers=count, stdio="pipe", **group_options(spec))
        self._group.on("fork", self._on_fork).on("exit", self._on_exit)
        self._group.on("errored", self._on_errored)

    @property
    def status(self) -> str:
        """The `state` of its group."""
        return self._group.state

    @property
    def is_running(self) -> bool:
        """Whether it has workers, or is about to."""
        return self.status not in ("stopped", "errored")

    @property
    def is_stopped(self) -> bool:
        """Whether it is meant to have no workers, which one that is restarting is not."""
        return self.status in ("stopping", "stopped") and not self._changing.locked()

    def has_worker(self, pid: int) -> bool:
        """Say whether the pid is that of a worker whose end has yet to be seen."""
        return any(worker.pid == pid and not worker.is_dead() for worker in self._workers)

    async def start(self) -> None:
        """Start the workers that are missing."""
        await self._change(self._group.start)

    async def restart(self, revise: Revision | None = None) -> None:
        """Stop, and then start, perhaps with new settings."""
        await self._change(self._restart, revise)

    async def reload(self, revise: Revision | None = None) -> None:
        """Replace the workers. If the new fail, the old stay, and so do their settings."""
        await self._change(self._reload, revise)

    async def scale(self, revise: Revision) -> None:
        """Change the number of workers to that in the new settings."""
        await self._change(lambda: self._group.scale(worker_count(self.spec.instances)), revise)

    async def stop(self) -> None:
        """End the workers, and give up the changes that are under way or waiting."""
        self._stops += 1
        self._stop_monitors()
        await self._end_workers()

    async def close(self) -> None:
        """Stop for good."""
        self.is_closed = True
        await self.stop()

    async def _end_workers(self) -> None:
        strays = [child for usage in self._usage.values() for child in usage.descendants()]
        await self._group.stop()
        await end_strays(strays)

    async def _restart(self) -> None:
        stops = self._stops
        await self._end_workers()
        await self._group.scale(worker_count(self.spec.instances))
        self._check_wanted(stops)
        await self._group.start()

    async def _reload(self, workers: list[cluster.Worker] | None = None) -> None:
        if self.spec.exec_mode == "fork" or not self.is_running:
            await self._restart()
            return
        await self._group.reload(workers)
        await self._group.scale(worker_count(self.spec.instances))

    def _check_wanted(self, stops: int) -> None:
        if self.is_closed or stops != self._stops:
            raise Refusal(f"{self.spec.name} was stopped meanwhile")

    async def _change(
        self, step: Callable[[], Awaitable[object]], revise: Revision | None = None
    ) -> None:
        stops = self._stops
        async with self._changing:
            self._check_wanted(stops)
            earlier = self.spec, self.output
            if revise is not None:
                spec = revise(self.spec)
                self._adopt(spec, Output(spec, self._foreground))
            try:
                await step()
                self._last_failure = ""
            except cluster.StartError as error:
                self._check_wanted(stops)
                if self.status == "online":
                    self._adopt(*earlier)
                raise self._explain(error) from None
            finally:
                if stops == self._stops and self.status != "stopped":
                    self._start_monitors()

    def _adopt(self, spec: Spec, output: Output) -> None:
        if spec != self.spec:
            self._stop_monitors()
        self.spec, self.output = spec, output
        self._group.configure(**group_options(spec))

    def _explain(self, error: cluster.StartError) -> Refusal:
        output = self._last_failure = _last_lines(error.output)
        is_serving = self.status == "online"
        outcome = "keeps its old workers" if is_serving else "did not start"
        reason, last_line = error.reason, output.rpartition("\n")[2]
        if "already in use" in last_line.lower():  # the traceback would add nothing
            reason, output = last_line, ""
        is_shown = self._foreground and not is_serving and self.spec.error_file is None
        return Refusal(f"{self.spec.name} {outcome}: {reason}", "" if is_shown else output)

    def _start_monitors(self) -> None:
        if self._memory_timer is None and self.spec.max_memory_restart:
            self._memory_timer = set_interval(self._check_memory, _MEMORY_CHECK_MS)
        if self._watcher is None and self.spec.watch:
            self._watcher = Watcher(self.spec, self._on_file_changed)

    def _stop_monitors(self) -> None:
        for monitor in (self._memory_timer, self._watcher):
            if monitor is not None:
                monitor.close()
        self._memory_timer = self._watcher = None

    def _on_file_changed(self, path: str) -> None:
        async def reload() -> None:
            self._is_reload_due = False
            await self._reload()

        if not self._is_reload_due:  # one that has yet to begin will see this change too
            self._is_reload_due = True
            spawn(self._renew(reload, f"{path!r} has changed"))

    def _check_memory(self) -> None:
        limit = self.spec.max_memory_restart or 0
        swollen = [
            worker
            for worker, usage in self._usage.items()
            if self._group.state_of(worker) == "online" and usage.memory() > limit
        ]
        if swollen and not self._changing.locked():
            reason = f"a worker holds more than {limit / 2**20:g} MiB"
            spawn(self._renew(lambda: self._reload(swollen), reason))

    async def _renew(self, step: Callable[[], Awaitable[object]], reason: str) -> None:
        note(f"{self.spec.name}: reloading, since {reason}")
        try:
            await self._change(step)
        except Refusal as refusal:
            self._is_reload_due = False
            note(str(refusal))

    def _on_fork(self, worker: cluster.Worker) -> None:
        self._workers.add(worker)
        self.output.follow(worker)
        if worker.pid is not None:
            with contextlib.suppress(psutil.Error):
                self._usage[worker] = Usage(worker.pid)

    def _on_exit(self, worker: cluster.Worker, code: int | None, signal: str | None) -> None:
        self._workers.discard(worker)
        self._usage.pop(worker, None)
        if worker.exited_after_disconnect:
            return
        how = f"was ended by {signal}" if signal else f"exited with status {code}"
        note(f"{self.spec.name}: instance {worker.instance} (pid {worker.pid}) {how}")
        if not self.is_running:
            self._ended()

    def _on_errored(self, worker: cluster.Worker) -> None:
        self._last_failure = _last_lines(worker.last_output)
        note(f"{self.spec.name}: instance {worker.instance} has failed, and is not started again")
        if not self.is_running and worker.exited_after_disconnect:  # it was never ready
            self._ended()

    async def describe(self, metrics: bool) -> list[dict[str, Any]]:
        """Return a row for each worker, in the shape of PM2's `jlist`."""
        rows = list(map(self._row, self._group.workers)) or [self._row(None)]
        if metrics and self.spec.kind != "program":
            await asyncio.gather(*map(self._add_metrics, rows, self._group.workers))
        return rows

    async def _add_metrics(self, row: dict[str, Any], worker: cluster.Worker) -> None:
        if row["pm2_env"]["status"] == "online":
            try:
                row["metrics"] = await worker.ask(_PROBE, timeout=_PROBE_TIMEOUT_MS)
            except TimeoutError:
                row["blocked"] = True
            except (OSError, RuntimeError):  # it is leaving, or runs another version
                pass

    def _row(self, worker: cluster.Worker | None) -> dict[str, Any]:
        living = worker if worker and not worker.is_dead() else None
        usage = self._usage.get(living) if living else None
        settings = {k: v for k, v in vars(self.spec).items() if k not in _PRIVATE_FIELDS}
        state = {
            "status": self._group.state_of(worker) if worker else self.status,
            "instances": self._group.size,
            "exec_mode": f"{self.spec.exec_mode}_mode",
            "NODE_APP_INSTANCE": worker.instance if worker else 0,
            "restart_time": worker.restarts if worker else 0,
            "pm_uptime": worker.started_at if worker else None,
            "exit_code": worker.process.exit_code if worker else None,
            "pm_exec_path": self.spec.script,
            "pm_cwd": self.spec.cwd,
            "exec_interpreter": self.spec.interpreter or "none",
            "pm_out_log_path": self.output.out.path,
            "pm_err_log_path": self.output.error.path,
        }
        return {
            "pm_id": self.id,
            "name": self.spec.name,
            "pid": living.pid or 0 if living else 0,
            "monit": {"memory": usage.memory() if usage else 0, "cpu": usage.cpu() if usage else 0},
            "addresses": living.addresses if living else [],
            "last_failure": self._last_failure,
            "pm2_env": settings | state,
        }
