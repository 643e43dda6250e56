"""What each Python that `make sanitize` starts runs first."""

import os
import sys
from importlib.machinery import ExtensionFileLoader
from importlib.util import spec_from_file_location


class SanitizedFinder:
    """Finds the sanitized extension in place of the ordinary one."""

    def __init__(self, path):
        self.path = path

    def find_spec(self, name, *_):
        if name != "pynodeloop._native":
            return None
        return spec_from_file_location(name, self.path, loader=ExtensionFileLoader(name, self.path))


# Removed, so that Node, curl and other Pythons run as they are. The launcher sets them again.
if os.environ.pop("LD_PRELOAD", None):
    sys.meta_path.insert(0, SanitizedFinder(os.environ["PYNODELOOP_SANITIZED_BUILD"]))
    sys.executable = os.environ["PYNODELOOP_SANITIZED_PYTHON"]
