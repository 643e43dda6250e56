"""Serving as a program's main work: in this process, or in workers."""

import asyncio
import contextlib
import math
import os
import sys
from collections.abc import Coroutine, Mapping
from typing import Any

from .. import _primary, _shutdown, get_loop, run, trace
from .._compat import running_asyncio_loop
from .._native import Promise
from .._run import _cut_short
from . import _app, _logging
from ._config import Config, SetupError, checking
from ._failures import log
from ._lifespan import LifespanError
from ._program import STARTUP_FAILURE, announce, answering_hangups, listening_for
from ._server import Server

_TIME_FOR_HOOKS = 10  # seconds


def serve(app: Any, **options: Any) -> None:
    """Serve an app, or "module:attribute", as `uvicorn.run` does, and with its keywords.

    Times are seconds. It returns after SIGINT, and ends the process after SIGTERM. A failure to
    start or to shut down is logged, and raises `SystemExit`.
    """
    if running_asyncio_loop() is not None:
        raise RuntimeError("serve() cannot be called while an event loop is running: use Server")
    environment = dict(os.environ)
    config = _set_up(options)
    for notice in config.notices():
        log.info("%s", notice)
    if _primary.exists():
        workers = 0  # whatever started this process supervises it
    else:
        options = {**options, "timeout_graceful_shutdown": config.grace()}
        _allow_time(config)
        workers = _count_workers(app, config)
    if not workers:
        _serve_here(app, config, options, is_ours=False)
        return
    from ._workers import Supervisor

    _run_to_end(Supervisor(_work, app, config, options, environment).run(workers))


def _work(app: str, options: Mapping[str, Any]) -> None:
    """A worker reads the files for itself, so that a reload takes up their changes."""
    try:
        _serve_here(app, _set_up(options), options, is_ours=True)
    except SetupError as error:
        sys.exit(f"pynodeloop serve: {error}")
    sys.exit()


def _set_up(options: Mapping[str, Any]) -> Config:
    config = Config.of(options)
    if config.env_file is not None:
        with checking():
            os.environ.update(_app.read_env_file(config.env_file))
    _logging.configure(config)
    return config


def _allow_time(config: Config) -> None:
    """Put off the deadline of the process's shutdown, if the options need longer."""
    grace = config.grace() + config.timeout_lame_duck
    needed = math.ceil(max(grace * 1.25, grace + _TIME_FOR_HOOKS) * 1000)
    is_asked = config.timeout_graceful_shutdown or config.timeout_lame_duck
    if is_asked and needed > _shutdown.timeout():
        os.environ[_shutdown.VARIABLE] = str(min(needed, _shutdown.LONGEST_TIMEOUT))


def _count_workers(app: Any, config: Config) -> int:
    """0 is for serving in this process."""
    count = config.workers
    if count is None and (text := os.environ.get("WEB_CONCURRENCY", "").strip()):
        if not text.isdecimal():
            raise SetupError(f"WEB_CONCURRENCY must be a whole number, not {text!r}")
        count = int(text)
    if isinstance(app, str):
        if config.reload and (config.workers or 0) > 1:
            log.warning("--workers has no effect with --reload")
        return 1 if config.reload else count or 0
    if config.reload or (count or 0) > 1:
        raise SetupError("for workers or reload, the app must be named as module:attribute")
    return 0


def _serve_here(app: Any, config: Config, options: Mapping[str, Any], *, is_ours: bool) -> None:
    # As under uvicorn, a module is imported before the loop runs, and a factory is called on it.
    asyncio.set_event_loop(get_loop())
    _run_to_end(_live(_app.find(app, config), config, options, is_ours))


def _run_to_end(main: Coroutine[Any, Any, int]) -> None:
    """Unlike `run`, this does not wait for timers that the app has left."""
    loop = get_loop()
    asyncio.set_event_loop(loop)
    _cut_short.add(loop)
    finished = Promise.with_resolvers()
    leave = _shutdown.enlist(lambda: finished.promise, lambda: finished.promise)
    try:
        status = loop.run_until_complete(main)
        loop._wind_down_asyncio()
    finally:
        asyncio.set_event_loop(None)
        leave()
    if status:
        sys.exit(status)
    if _shutdown.has_begun():
        finished.resolve()
        run()


async def _live(app: Any, config: Config, options: Mapping[str, Any], is_ours: bool) -> int:
    """`is_ours` says that this is a worker of `serve`, which announces the address."""
    server = Server(app, **options)
    log.info("Started server process [%d]", os.getpid())
    starting = asyncio.create_task(server._start())
    stop = asyncio.Event()

    def end() -> None:
        starting.cancel()
        stop.set()

    def on_interrupt() -> None:
        if stop.is_set():
            server._hurry.set()
        end()

    def on_spent() -> None:
        log.info("Maximum request limit exceeded. Terminating process.")
        if _primary.exists():
            _primary.tell("spent")  # it goes on until its successor is ready
        else:
            end()

    server._http.on("spent", on_spent)
    with contextlib.ExitStack() as stack:
        stack.enter_context(listening_for({"SIGINT": on_interrupt}, end, server._hurry.set))
        try:
            await starting
        except asyncio.CancelledError:
            return 0
        except (LifespanError, OSError) as error:
            log.error("%s", error)
            return STARTUP_FAILURE
        stack.enter_context(answering_hangups(end))
        if not is_ours:
            announce(server.address(), config)
        if config.stall_threshold:
            with trace.watch(max(config.stall_threshold * 1000, 1)):
                await stop.wait()
        await stop.wait()
        log.info("Shutting down")
        try:
            await server.close()
        except LifespanError as error:
            log.error("%s", error)
            return 1
    log.info("Finished server process [%d]", os.getpid())
    return 0
