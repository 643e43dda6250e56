"""The list that `save` writes and `resurrect` reads.

Every later version must read format 1, of which tests/supervisor/saved-format-1.json is a sample. A
new field of `Spec` needs only a default; any other change needs a new number and a conversion.
"""

import contextlib
import dataclasses
import json
import os
import tempfile
from collections.abc import Iterable

from . import Refusal, home
from .spec import Spec

FORMAT = 1


def write(apps: Iterable[tuple[Spec, bool]]) -> None:
    """Replace the list, wholly or not at all. Each app comes with whether it is stopped."""
    entries = [{"stopped": stopped, **dataclasses.asdict(spec)} for spec, stopped in apps]
    descriptor, temporary = tempfile.mkstemp(prefix=f"{home.SAVED}.", dir=home.path())
    try:
        with open(descriptor, "w") as file:
            json.dump({"format": FORMAT, "apps": entries}, file, indent=2)
            file.flush()
            os.fsync(descriptor)
        os.replace(temporary, home.path(home.SAVED))
    except OSError as error:
        os.unlink(temporary)
        raise Refusal(f"cannot write {home.path(home.SAVED)}: {error.strerror}") from None
    # The list is saved for a reboot, which may come at once.
    directory = os.open(home.path(), os.O_RDONLY)
    with contextlib.suppress(OSError):  # some file systems have no such call
        os.fsync(directory)
    os.close(directory)


def read() -> list[tuple[Spec, bool]]:
    """Return what `write` was given."""
    path = home.path(home.SAVED)
    try:
        home.check()
        with open(path, "rb") as file:
            document = json.load(file)
        if document["format"] > FORMAT:
            raise Refusal(f"{path} has format {document['format']}, which needs a later pynodeloop")
        entries = [(dict(entry), entry["stopped"]) for entry in document["apps"]]
        return [(Spec.from_fields(fields), bool(stopped)) for fields, stopped in entries]
    except FileNotFoundError:
        raise Refusal(f"nothing has been saved: there is no {path}") from None
    except json.JSONDecodeError as error:
        raise Refusal(f"{path}:{error.lineno}: {error.msg}") from None
    except KeyError as error:
        raise Refusal(f"{path} is damaged: {error} is missing") from None
    except (TypeError, ValueError, RecursionError) as error:
        raise Refusal(f"{path} is damaged: {error}") from None
