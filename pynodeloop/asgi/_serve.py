"""Serving as a program's main work: logging, signals and the exit."""

import asyncio
import contextlib
import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from .. import get_loop, process, run
from . import _app, _logging
from ._config import Config, checking
from ._failures import log
from ._lifespan import LifespanError
from ._server import Server

_STARTUP_FAILURE = 3  # uvicorn's status


def serve(app: Any, **options: Any) -> None:
    """Serve an app, or "module:attribute", until SIGINT or SIGTERM, as `uvicorn.run` does.

    It takes that function's keywords, so times are seconds. A failure to start or to shut down is
    logged, and raises `SystemExit`.
    """
    config = Config.of(options)
    if config.env_file is not None:
        with checking():
            os.environ.update(_app.read_env_file(config.env_file))
    _logging.configure(config)
    for notice in config.notices():
        log.info("%s", notice)
    # As under uvicorn, a module is imported before the loop runs, and a factory is called on it.
    asyncio.set_event_loop(get_loop())
    try:
        status = run(_serve_here(_app.find(app, config), config, options))
    finally:
        asyncio.set_event_loop(None)
    if status:
        sys.exit(status)


@contextlib.contextmanager
def _listening_for(listeners: Mapping[str, Callable[[], object]]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for name, listener in listeners.items():
                process.on(name, listener)
                stack.callback(process.off, name, listener)
        yield


def _announce(address: Any, config: Config) -> None:
    if isinstance(address, str):
        place = f"unix socket {address}"
    else:
        host = f"[{address.address}]" if address.family == "IPv6" else address.address
        place = f"{'https' if config.ssl_certfile else 'http'}://{host}:{address.port}"
    log.info("pynodeloop running on %s (Press CTRL+C to quit)", place)


async def _serve_here(app: Any, config: Config, options: Mapping[str, Any]) -> int:
    server = Server(app, **options)
    log.info("Started server process [%d]", os.getpid())
    starting = asyncio.create_task(server.start())
    stop = asyncio.Event()

    def on_signal(name: str = "") -> None:
        starting.cancel()
        if stop.is_set() and name == "SIGINT":
            server._hurry.set()
        stop.set()

    def on_spent() -> None:
        log.info("Maximum request limit exceeded. Terminating process.")
        stop.set()

    server._http.on("spent", on_spent)
    with _listening_for({"SIGINT": on_signal, "SIGTERM": on_signal}):
        try:
            await starting
        except asyncio.CancelledError:
            return 0
        except (LifespanError, OSError) as error:
            log.error("%s", error)
            return _STARTUP_FAILURE
        _announce(server.address(), config)
        await stop.wait()
        log.info("Shutting down")
        try:
            await server.close()
        except LifespanError as error:
            log.error("%s", error)
            return 1
    log.info("Finished server process [%d]", os.getpid())
    return 0
