"""Streams: sources, destinations and transforms, with back-pressure."""

from .._native import Duplex, PassThrough, Readable, Stream, Transform, Writable
from ._finished import add_abort_signal, finished
from ._pipeline import pipeline

__all__ = [
    "Duplex",
    "PassThrough",
    "Readable",
    "Stream",
    "Transform",
    "Writable",
    "add_abort_signal",
    "finished",
    "pipeline",
]
