/* set_timeout, set_interval and sleep: callbacks of the timers phase. */
#ifndef PNL_TIMEOUT_H
#define PNL_TIMEOUT_H

#include "core/loop.h"

int pnl_timeout_setup(PyObject *module, pnl_state *state);
int pnl_timeouts_list(pnl_loop *loop, PyObject *holders);
/* Whether one of them keeps the loop alive for that cell of a notebook. */
bool pnl_timeouts_serve(pnl_loop *loop, long cell);

/* A Timeout that `promise` depends on holds the loop only while something waits for that. Once it
   is resumed it is due when it always was. */
void pnl_sleep_abandon(PyObject *sleep, PyObject *promise);
int pnl_sleep_resume(PyObject *sleep, PyObject *promise);

/* An unreferenced Timeout for callback(argument), at `when` seconds on the monotonic clock. */
PyObject *pnl_timeout_at(pnl_loop *loop, double when, PyObject *callback, PyObject *argument);

/* A delay in milliseconds, as users give it, in nanoseconds. Less than 1 ms, or NaN, is 1 ms. */
int pnl_delay_parse(PyObject *value, const char *argument, uint64_t *delay);

#endif
