/* Exceptions that carry Node's `code`. */
#ifndef PNL_ERRORS_H
#define PNL_ERRORS_H

#include "base/compat.h"

/* A new `type(message)` with `.code`. The format is PyUnicode_FromFormat's. */
PyObject *pnl_error_new(PyObject *type, const char *code, const char *format, ...);

/* A new OSError of the subclass for `number`, a positive errno, with `.code` and `.syscall`.
   `path` and `destination` may be NULL. */
PyObject *pnl_os_error_new(int number, const char *syscall, PyObject *path, PyObject *destination);

/* Raises `error`, whose reference it takes; NULL leaves the exception that is set. Returns -1. */
int pnl_raise(PyObject *error);

/* Raises pnl_os_error_new's error for a call that concerns no path. Returns -1. */
int pnl_raise_errno(int number, const char *syscall);

/* Raises "`argument` must be `expected`, not <the type of value>". Returns -1. */
int pnl_raise_type(const char *argument, const char *expected, PyObject *value);

/* The status of a call whose result is not wanted: drops the result, and gives -1 for NULL. */
static inline int pnl_discard(PyObject *result)
{
    if (result == NULL)
        return -1;
    Py_DECREF(result);
    return 0;
}

/* What send() or throw() gives for the outcome of am_send. Takes the reference to `result`. */
PyObject *pnl_yield_or_stop(PySendResult status, PyObject *result);
/* The same for tp_iternext, which needs no StopIteration to return None. */
PyObject *pnl_next_outcome(PySendResult status, PyObject *result);
/* throw() for an iterator that has nothing to unwind: raises what it is given. Always NULL. */
PyObject *pnl_throw(PyObject *self, PyObject *args);
/* Out of an __anext__(), StopIteration would pass for an item and StopAsyncIteration for the end.
   If one of them is set, this makes it the cause of a RuntimeError, as a generator does. */
void pnl_wrap_stray_stop(void);

#endif
