/* Argument parsing for METH_FASTCALL | METH_KEYWORDS functions. */
#ifndef PNL_ARGUMENTS_H
#define PNL_ARGUMENTS_H

#include "base/compat.h"

#define PNL_FASTCALL (METH_FASTCALL | METH_KEYWORDS)
#define PNL_ARGUMENTS PyObject *const *args, Py_ssize_t count, PyObject *keywords

typedef struct {
    const char *function;
    int required;
    const char *names[10]; /* ends at the first NULL */
} pnl_signature;

/* Fills `values`, which the caller has set to its defaults, with borrowed references. */
int pnl_arguments_parse(const pnl_signature *signature, PNL_ARGUMENTS, PyObject **values);

/* Whether "context" is the one keyword. Tasks and Futures pass it at every step, not interned. */
static inline bool pnl_only_context_named(PyObject *keywords)
{
    if (keywords == NULL || PyTuple_GET_SIZE(keywords) != 1)
        return false;
    PyObject *name = PyTuple_GET_ITEM(keywords, 0);
    return PyUnicode_IS_COMPACT_ASCII(name) && PyUnicode_GET_LENGTH(name) == 7 &&
           memcmp(PyUnicode_DATA(name), "context", 7) == 0;
}

/* An int that is not negative. One too large for the result is clipped. */
int pnl_size_parse(PyObject *value, const char *argument, Py_ssize_t *size);

/* A tuple of `count` new references. */
PyObject *pnl_tuple_from(PyObject *const *items, Py_ssize_t count);

static inline bool pnl_given(PyObject *value)
{
    return value != NULL && value != Py_None;
}

#endif
