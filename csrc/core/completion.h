/* One (error, value) outcome, handed to an error-first callback, a Promise or our own C code. */
#ifndef PNL_COMPLETION_H
#define PNL_COMPLETION_H

#include "core/invoke.h"

/* A zeroed completion is empty. */
typedef struct {
    pnl_action on_value, on_error;
    PyObject *target, *context; /* owned */
} pnl_completion;

/* Sets it up for `callback`, or for a new promise where that is NULL or None. Returns what the
   user's call should return, which is None or the promise, or NULL with an exception set. A
   callback is passed (err, value) if `has_value`, and otherwise (err). */
PyObject *pnl_completion_init(pnl_completion *completion, pnl_loop *loop, PyObject *callback,
                              bool has_value);

/* Sets it up for on_value(loop, target, value) or on_error(loop, target, error). */
int pnl_completion_init_native(pnl_completion *completion, void *target, pnl_action on_value,
                               pnl_action on_error);

/* Delivers `value`, whose reference it takes; NULL stands for the exception that is set. It leaves
   the completion empty. Like pnl_invoke, it is for a phase of the loop to call. */
void pnl_completion_finish(pnl_completion *completion, pnl_loop *loop, PyObject *value);

void pnl_completion_clear(pnl_completion *completion);

#endif
