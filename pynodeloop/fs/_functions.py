"""The functions that the extension builds from its table. Their types are in the stub."""

from .. import _native

globals().update(_native.fs_functions)
