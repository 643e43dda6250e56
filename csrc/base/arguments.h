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

/* An int that is not negative. One too large for the result is clipped. */
int pnl_size_parse(PyObject *value, const char *argument, Py_ssize_t *size);

/* A tuple of `count` new references. */
PyObject *pnl_tuple_from(PyObject *const *items, Py_ssize_t count);

static inline bool pnl_given(PyObject *value)
{
    return value != NULL && value != Py_None;
}

#endif
