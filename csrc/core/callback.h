/* Calling a user's function as JavaScript would: it may take fewer arguments than it is offered,
   and it may be a coroutine function. */
#ifndef PNL_CALLBACK_H
#define PNL_CALLBACK_H

#include "core/loop.h"

int pnl_callback_setup(PyObject *module, pnl_state *state);

/* Refuses what is not callable, or requires more than `count` arguments. The messages call it
   `argument`, and `offered` describes what it will be passed, as "(err, data)"; it may be NULL. */
int pnl_callback_check(PyObject *callback, const char *argument, Py_ssize_t count,
                       const char *offered);

/* For functions that take (callback, ..., *args), with the args from index `first`: checks the
   callback, and stores the args as a new tuple, or NULL where there are none. */
int pnl_callback_split(PyObject *const *args, Py_ssize_t count, Py_ssize_t first,
                       PyObject **arguments);

/* Whether the callback would be passed at least `count` of the arguments offered to it. */
bool pnl_callback_takes(PyObject *callback, Py_ssize_t count);

/* Calls it with as many of the arguments as it takes, and returns its result. */
PyObject *pnl_callback_call(PyObject *callback, PyObject *const *args, Py_ssize_t count);

/* The same, for its effect: a coroutine that it returns is started as a task. */
int pnl_callback_run(pnl_state *state, PyObject *callback, PyObject *const *args, Py_ssize_t count);

/* Calls callback(error, value), or callback(error) if `value` is NULL. `error` may be NULL. An
   error that the callback has no parameter for is raised instead. */
int pnl_callback_run_error_first(pnl_state *state, PyObject *callback, PyObject *error,
                                 PyObject *value);

/* A pnl_action that runs `callback` with a tuple of arguments, or with none. */
int pnl_callback_action(pnl_loop *loop, PyObject *callback, PyObject *arguments);

/* Raises a rejection's reason or an emitted error, which may be any value. Returns -1. */
int pnl_raise_reason(pnl_state *state, PyObject *reason);

#endif
