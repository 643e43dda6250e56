"""Fails each of a program's allocations in turn. Needs failing_malloc.c, and PYTHONMALLOC=malloc.

    PYTHONPATH=.. python fault_allocations.py PROGRAM FIRST STRIDE [all]

It prints each number before it tries it, and keeps the C stack of that allocation in `backtrace`.
It fails those of the extension, libuv, OpenSSL and zlib, Python objects included. With `all` it
fails the interpreter's own too, a few of which crash CPython itself.
"""

import ctypes
import faulthandler
import gc
import os
import sys
import warnings

from fault_trial import Trial, describe, leaving_no_descriptor

_IN_VAIN_AT_THE_END = 3


def is_our_slip(error):
    """CPython 3.12 and 3.13 add a failed eager task to their WeakSet with its error still set."""
    return isinstance(error, SystemError) and "weakref.ReferenceType" not in str(error)


def sweep(backtrace, name, number, stride, only_ours):
    shim = ctypes.CDLL(None)
    shim.backtrace((ctypes.c_void_p * 1)(), 1)  # the first call loads a library
    ctypes.c_int.in_dll(shim, "backtrace_descriptor").value = backtrace
    left = ctypes.c_long.in_dll(shim, "allocations_left")
    spared = ctypes.c_long.in_dll(shim, "allocations_spared")
    ctypes.c_bool.in_dll(shim, "only_ours").value = only_ours

    def end():
        left.value = 0

    with Trial(name) as trial:
        trial.must_work()
        gc.freeze()
        in_vain = 0
        while in_vain < _IN_VAIN_AT_THE_END:
            print(number, flush=True)
            os.ftruncate(backtrace, 0)
            result = trial.attempt(lambda n=number: setattr(left, "value", n), end, gives_up=True)
            for error in (result, *trial.reports.seen):
                assert not (only_ours and is_our_slip(error)), describe(error)
            in_vain = 0 if os.fstat(backtrace).st_size else in_vain + 1
            trial.must_work()
            gc.collect()  # CPython has few spare MemoryErrors, and its last keeps its traceback
            number, spared.value = number + spared.value + stride, 0
        gc.unfreeze()
        print("done", flush=True)


def main(*plan):
    faulthandler.enable()
    warnings.simplefilter("ignore", ResourceWarning)
    with open("backtrace", "ab") as backtrace, leaving_no_descriptor():
        sweep(backtrace.fileno(), *plan)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), "all" not in sys.argv[4:])
