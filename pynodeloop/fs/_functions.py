"""What the extension defines of this package. The stub beside this file has the types."""

from .. import _native

_TYPES = "Dirent", "ReadResult", "ReadStream", "Stats", "WriteResult", "WriteStream"

globals().update(_native.fs_functions, **{name: getattr(_native, name) for name in _TYPES})
