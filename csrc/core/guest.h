/* The loop as a guest of another asyncio loop, its host. pynodeloop/_guest.py has the policy.

   The host watches two descriptors: libuv's poller, and an alarm for the next timer. When either
   is ready it pays a visit, in which we take turns that never wait. Between visits the loop is
   parked, and the first call that touches it rings the doorbell, which makes the poller ready. */
#ifndef PNL_GUEST_H
#define PNL_GUEST_H

#include "core/invoke.h"

int pnl_guest_setup(PyObject *module, pnl_state *state);

/* Makes this thread's default loop the guest of whichever asyncio loop is running, if one is. */
int pnl_guest_find_host(pnl_loop *loop);

/* Borrowed: the asyncio loop that a Task started now belongs to. */
static inline PyObject *pnl_task_loop(pnl_loop *loop)
{
    return loop->guest.host ? loop->guest.host : (PyObject *)loop;
}

/* The host's own Tasks, such as a notebook's cell, may go on to call run() or close the loop,
   which cannot be done from inside a phase. So waking one ends the phase, and it resumes here. */
void pnl_guest_resume_woken(pnl_loop *loop);

static inline bool pnl_phase_goes_on(const pnl_loop *loop)
{
    return loop->halt == NULL && loop->guest.woken.count == 0;
}

static inline void pnl_phase_ended(pnl_loop *loop)
{
    if (loop->guest.woken.count > 0)
        pnl_guest_resume_woken(loop);
}

/* Runs `phase` with asyncio seeing this loop as the running one, as our own Tasks need. */
void pnl_guest_without_host(pnl_loop *loop, void (*phase)(pnl_loop *));

/* The number of the notebook cell that `context` stems from, or 0. `context` may be NULL. */
long pnl_cell_of(pnl_loop *loop, PyObject *context);

void pnl_guest_close(pnl_loop *loop);

#endif
