"""The HTTP server that runs an app: what the C code needs of Python."""

import asyncio
import contextlib
import ipaddress
import os
import random
import socket
import urllib.parse
from collections.abc import Callable
from typing import Any

from .. import _native, fs, http, https
from ._config import Config, milliseconds
from ._failures import ClientDisconnected, log, report
from ._forwarded import Proxies
from ._logging import AccessLog
from ._types import App, Message, Scope, Send
from ._websocket import Session

_FILE_CHUNK = 256 * 1024
_TURNS_TO_NOTICE = 4


class AppServer(http.Server):
    """Emits `"spent"` at `limit_max_requests`. `tasks` are the app's runs that have not ended."""

    _scheme = "http"

    app: App

    def __init__(self, config: Config, **tls: Any) -> None:
        super().__init__(**tls, **config.http_limits())
        self.state: dict[str, Any] = {}
        self.tasks: set[asyncio.Task[Any]] = set()
        self.access_log = AccessLog()
        self._sessions: set[Session] = set()
        self._is_going = False
        self._config = config
        self._model = self._model_scope()
        self._leave_shutdown = lambda: None  # asgi.Server enlists in its place
        allowed = config.forwarded_allow_ips
        if allowed is None:
            allowed = os.environ.get("FORWARDED_ALLOW_IPS", "127.0.0.1,::1")
        self._proxies = Proxies(allowed) if config.proxy_headers else None

    def close(self, callback: Callable[..., object] | None = None) -> Any:
        """Close the WebSockets too, since they would never end by themselves."""
        self._is_going = True
        for session in list(self._sessions):
            session.shut_down()
        return super().close(callback)

    def _model_scope(self) -> Scope:
        return {
            "type": "http",
            # From 2.4 on frameworks stop watching for a disconnect, and so leave a quiet event
            # stream running for ever. What 2.4 promises in return is done all the same.
            "asgi": {"version": "3.0", "spec_version": "2.3"},
            "http_version": "1.1",
            "server": None,
            "client": None,
            "scheme": self._scheme,
            "method": "GET",
            "root_path": self._config.root_path,
            "path": "",
            "raw_path": b"",
            "query_string": b"",
            "headers": None,
            "state": self.state,
            "extensions": {"http.response.pathsend": {}},
        }

    def _new_service(self) -> _native.Service:
        config = self._config
        service = _native.AsgiService(
            self,
            app=self.app,
            scope=self._model,
            root_path=urllib.parse.quote(config.root_path, "/:@!$&'()*+,;=").encode(),
            default_fields=config.default_fields(),
            tasks=self.tasks,
            new_future=asyncio.get_running_loop().create_future,
            log_access=self.access_log.add if config.access_log else None,
            apply_forwarded=self._proxies.apply if self._proxies else None,
        )
        service.most_concurrent = config.limit_concurrency or 0
        if config.limit_max_requests:
            jitter = random.SystemRandom().randint(0, config.limit_max_requests_jitter)
            service.requests_left = config.limit_max_requests + jitter
        service.max_connection_age = milliseconds(config.limit_connection_max_age)
        own_date = any(name.strip().lower() == "date" for name, _ in config.headers or ())
        service.omits_date = own_date or not config.date_header
        service.takes_websockets = config.ws != "none"
        return service

    def _note_address(self, listener: socket.socket) -> None:
        """Where all connections have one local address, none needs to be asked for it."""
        super()._note_address(listener)
        address, config = self._address, self._config
        if isinstance(address, str):
            self._model["server"] = config.uds or address, None
        elif address is not None and not ipaddress.ip_address(address.address).is_unspecified:
            is_alone = config.fd is not None or config.host == address.address  # a name has several
            host = address.address.partition("%")[0]
            self._model["server"] = (host, address.port) if is_alone else None

    def _answer_for(self, error: BaseException) -> bool:
        """As the error scope: what a request scheduled must not end the server by failing."""
        report(error, False)
        return True

    # The C code calls the rest.

    def _upgrade(self, scope: Scope, wire: _native.Wire, head: bytes) -> None:
        session = Session(scope, self._adopt(_native.Socket, wire), head, self._config)
        if self._is_going:
            session.shut_down()
            return
        task = asyncio.get_running_loop().create_task(session.run(self.app))
        self._sessions.add(session)
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
        task.add_done_callback(lambda _: self._sessions.discard(session))

    def _app_failed(self, error: BaseException | None, step: str, client_has_left: bool) -> None:
        if error is not None:
            report(error, client_has_left)
        elif not client_has_left:
            log.error("ASGI callable returned without %s response.", step)

    def _refused(self, cause: str) -> None:
        log.warning("Invalid HTTP request received: %s", cause)

    def _overloaded(self) -> None:
        log.warning("Exceeded concurrency limit.")

    def _reached_max_requests(self) -> None:
        self.emit("spent")

    async def _refuse_send(self, _message: Message, _send: Send) -> None:
        """A framework that watches for the disconnect gets time to end the stream its own way."""
        for _ in range(_TURNS_TO_NOTICE):
            await asyncio.sleep(0)
        raise ClientDisconnected

    async def _send_file(self, message: Message, send: Send) -> None:
        # One chunk is held back, so that a file of one is sent with its length, in one write.
        last = b""
        stream = fs.create_read_stream(message["path"], high_water_mark=_FILE_CHUNK)
        with contextlib.suppress(ClientDisconnected), stream:
            async for chunk in stream:
                if last:
                    await send({"type": "http.response.body", "body": last, "more_body": True})
                last = chunk
        await send({"type": "http.response.body", "body": last})


class SecureAppServer(AppServer, https.Server):
    """The same over TLS."""

    _scheme = "https"
