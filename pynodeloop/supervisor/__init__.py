"""The process manager behind `pynodeloop start` and its fellow commands.

A command reads its flags and files into a `Spec` for each app, and sends those to the daemon, which
holds one `cluster.Group` for each. This package is not an interface for programs.
"""


class Refusal(Exception):
    """A command cannot be carried out. The message is one line; `output` is the app's last."""

    def __init__(self, message: str, output: str = "") -> None:
        super().__init__(message)
        self.output = output


def unknown(target: str) -> Refusal:
    """Refuse a name that matches nothing."""
    return Refusal(f"there is no app {target!r}")


def nothing_to_save() -> Refusal:
    """Refuse to lose the saved list to a `save` that comes before `resurrect`."""
    return Refusal("there are no apps, so the saved list is kept; --force empties it")
