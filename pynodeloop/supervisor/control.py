"""The daemon's side of the control socket."""

import contextlib
import json
import os
import traceback
from collections.abc import Awaitable, Callable, Mapping

from .. import net, spawn
from . import Refusal, home
from .client import PROTOCOL
from .logs import note

_LONGEST_REQUEST = 64 * 1024 * 1024
_PATIENCE_MS = 10_000  # a command that has been suspended must not hold up a shutdown

Commands = Mapping[str, Callable[..., Awaitable[object]]]


def describe_fault(error: BaseException) -> str:
    """Return the traceback of an error that the daemon did not expect."""
    return "".join(traceback.format_exception(error)).rstrip()


async def _carry_out(line: bytes, commands: Commands) -> dict[str, object]:
    try:
        request = json.loads(line)
        # `kill` and `save` are how one gets from a daemon to its successor.
        if request["protocol"] != PROTOCOL and request["command"] not in ("kill", "save"):
            raise Refusal("the daemon is of another version: use save, kill and resurrect")
        return {"result": await commands[request["command"]](**request["arguments"])}
    except Refusal as refusal:
        return {"error": str(refusal), "output": refusal.output}
    except Exception as error:  # the apps must outlive any one command
        note(describe_fault(error))
        return {"error": f"the daemon failed: {error!r}", "output": ""}


def _converse(socket: net.Socket, commands: Commands) -> None:
    request = bytearray()

    async def answer() -> None:
        reply = await _carry_out(bytes(request), commands)
        if not socket.destroyed:  # Ctrl-C ends a command's waiting, and not its work
            socket.set_timeout(_PATIENCE_MS).end(json.dumps(reply) + "\n")

    def read(chunk: bytes) -> None:
        request.extend(chunk)
        if len(request) > _LONGEST_REQUEST:
            socket.destroy()
        elif chunk.endswith(b"\n"):
            socket.set_timeout(0).off("data", read)
            spawn(answer())

    socket.set_timeout(_PATIENCE_MS).on("timeout", lambda: socket.destroy())
    socket.on("error", lambda _: None).on("data", read)


def listen(commands: Commands) -> net.Server:
    """Serve in the home directory, whose lock the caller holds. It becomes the working one."""
    os.chdir(home.path())  # a relative address is never too long
    with contextlib.suppress(FileNotFoundError):
        os.unlink(home.SOCKET)
    mask = os.umask(0o177)
    try:
        return net.create_server(lambda socket: _converse(socket, commands)).listen(
            path=home.SOCKET
        )
    finally:
        os.umask(mask)
