/* Starting a coroutine at once, in a real asyncio Task, as an async function starts in Node. */
#ifndef PNL_TASK_H
#define PNL_TASK_H

#include "base/arguments.h"
#include "core/promise.h"

int pnl_task_setup(PyObject *module, pnl_state *state);

static inline bool pnl_is_awaitable(PyObject *value)
{
    return Py_TYPE(value)->tp_as_async != NULL && Py_TYPE(value)->tp_as_async->am_await != NULL;
}

/* 1, 0 or -1. Compiled coroutines, as Cython's are, have a type of their own. */
static inline int pnl_is_coroutine(pnl_state *state, PyObject *value)
{
    if (PyCoro_CheckExact(value))
        return 1;
    if (!pnl_is_awaitable(value) || Py_IS_TYPE(value, state->types.Promise))
        return 0;
    return pnl_has_attribute(value, state->names.throw);
}

/* Starts any awaitable, and returns a promise for its outcome. */
pnl_promise *pnl_task_spawn(pnl_loop *loop, PyObject *awaitable);

/* Starts it on the current loop with nobody waiting: what it raises is an unhandled rejection. */
int pnl_task_launch(pnl_state *state, PyObject *coroutine);

/* The Task, after its first step. asyncio must see the loop as running. */
PyObject *pnl_task_start_now(pnl_loop *loop, PyObject *coroutine);

/* Sees each call_soon first. 1 if it was a task's first step or its end, which do not wait. */
int pnl_task_intercept(pnl_loop *loop, PNL_ARGUMENTS);

#endif
