"""`pynodeloop serve`, with the flags of uvicorn."""

import sys
from typing import Any

import click
from click.core import ParameterSource

from .. import __version__, asgi, process
from ..asgi._app import MissingAppError
from ..asgi._config import LIFESPAN_MODES, LOG_LEVELS
from ..asgi._program import STARTUP_FAILURE
from .script import exit_as_asked, show_error

_FILE = click.Path(exists=True, dir_okay=False)
_COUNT = click.IntRange(min=0)
_SECONDS = click.FloatRange(min=0)
_METAVARS = {_COUNT: "N", _SECONDS: "SECONDS"}

# (the flag, and its keyword where that differs; its type; its help). Defaults are the server's.
_FLAGS: list[tuple[str, Any, str]] = [
    ("--host", str, "Listen on this address; 127.0.0.1."),
    ("--port", click.IntRange(0, 65535), "Listen on this port; 8000. 0 picks a free one."),
    ("--uds", click.Path(), "Listen on this Unix socket."),
    ("--fd", _COUNT, "Listen on the socket with this descriptor."),
    ("--backlog", _COUNT, "Let this many connections wait; 2048."),
    ("--factory", None, "Call APP to get the app."),
    ("--app-dir", click.Path(), "Import APP from here; the current directory."),
    ("--env-file", _FILE, "Add this file's variables to the environment."),
    ("--lifespan", click.Choice(LIFESPAN_MODES), "Whether the app has start-up and shutdown."),
    ("--interface", click.Choice(["auto", "asgi3"]), "The app is ASGI 3."),
    ("--reset-contextvars", None, "Start each request with no context variable set."),
    ("--workers", _COUNT, "Run this many processes; $WEB_CONCURRENCY, or 1."),
    ("--reload", None, "Restart when a file changes."),
    ("--reload-dir reload_dirs", [click.Path(exists=True)], "Watch this directory."),
    ("--reload-include reload_includes", [str], "Watch these files too, besides *.py."),
    ("--reload-exclude reload_excludes", [str], "Do not watch these."),
    ("--reload-delay", _SECONDS, "Wait this long for more changes; 0.25."),
    ("--root-path", str, "The prefix that a proxy has taken off each path."),
    ("--proxy-headers/--no-proxy-headers", None, "Heed X-Forwarded-For and -Proto; on."),
    ("--forwarded-allow-ips", str, "From whom; $FORWARDED_ALLOW_IPS, or 127.0.0.1,::1."),
    ("--server-header/--no-server-header", None, "Send a Server header; on."),
    ("--date-header/--no-date-header", None, "Send a Date header; on."),
    ("--header headers", [str], "Add this Name:Value to each response."),
    ("--log-config", _FILE, "Configure logging from this .ini, .json or .yaml file."),
    ("--log-level", click.Choice(list(LOG_LEVELS), case_sensitive=False), "At first info."),
    ("--access-log/--no-access-log", None, "Log each request; on."),
    ("--use-colors/--no-use-colors", None, "Colour the log; on a terminal."),
    ("--stall-threshold", _SECONDS, "Log what holds the loop this long; 0.1. 0 is never."),
    ("--limit-concurrency", _COUNT, "Answer 503 past this many connections or requests."),
    ("--limit-max-requests", _COUNT, "End a process after this many requests."),
    ("--limit-max-requests-jitter", _COUNT, "Add up to this many, at random."),
    ("--limit-connection-max-age", _SECONDS, "End a connection this old after a response."),
    ("--h11-max-incomplete-event-size", _COUNT, "The most bytes in a request's head; 65536."),
    ("--timeout-keep-alive", _SECONDS, "Close a connection that is idle this long; 75."),
    ("--timeout-headers", _SECONDS, "A request's head must arrive within this; 60."),
    ("--timeout-request", _SECONDS, "A request's body must arrive within this."),
    ("--timeout-send", _SECONDS, "Cut off a client that reads nothing for this long; 900."),
    ("--timeout-graceful-shutdown", _SECONDS, "Give requests this long at shutdown; 20."),
    ("--timeout-lame-duck", _SECONDS, "Go on accepting for this long at shutdown."),
    ("--ws-max-size", _COUNT, "The most bytes in a WebSocket message; 16777216."),
    ("--ws-max-queue", _COUNT, "Stop reading while this many messages wait; 32."),
    ("--ws-ping-interval", _SECONDS, "Ping each WebSocket this often; 20."),
    ("--ws-ping-timeout", _SECONDS, "Close it if it stays silent this long; 20."),
    ("--ws-per-message-deflate", bool, "Can only be false."),
    ("--ssl-certfile", _FILE, "Serve TLS with this chain."),
    ("--ssl-keyfile", _FILE, "Its key, unless that is in the same file."),
    ("--ssl-keyfile-password", str, "The key's password."),
    ("--ssl-version", _COUNT, "A PROTOCOL_ number of the ssl module."),
    ("--ssl-cert-reqs", _COUNT, "1 asks clients for a certificate, and 2 requires one."),
    ("--ssl-ca-certs", _FILE, "The authorities that vouch for clients."),
    ("--ssl-ciphers", str, "The ciphers, in OpenSSL's notation."),
    ("--loop", str, "Has no effect."),
    ("--http", str, "Has no effect."),
    ("--ws", str, "Has no effect, except that none turns WebSockets off."),
    ("--timeout-worker-healthcheck", _SECONDS, "Has no effect."),
]


def main(arguments: list[str]) -> None:
    """Run the command line, which begins with the subcommand's name."""
    command.main(arguments[1:], prog_name="pynodeloop serve", auto_envvar_prefix="UVICORN")


def _option(names: str, kind: Any, text: str) -> click.Option:
    if kind is None:
        return click.Option([names], is_flag=True, help=text)
    if isinstance(kind, list):
        return click.Option(names.split(), type=kind[0], multiple=True, help=text)
    return click.Option([names], type=kind, metavar=_METAVARS.get(kind), help=text)


def _split_header(line: str) -> tuple[str, str]:
    name, colon, value = line.partition(":")
    if not colon:
        raise click.BadParameter(f"{line!r} is not of the form Name:Value", param_hint="--header")
    return name, value


@click.command(params=[_option(*flag) for flag in _FLAGS])
@click.argument("app", envvar="UVICORN_APP")
@click.version_option(__version__, message="%(version)s")
@click.help_option("-h", "--help")
@click.pass_context
def command(context: click.Context, /, app: str, **flags: Any) -> None:
    """Serve APP, an ASGI app named as module:attribute."""
    options = {"app_dir": ""} | {
        name: value
        for name, value in flags.items()
        if context.get_parameter_source(name) is not ParameterSource.DEFAULT
    }
    if "headers" in options:
        options["headers"] = [_split_header(line) for line in options["headers"]]
    try:
        asgi.serve(app, **options)
    except asgi.SetupError as error:
        click.echo(f"pynodeloop serve: {error}", err=True)
        sys.exit(STARTUP_FAILURE if isinstance(error, MissingAppError) else 1)
    except SystemExit as request:
        exit_as_asked(request)
    except Exception as error:
        show_error(error)
        process.exit(1)
    process.exit()
