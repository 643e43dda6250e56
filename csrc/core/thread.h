/* Which loop a call means, and whether this thread may use it. */
#ifndef PNL_THREAD_H
#define PNL_THREAD_H

#include "core/loop.h"

int pnl_thread_setup(PyObject *module, pnl_state *state);

/* Borrowed: the running loop, otherwise the thread's default one, made on first use. */
pnl_loop *pnl_loop_current(pnl_state *state);

/* Borrowed: the loop that is running in this thread, or NULL. */
pnl_loop *pnl_loop_running(pnl_state *state);

/* Makes `loop`, or none for NULL, the one that is running in this thread. */
int pnl_thread_set_running(pnl_state *state, pnl_loop *loop);

extern unsigned pnl_fork_count;

/* A forked child shares the parent's poller, so it must leave the parent's loops alone. */
static inline bool pnl_loop_inherited(const pnl_loop *loop)
{
    return loop->fork_count != pnl_fork_count;
}

int pnl_loop_refuse(const pnl_loop *loop);

/* Has a guest's host come for a turn. It calls no Python code. */
void pnl_loop_rouse(pnl_loop *loop);

/* 1 if the loop is running or a host will run it, 0 if not, or -1. */
int pnl_loop_is_served(pnl_loop *loop);

/* The entry check of every call that touches a loop: it is open, and this thread's. A parked guest
   is roused, since the call may give it work. */
static inline int pnl_loop_check(const pnl_loop *loop)
{
    if (!loop->open || !pthread_equal(loop->owner, pthread_self()) || pnl_loop_inherited(loop))
        return pnl_loop_refuse(loop);
    if (loop->guest.parked)
        pnl_loop_rouse((pnl_loop *)loop);
    return 0;
}

/* The check for asyncio's calls, by which a loop at rest may move to another thread. */
static inline int pnl_loop_adopt(pnl_loop *loop)
{
    if (!loop->running && !loop->turning)
        loop->owner = pthread_self();
    return pnl_loop_check(loop);
}

#endif
