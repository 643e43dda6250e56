/* The stall finder. The loop's thread times each stretch of work; a thread of the watchdog's own
   samples the stack during one that is growing long. Python judges the samples. */
#ifndef PNL_WATCHDOG_H
#define PNL_WATCHDOG_H

#include "core/trace_monitor.h"

int pnl_watchdog_setup(PyObject *module);
void pnl_watchdog_stop(pnl_monitor *monitor);

/* These are for a monitor that has a watchdog. Only the last runs user code. */

/* Ends the current stretch, and begins another if the loop `works` on. */
void pnl_watchdog_beat(pnl_monitor *monitor, uint64_t now, bool works);
/* Begins a stretch without the GIL, and takes it. */
void pnl_watchdog_attach(pnl_monitor *monitor, uint64_t now, PyThreadState *thread);
/* Weighs the innermost span, in a stretch that has been noticed. */
void pnl_watchdog_weigh(pnl_monitor *monitor);
/* Hands the stalls so far to Python. */
void pnl_watchdog_tell(pnl_monitor *monitor, pnl_loop *loop);

/* These two are for any monitor. While nothing runs long they are a test and a store. */

/* The innermost span is about to change. */
static inline void pnl_watchdog_mark(pnl_monitor *monitor)
{
    if (pnl_counter_get(&monitor->noticed) != 0 && monitor->watchdog != NULL)
        pnl_watchdog_weigh(monitor);
}

/* The loop goes on to its next callback. */
static inline void pnl_watchdog_go_on(pnl_monitor *monitor)
{
    if (monitor->watchdog == NULL)
        return;
    uint64_t now = pnl_now();
    if (pnl_counter_get(&monitor->stretch) != 0 && pnl_counter_get(&monitor->noticed) == 0)
        pnl_counter_set(&monitor->stretch, now);
    else
        pnl_watchdog_beat(monitor, now, true);
}

#endif
