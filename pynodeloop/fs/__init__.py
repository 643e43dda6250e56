"""Node's asynchronous file system. Each function takes a callback, or returns a promise."""

from .. import _native
from ._codecs import find_codec as _find_codec
from ._functions import append_file, read_file, write_file

__all__ = ["append_file", "read_file", "write_file"]

_native.install_hooks(find_codec=_find_codec)
