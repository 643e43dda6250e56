"""`pynodeloop bench`, with the flags of ab."""

import json
import os
import ssl
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import click

from .. import __version__, bench
from ..bench._plan import basic_authorization
from ..bench._session import progress_bar

_INTERRUPTED_STATUS = 130

_COUNT = click.IntRange(min=1)
_AMOUNT = click.FloatRange(min=0, min_open=True)
_PEM_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_OUTPUT_FILE = click.Path(dir_okay=False)
_PROTOCOLS = {"ALL": None, "TLS1.2": "TLSv1.2", "TLS1.3": "TLSv1.3"}
_REFUSALS = {
    ("-X", "-P"): "requests go straight to the server, never through a proxy",
    ("-B",): "the system chooses the local address",
    ("-b",): "the system sizes the sockets' buffers",
    ("-I",): "TLS names the host, unless the URL has an IP address",
    ("-v",): "responses are counted and not shown; curl -v shows one",
    ("-w", "-x", "-y", "-z"): "there is no HTML report; --json has the same figures",
}


class _Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            for flags, reason in _REFUSALS.items():
                if error.option_name in flags:
                    message = f"ab's {error.option_name} is not supported: {reason}"
                    raise click.UsageError(message, ctx) from None
            raise


def main(arguments: list[str]) -> None:
    """Run the command line, which begins with the subcommand's name."""
    _command.main(arguments[1:], prog_name="pynodeloop bench")


@click.command(cls=_Command, context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("url")
@click.option("-n", "--requests", type=_COUNT, metavar="N", help="Make this many requests.")
@click.option("-c", "--concurrency", type=_COUNT, metavar="N", help="Make this many at a time.")
@click.option(
    "-t", "--time", "seconds", type=_AMOUNT, metavar="SECONDS", help="Stop after this long."
)
@click.option("--rate", type=_AMOUNT, metavar="N", help="Start N a second, answered or not.")
@click.option("-k", "--keep-alive", is_flag=True, help="Use each connection again.")
@click.option(
    "-s", "--timeout", type=_AMOUNT, default=30, metavar="SECONDS", help="For a response; 30."
)
@click.option("-m", "--method", metavar="METHOD", help="Use this method.")
@click.option("-i", "head", is_flag=True, help="Use HEAD.")
@click.option("-p", "post", type=click.File("rb"), help="POST this file.")
@click.option("-u", "put", type=click.File("rb"), help="PUT this file.")
@click.option("-T", "content_type", metavar="TYPE", help="The file's type; text/plain.")
@click.option("-H", "--header", "lines", multiple=True, metavar="'NAME: VALUE'", help="Add it.")
@click.option("-C", "cookies", multiple=True, metavar="NAME=VALUE", help="Add a cookie.")
@click.option("-A", "credentials", metavar="USER:PASSWORD", help="Use basic authentication.")
@click.option("--ca", type=_PEM_FILE, help="Trust the authorities in this PEM file.")
@click.option("--insecure", is_flag=True, help="Accept any certificate.")
@click.option("-E", "cert", type=_PEM_FILE, help="Present this chain and its key.")
@click.option("-Z", "ciphers", metavar="CIPHERS", help="Offer these TLS ciphers.")
@click.option(
    "-f", "protocol", type=click.Choice(list(_PROTOCOLS), False), help="Use this version of TLS."
)
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@click.option("-e", "csv", type=_OUTPUT_FILE, help="Write percentiles as CSV.")
@click.option("-g", "tsv", type=_OUTPUT_FILE, help="Write a row for each request, for gnuplot.")
@click.option("-q", "quiet", is_flag=True, help="Show no progress.")
@click.option("-r", "tolerant", is_flag=True, help="Exit with 0 even if requests failed.")
@click.option("-l", "-d", "-S", is_flag=True, hidden=True, expose_value=False)
@click.version_option(__version__, "-V", "--version")
def _command(
    url: str,
    as_json: bool,
    csv: str | None,
    tsv: str | None,
    quiet: bool,
    tolerant: bool,
    **flags: Any,
) -> None:
    """Send requests to URL, and report how quickly they were answered."""
    options = _to_options(**flags)
    try:
        for path in filter(None, (csv, tsv)):
            open(path, "a").close()  # a path that cannot be written should not cost a whole test
        with progress_bar(shown=not quiet) as on_progress:
            result = bench.run(url, on_progress=on_progress, **options)
        began = time.time() - result.elapsed / 1000
        print(json.dumps(result.to_json(), indent=2) if as_json else result)
        if csv is not None:
            rows = [f"{percent},{result.percentile(percent):.3f}\n" for percent in range(101)]
            Path(csv).write_text("".join(["Percentage served,Time in ms\n", *rows]))
        if tsv is not None:
            Path(tsv).write_text("".join(_gnuplot_rows(result, began)))
    except BrokenPipeError:
        raise
    except ssl.SSLCertVerificationError as error:
        hint = "Name its authority with --ca, or pass --insecure."
        raise click.ClickException(f"{error.strerror}. {hint}") from None
    except OSError as error:
        raise click.ClickException(str(error) if error.filename else error.strerror or "") from None
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    if result.interrupted:
        sys.exit(_INTERRUPTED_STATUS)
    if result.failed and not tolerant:
        sys.exit(1)


def _gnuplot_rows(result: bench.Result, began: float) -> Iterator[str]:
    """ab's columns, fastest first. The parts of a latency are not measured."""
    yield "starttime\tseconds\tctime\tdtime\tttime\twait\n"
    for sample in sorted(result.samples(), key=lambda sample: sample.latency):
        if sample.outcome != "error":
            start = int(began + sample.start / 1000)
            yield f"{time.ctime(start)}\t{start}\tNaN\tNaN\t{sample.latency:.3f}\tNaN\n"


def _to_options(
    seconds: float | None,
    timeout: float,
    method: str | None,
    head: bool,
    post: IO[bytes] | None,
    put: IO[bytes] | None,
    content_type: str | None,
    lines: tuple[str, ...],
    cookies: tuple[str, ...],
    credentials: str | None,
    insecure: bool,
    cert: Path | None,
    protocol: str | None,
    **options: Any,
) -> dict[str, Any]:
    implied = [name for name, flag in (("HEAD", head), ("POST", post), ("PUT", put)) if flag]
    if len(implied) > 1:
        raise click.UsageError("-i, -p and -u each choose the method, so give only one of them")
    headers = [_split_header(line) for line in lines]
    if content_type is not None and all(name.lower() != "content-type" for name, _ in headers):
        headers.append(("Content-Type", content_type))
    if cookies:
        headers.append(("Cookie", "; ".join(cookies)))
    if credentials is not None:
        headers.append(("Authorization", basic_authorization(os.fsencode(credentials))))
    if version := _PROTOCOLS[protocol or "ALL"]:
        options |= {"min_version": version, "max_version": version}
    return options | {
        "duration": seconds and seconds * 1000,
        "timeout": timeout * 1000,
        "method": next(iter(implied), None) if method is None else method,
        "headers": headers,
        "body": file.read() if (file := post or put) else None,
        "reject_unauthorized": not insecure,
        "cert": cert,
        "key": cert,
    }


def _split_header(line: str) -> tuple[str, str]:
    name, colon, value = line.partition(":")
    if not colon:
        raise click.UsageError(f"-H takes 'Name: value', not {line!r}")
    return name.strip(), value.strip()
