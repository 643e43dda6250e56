"""Packing a function, or any value, and running it in a new interpreter."""

import marshal
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ._errors import invalid_type
from ._text import absolute
from .child_process import ChildProcess
from .child_process._command import own_flags
from .child_process._stdio import expand_with_channel

if TYPE_CHECKING:
    from ._pickler import Pickler

_DEEPEST_SEARCH = 6
_LARGEST_FOR_REUSE = 4096

_spare_picklers: dict[bool, list["Pickler"]] = {False: [], True: []}

# The path is set before any import, since it may be the only way to find this package.
_LAUNCH = """\
import marshal, sys
with open(int(sys.argv[1]), "rb") as file:
    sys.path[:], sys.argv[:], *parcel = marshal.load(file)
from pynodeloop.cli.script import run_packed
run_packed(*parcel)
"""


class DataCloneError(TypeError):
    """A value cannot be copied to a worker, or back from one."""

    code = "ERR_DATA_CLONE"


def pack(value: object, what: str) -> bytes:
    """Return a pickle that holds the code of whatever another interpreter could not import.

    `what` names the value in the error for one that cannot travel.
    """
    return b"".join(pack_in_pieces(value, what, False)[0])


def pack_in_pieces(
    value: object, what: str, sets_apart: bool
) -> tuple[list[bytes], dict[int, bytes | str]]:
    """As `Pickler.dump_pieces`, with the errors of `pack`."""
    spares = _spare_picklers[sets_apart]
    try:
        pickler = spares.pop()
    except IndexError:
        from ._pickler import Pickler

        pickler = Pickler(sets_apart=sets_apart)
    try:
        pieces, apart = pickler.dump_pieces(value)
    except MemoryError:
        raise
    except Exception as error:
        trail = "".join(f"{step}, " for step in _find_obstacle(value, pickler.dump_pieces))
        raise DataCloneError(f"{what} cannot be copied: {trail}{error}") from None
    # Its memo never shrinks, and is cleared at every use.
    if len(pieces) == 1 and len(pieces[0]) <= _LARGEST_FOR_REUSE:
        spares.append(pickler)
    return pieces, apart


def _list_parts(value: object) -> dict[str, object]:
    """Return what travels with a value, by a phrase for each."""
    import inspect

    if inspect.isfunction(value):
        try:
            captured = inspect.getclosurevars(value)
        except ValueError:  # a variable that is not yet bound
            return {}
        variables = {**captured.globals, **captured.nonlocals}
        return {f"{value.__name__}() uses {name!r}": part for name, part in variables.items()}
    if inspect.ismethod(value):
        return {f"{value.__name__}() belongs to a {type(value.__self__).__name__}": value.__self__}
    if isinstance(value, dict):
        return {f"the key {key!r}": part for key, part in value.items()}
    attributes = getattr(value, "__dict__", {})
    return {f"its attribute {name!r}": part for name, part in attributes.items()}


def _find_obstacle(value: object, dumps: Callable[[object], object]) -> list[str]:
    """Return the steps from a value to the part of it that cannot be pickled."""

    def is_stuck(part: object) -> bool:
        try:
            dumps(part)
        except Exception:
            return True
        return False

    trail: list[str] = []
    visited = {id(value)}
    while len(trail) < _DEEPEST_SEARCH:
        for step, part in _list_parts(value).items():
            if id(part) not in visited and is_stuck(part):
                trail.append(step)
                visited.add(id(part))
                value = part
                break
        else:
            break
    return trail


class Shipment:
    """A call that is packed once, and can be made in any number of new interpreters."""

    def __init__(self, function: Callable[..., object], *args: object) -> None:
        if not callable(function):
            raise invalid_type("fn", "a function", function)
        call = [pack(function, "the function"), *(pack(arg, "an argument") for arg in args)]
        # An entry is made absolute because the child may be given another directory.
        path = [absolute(entry) for entry in sys.path if isinstance(entry, str)]
        self._parcel = marshal.dumps((path, list(map(str, sys.argv)), *call))

    def spawn(self, *, stdio: object = "inherit", **options: Any) -> ChildProcess:
        """Make the call in a child, which then runs its loop as the `pynodeloop` command does.

        `stdio` and the other options are those of `child_process.fork`.
        """
        entries = expand_with_channel(stdio)
        arguments = [*own_flags(), "-c", _LAUNCH, str(len(entries))]
        child = ChildProcess(sys.executable, arguments, stdio=[*entries, "pipe"], **options)
        if (stream := child.stdio[-1]) is not None:
            # A child that dies before it has read this says so by its exit.
            stream.on("error", lambda _: None).unref().resume().end(self._parcel)
        return child
