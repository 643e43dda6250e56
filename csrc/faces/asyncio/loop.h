/* asyncio's face of the loop: what recurs for each callback, timer, descriptor event and byte.
   The rest is inherited from the standard library, in pynodeloop/_compat.

   asyncio does not promise that a loop has one thread, so these calls rely on the GIL instead,
   or on the loop's lock. call_soon_threadsafe() does without that: it has an inbox. */
#ifndef PNL_ASYNCIO_LOOP_H
#define PNL_ASYNCIO_LOOP_H

#include "base/arguments.h"
#include "base/poll_set.h"
#include "core/invoke.h"

typedef struct pnl_aio_watch pnl_aio_watch;

#if !PNL_HAS_GIL
typedef struct {
    PyMutex lock;
    pnl_ring handles;
    atomic_bool filled; /* and the bell has been rung */
    bool closed;
} pnl_aio_inbox;
#endif

typedef struct {
    pnl_loop core;
    PyObject *task_factory, *signal_handlers;
    PyObject *loop_keyword; /* {"loop": self}, for each new Future and Task */
    PyObject *failure;      /* what the current handle raised, until its context has been left */
    pnl_deferred close_work;
    /* Not the core's: a request's handler may call sock_recv() while a parser is still in that. */
    char *read_buffer;

    Py_ssize_t timer_count; /* armed or due */
    pnl_ring due;           /* of timer handles, which go behind this turn's descriptor events */

    pnl_poll_set set; /* open if `polls` */
    pnl_deferred poll_work;
    bool polls, has_events, rung;
    pnl_aio_watch *watches; /* by descriptor */
    int watch_capacity;
    Py_ssize_t watch_count;
    uint32_t removals; /* changes whenever a reader or writer is removed */
#if !PNL_HAS_GIL
    pnl_aio_inbox inbox;
#endif
} pnl_aio_loop;

int pnl_aio_setup(PyObject *module, pnl_state *state);

/* A new reference to an attribute of one of asyncio's modules. */
PyObject *pnl_aio_import(const char *module, const char *name);

/* Calls a method that is seldom needed, with the arguments before the first NULL. */
PyObject *pnl_aio_call(void *object, const char *method, PyObject *first, PyObject *second);

static inline bool pnl_aio_debugs(const pnl_aio_loop *loop)
{
    return loop->core.debug != Py_False && loop->core.debug != NULL;
}

static inline int pnl_aio_check(const pnl_aio_loop *loop)
{
    return loop->core.open ? 0 : pnl_loop_refuse(&loop->core);
}

/* Whether this is the loop's own thread, as far as call_soon_threadsafe() must care. */
static inline bool pnl_aio_is_home(const pnl_aio_loop *loop)
{
    return PNL_HAS_GIL || (loop->core.running && pthread_equal(loop->core.owner, pthread_self()));
}

/* A guest that is given work between two visits must ask for another. */
static inline void pnl_aio_rouse(pnl_aio_loop *loop)
{
    if (loop->core.guest.parked && !pnl_loop_inherited(&loop->core))
        pnl_loop_rouse(&loop->core);
}

/* inbox.c */
#if PNL_HAS_GIL
#define pnl_aio_inbox_post(loop, handle) 0
#define pnl_aio_inbox_collect(loop) ((void)0)
#define pnl_aio_inbox_close(loop) ((void)0)
#else
/* From any thread. The reference is borrowed. */
int pnl_aio_inbox_post(pnl_aio_loop *loop, PyObject *handle);
void pnl_aio_inbox_empty(pnl_aio_loop *loop);
void pnl_aio_inbox_close(pnl_aio_loop *loop);

/* Queues what other threads have posted. */
static inline void pnl_aio_inbox_collect(pnl_aio_loop *loop)
{
    if (loop->inbox.filled)
        pnl_aio_inbox_empty(loop);
}
#endif

/* selector.c */
int pnl_aio_selector_open(pnl_aio_loop *loop);
void pnl_aio_selector_close(pnl_aio_loop *loop);
int pnl_aio_selector_traverse(pnl_aio_loop *loop, visitproc visit, void *arg);
void pnl_aio_selector_clear(pnl_aio_loop *loop);
/* Ends the loop's wait, from any thread. */
void pnl_aio_wake(pnl_aio_loop *loop);
/* Has the due timers queued once this turn has polled. */
void pnl_aio_after_poll(pnl_aio_loop *loop);
PyObject *pnl_aio_add_reader(pnl_aio_loop *loop, PyObject *const *args, Py_ssize_t count);
PyObject *pnl_aio_add_writer(pnl_aio_loop *loop, PyObject *const *args, Py_ssize_t count);
PyObject *pnl_aio_remove_reader(pnl_aio_loop *loop, PyObject *file);
PyObject *pnl_aio_remove_writer(pnl_aio_loop *loop, PyObject *file);
PyObject *pnl_aio_when_ready(pnl_aio_loop *loop, PyObject *const *args, Py_ssize_t count);
PyObject *pnl_aio_watched(pnl_aio_loop *loop, PyObject *descriptor);

/* loop.c */
PyObject *pnl_aio_create_future(pnl_aio_loop *loop, PyObject *ignored);

#endif
