"""`pynodeloop lab`: each experiment is a subcommand, and its parameters are the flags."""

import inspect
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from .. import _charts, lab

_INTERRUPTED_STATUS = 130
_PICTURES = ".png", ".svg", ".pdf"


def main(arguments: list[str]) -> None:
    """Run the command line, which begins with the subcommand's name."""
    group = _Experiments(
        commands=[_command(name, experiment) for name, experiment in lab.EXPERIMENTS.items()],
        help="Run an experiment, and print its data and its finding. Each has a --help.",
        subcommand_metavar="NAME [FLAGS]",
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    group.main(arguments[1:] or ["--help"], prog_name="pynodeloop lab")


class _Experiments(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        try:
            return self.commands[cmd_name.lower().replace("-", "_")]
        except KeyError:
            known = ", ".join(self.commands)
            ctx.fail(f"there is no experiment {cmd_name!r}. There are: {known}")


def _command(name: str, experiment: Callable[..., lab.Result]) -> click.Command:
    def run(as_json: bool, chart: str | None, **flags: Any) -> None:
        try:
            if chart is not None:
                _charts.require("matplotlib")  # before the time is spent
            result = experiment(**flags)
            whole = {"name": result.name, "finding": result.finding, "data": result.data}
            print(json.dumps(whole, indent=2) if as_json else result, flush=True)
            if chart is not None:
                result.plot().savefig(chart)
        except KeyboardInterrupt:
            sys.exit(_INTERRUPTED_STATUS)
        except BrokenPipeError:
            raise
        except ValueError as error:
            raise click.UsageError(str(error)) from None
        except (lab.ExperimentError, _charts.MissingExtraError, OSError) as error:
            raise click.ClickException(str(error)) from None

    options: list[click.Parameter] = [
        *map(_option, inspect.signature(experiment).parameters.values()),
        click.Option(["--chart"], metavar="FILE", callback=_check_chart, help="Save the chart."),
        click.Option(["--json", "as_json"], is_flag=True, help="Print the result as JSON."),
    ]
    text = inspect.getdoc(experiment) or ""
    return click.Command(
        name, params=options, callback=run, help=text, short_help=text.partition("\n")[0]
    )


def _check_chart(context: click.Context, option: click.Parameter, path: str | None) -> str | None:
    if path is not None and Path(path).suffix.lower() not in _PICTURES:
        raise click.BadParameter(f"it must end in {', '.join(_PICTURES)}")
    if path is not None and not Path(path).parent.is_dir():
        raise click.BadParameter(f"there is no directory {Path(path).parent}")
    return path


def _option(parameter: inspect.Parameter) -> click.Option:
    flag, default = [f"--{parameter.name}"], parameter.default
    if parameter.name == "node":
        return click.Option(flag, is_flag=True, help="Run it in Node too; NODE names the program.")
    if isinstance(default, int):
        return click.Option(flag, type=int, default=default, metavar="N", show_default=True)
    item: Any = click.STRING if default and isinstance(default[0], str) else click.INT

    def split(context: click.Context, option: click.Parameter, text: str | None) -> object:
        if text is None:
            return None
        return [item.convert(word.strip(), option, context) for word in text.split(",")]

    return click.Option(
        flag,
        default=default and ",".join(map(str, default)),
        callback=split,
        metavar="N,..." if item is click.INT else "NAME,...",
        show_default=True,
    )
