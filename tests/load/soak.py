"""Mixed traffic against both servers under the process manager, in rounds.

A reload hides a worker's leak, so each server runs twice: one app is reloaded in every round, and
the other never. After each round the latter's workers are weighed, and so is the daemon.
"""

import asyncio
import collections
import contextlib
import random
import shutil
import time
from pathlib import Path

import visits
from peer_process import free_port
from weighing import descriptors_of, memory_of

PATIENCE = 40
VISITS_A_SECOND = 100
MOST_AT_ONCE = 8  # a busy machine then lowers the rate, and does not pile visits up
MOST_GROWTH = 2**20


class Site:
    def __init__(self, manager, kind, is_reloaded):
        self.name, self.is_reloaded = f"{kind}-reloaded" if is_reloaded else kind, is_reloaded
        self.port = free_port()
        while (port := free_port()) == self.port:
            pass
        self.tls_port = port
        for name in ("load_site.py", f"load_{kind}.py"):
            shutil.copy(Path(__file__).with_name(name), manager.directory)
        what = ["load_asgi:app", "--port", self.port] if kind == "asgi" else ["load_http.py"]
        env = {"PORT": str(self.port), "TLS_PORT": str(self.tls_port)}
        manager("start", *what, "--name", self.name, "-i", 1 + is_reloaded, env=env)


class Soak:
    def __init__(self, manager, tls):
        self.manager, self.tls, self.random = manager, tls, random.Random(0)
        self.sites = [Site(manager, kind, again) for kind in ("http", "asgi") for again in (0, 1)]
        self.steady = [site for site in self.sites if not site.is_reloaded]
        listed = {row["name"]: row["pid"] for row in manager.rows()}
        self.pids = {site.name: listed[site.name] for site in self.steady}
        self.pids["daemon"] = manager.daemon_pid()
        self.counts = collections.Counter()
        self.weights = {name: [] for name in self.pids}
        self.patience = PATIENCE
        self._stayers, self._idle = [], {}

    @contextlib.asynccontextmanager
    async def staying(self):
        """Connections that last the whole soak, since a close hides a connection's leak too."""
        async with contextlib.AsyncExitStack() as stack:
            for site in self.steady:
                for where in [(site.port, None), (site.tls_port, self.tls)]:
                    client = await stack.enter_async_context(visits.connected(*where))
                    ws = await stack.enter_async_context(visits.open_websocket(*where))
                    self._stayers.append((site, client, ws))
            await self._stay()
            self._idle = {name: descriptors_of(pid) for name, pid in self.pids.items()}
            yield

    async def run_round(self, seconds):
        """Raises at the first wrong answer, and if descriptors do not come back."""
        async with asyncio.TaskGroup() as group:
            reload = group.create_task(self._reload())
            end = time.monotonic() + seconds

            def goes_on():
                return time.monotonic() < end or not reload.done()

            group.create_task(self._repeat(self._stay, 0.1, goes_on))
            for _ in range(MOST_AT_ONCE):
                pause = MOST_AT_ONCE / VISITS_A_SECOND
                group.create_task(self._repeat(self._visit, pause, goes_on))
        await self.settle()
        self.weigh()

    async def settle(self):
        end = time.monotonic() + self.patience
        for name, pid in self.pids.items():
            while (extra := descriptors_of(pid) - self._idle[name]) > 0:
                assert time.monotonic() < end, f"{name} has leaked {extra} descriptors"
                await asyncio.sleep(0.01)

    def weigh(self):
        for name, pid in self.pids.items():
            self.weights[name].append(memory_of(pid))

    def growth(self):
        """From the second quarter to the last. A leak raises the least weight; a peak does not."""
        quarter = max(1, len(self.weights["daemon"]) // 4)
        return {
            name: min(weights[-quarter:]) - min(weights[quarter : 2 * quarter])
            for name, weights in self.weights.items()
        }

    def grown(self):
        return [name for name, size in self.growth().items() if size >= MOST_GROWTH]

    def report(self):
        lines = [f"{count:>10,} {what}" for what, count in sorted(self.counts.items())]
        for name, size in self.growth().items():
            weights = " ".join(str(weight // 1024) for weight in self.weights[name])
            lines.append(f"{name}: {size // 1024:+} KiB, {self._idle[name]} descriptors")
            lines.append(f"    KiB after each round: {weights}")
        return "\n".join(lines)

    async def _repeat(self, action, pause, goes_on):
        while goes_on():
            began = time.monotonic()
            async with asyncio.timeout(PATIENCE):
                await action()
            await asyncio.sleep(began + pause - time.monotonic())

    async def _reload(self):
        site = self.sites[1 + self.counts["reloads"] % 2 * 2]
        await asyncio.to_thread(self.manager, "reload", site.name)
        self.counts["reloads"] += 1

    async def _visit(self):
        site, visit = self.random.choice(self.sites), self.random.choice(visits.MIX)
        where = self.random.choice([(site.port, None)] * 2 + [(site.tls_port, self.tls)])
        try:
            answers = await visit(site, *where, self.random)
        except BaseException as error:
            error.add_note(f"in {visit.__name__} at {site.name}, {'TLS' if where[1] else 'plain'}")
            raise
        self.counts["echoed messages" if visit is visits.chat else "checked responses"] += answers
        self.counts[f"visits to {visit.__name__}"] += 1
        self.counts["visits over TLS"] += where[1] is not None

    async def _stay(self):
        for site, client, ws in self._stayers:
            self.counts["checked responses"] += await visits.converse(client, site, self.random, 1)
            await visits.echo_once(ws, self.random)
            self.counts["echoed messages"] += 1
