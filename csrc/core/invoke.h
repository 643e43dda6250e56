/* The one way from the loop into user code: it enters the callback's context, routes what the
   callback raises, and runs the ticks and microtasks that follow it. */
#ifndef PNL_INVOKE_H
#define PNL_INVOKE_H

#include "base/errors.h"
#include "core/thread.h"

/* Returns 0, or -1 with an exception set. `argument` may be NULL. */
typedef int (*pnl_action)(pnl_loop *loop, PyObject *target, PyObject *argument);

/* A queued action. It owns its references. A NULL context stands for an empty one, which spares
   programs without context variables an allocation for each callback. */
typedef struct {
    pnl_action action;
    PyObject *target, *argument, *context;
} pnl_call;

int pnl_invoke_setup(PyObject *module, pnl_state *state);

/* Stores a copy of the current context, for a callback to run in later. */
int pnl_context_capture(PyObject **context);

/* Runs the action in `context` and reports its exception. The references are borrowed. */
void pnl_invoke_only(pnl_loop *loop, PyObject *context, pnl_action action, PyObject *target,
                     PyObject *argument);

/* All ticks, then all microtasks, again until both are empty; then unhandled rejections. Only a
   phase of the loop may call this, never code that a callback has called. */
void pnl_checkpoint(pnl_loop *loop);

static inline bool pnl_checkpoint_due(const pnl_loop *loop)
{
    return (loop->ticks.count | loop->microtasks.count | loop->rejections.count) != 0;
}

static inline void pnl_invoke(pnl_loop *loop, PyObject *context, pnl_action action,
                              PyObject *target, PyObject *argument)
{
    pnl_invoke_only(loop, context, action, target, argument);
    if (pnl_checkpoint_due(loop))
        pnl_checkpoint(loop);
}

/* pnl_invoke for a context that serves many callbacks, none of which may see another's changes. */
void pnl_invoke_in_copy(pnl_loop *loop, PyObject *context, pnl_action action, PyObject *target,
                        PyObject *argument);

/* Treats the exception that is set as uncaught, and clears it. */
void pnl_report(pnl_loop *loop);

/* Ends the run with the exception that is set, and clears it. */
void pnl_halt(pnl_loop *loop);

/* Whether an exception asks the program to end, so that no promise or handler may absorb it. */
static inline bool pnl_is_exit(PyObject *error)
{
    return PyErr_GivenExceptionMatches(error, PyExc_KeyboardInterrupt) ||
           PyErr_GivenExceptionMatches(error, PyExc_SystemExit);
}

/* Queues an action on loop->ticks, microtasks or rejections. The references are borrowed. */
int pnl_enqueue(pnl_ring *queue, PyObject *context, pnl_action action, PyObject *target,
                PyObject *argument);

/* The same, in a copy of the current context. */
int pnl_enqueue_here(pnl_ring *queue, pnl_action action, PyObject *target, PyObject *argument);

/* Queues a step of our own as a tick that continues the current callback, in its context. */
int pnl_tick(pnl_loop *loop, pnl_action action, void *target, PyObject *argument);

/* Runs the oldest call of `queue`. False if there is none. */
bool pnl_run_next(pnl_loop *loop, pnl_ring *queue);
void pnl_discard_calls(pnl_ring *queue);

#endif
