"""The daemon's apps, and what each command does to them."""

import asyncio
import dataclasses
import itertools
import os
import unicodedata
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from .. import spawn
from .._cpus import MOST_WORKERS
from . import Refusal, logs, nothing_to_save, saved, unknown
from .app import App, Revision
from .cpus import worker_count
from .spec import Spec

Fields = dict[str, Any]
Rows = list[Fields]


async def _all(steps: Iterable[Awaitable[object]]) -> None:
    """Let every step finish, and then raise the first failure."""
    for outcome in await asyncio.gather(*map(spawn, steps), return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome


def _replace_with(spec: Spec) -> Revision:
    return lambda _: spec


class Registry:
    """Each coroutine is a command, and most answer with the list as it then is."""

    def __init__(self, foreground: bool, app_ended: Callable[[], object]) -> None:
        self.apps: dict[str, App] = {}
        self.closed = False
        self._foreground = foreground
        self._app_ended = app_ended
        self._ids = itertools.count()

    def _select(self, targets: list[str]) -> list[App]:
        chosen: dict[str, App] = {}
        for target in targets:
            exact = unicodedata.normalize("NFC", target)
            matching = {exact: self.apps[exact]} if exact in self.apps else {}
            matching = matching or {
                name: app
                for name, app in self.apps.items()
                if target in ("all", str(app.id), app.spec.namespace)
                or target in (app.spec.script, os.path.realpath(app.spec.script))
            }
            if not matching and target != "all":
                raise unknown(target)
            chosen |= matching
        return list(chosen.values())

    def _check_open(self) -> None:
        if self.closed:
            raise Refusal("the daemon is shutting down")

    def _add(self, specs: list[Spec]) -> list[App]:
        self._check_open()
        added = [App(next(self._ids), spec, self._foreground, self._app_ended) for spec in specs]
        self.apps |= {app.spec.name: app for app in added}
        return added

    async def _remove(self, app: App) -> None:
        await app.close()
        if self.apps.get(app.spec.name) is app:
            del self.apps[app.spec.name]

    async def _start_new(self, specs: list[Spec]) -> None:
        """Start all of them, or none."""
        added = self._add(specs)
        try:
            await _all(app.start() for app in added)
        except Exception:
            await _all(map(self._remove, added))
            raise

    async def rows(self, targets: list[str] | None = None, metrics: bool = False) -> Rows:
        """Describe each worker, and each app that has none."""
        apps = self._select(targets or ["all"])
        described = await asyncio.gather(*(app.describe(metrics) for app in apps))
        return [row for rows in described for row in rows]

    async def start(self, specs: list[Fields], running: str | None = None) -> Rows:
        """Start apps. `running` says what to do with one that runs: "reload" or "restart"."""
        self._check_open()
        wanted = [Spec.from_fields(fields) for fields in specs]
        known = [(self.apps[spec.name], spec) for spec in wanted if spec.name in self.apps]
        for app, spec in known:
            if running is None and (app.is_running or app.spec.script != spec.script):
                raise Refusal(f"there is already an app {spec.name}: use reload, or another --name")
        await self._start_new([spec for spec in wanted if spec.name not in self.apps])
        renew = App.restart if running == "restart" else App.reload
        await _all(renew(app, _replace_with(spec)) for app, spec in known)
        return await self.rows()

    async def renew(self, targets: list[str], how: str, inherited: dict[str, str] | None) -> Rows:
        """Start, restart or reload apps by name. `inherited` is for `--update-env`."""
        self._check_open()

        def update(spec: Spec) -> Spec:
            return dataclasses.replace(spec, inherited_env=spec.inherited_env | (inherited or {}))

        def step(app: App) -> Awaitable[None]:
            revise = None if inherited is None else update
            if how == "start":
                return app.start()
            return app.restart(revise) if how == "restart" else app.reload(revise)

        await _all(map(step, self._select(targets)))
        return await self.rows()

    async def stop(self, targets: list[str]) -> Rows:
        """End the workers, and keep the apps in the list."""
        await _all(app.stop() for app in self._select(targets))
        return await self.rows()

    async def delete(self, targets: list[str]) -> Rows:
        """End the workers, and forget the apps."""
        await _all(map(self._remove, self._select(targets)))
        return await self.rows()

    async def scale(self, targets: list[str], count: int, relative: bool) -> Rows:
        """Change the number of workers to `count`, or by it."""
        self._check_open()

        def resize(spec: Spec) -> Spec:
            total = worker_count(spec.instances) + count if relative else count
            if not (1 if relative else 0) <= total <= MOST_WORKERS:
                limits = f"from 1 to {MOST_WORKERS} workers"
                raise Refusal(f"{spec.name} can have {limits}, not {total}")
            return dataclasses.replace(spec, instances=total)

        apps = self._select(targets)
        for app in apps:  # so that a refusal for one changes none
            resize(app.spec)
        await _all(app.scale(resize) for app in apps)
        return await self.rows()

    async def flush(self, targets: list[str]) -> bool:
        """Empty the logs."""
        for app in self._select(targets):
            app.output.out.empty()
            app.output.error.empty()
        return True

    async def reopen_logs(self) -> bool:
        """Let go of files that another program has rotated."""
        for log in list(logs.open_logs.values()):
            try:
                log.reopen()
            except OSError as error:
                raise Refusal(f"cannot open {log.path}: {error.strerror}") from None
        return True

    async def save(self, force: bool) -> int:
        """Write the list, and count its apps."""
        self._check_open()
        apps = [app for app in self.apps.values() if not app.is_closed]
        if not apps and not force:
            raise nothing_to_save()
        saved.write((app.spec, app.is_stopped) for app in apps)
        return len(apps)

    async def resurrect(self) -> Rows:
        """Bring back the saved apps that are missing. One that fails holds up no other."""

        async def revive(spec: Spec, stopped: bool) -> None:
            if spec.name not in self.apps:
                [app] = self._add([spec])
                if not stopped:
                    await app.start()

        await _all(itertools.starmap(revive, saved.read()))
        return await self.rows()

    async def close(self) -> None:
        """End every app, and take no more."""
        self.closed = True
        await _all(app.close() for app in list(self.apps.values()))
