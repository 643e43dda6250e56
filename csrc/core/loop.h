/* The loop. One turn runs Node's phases: timers, pending, poll, check, close.

   libuv serves as the poller alone; the phases are ours, so their order does not depend on its
   version. The GIL is released once a turn, around the poll. A libuv callback either queues a
   pnl_deferred, which needs no GIL, or calls pnl_loop_attach first. */
#ifndef PNL_LOOP_H
#define PNL_LOOP_H

#include "base/list.h"
#include "base/ring.h"
#include "base/spares.h"
#include "base/state.h"
#include "base/timer_queue.h"
#include "core/trace.h"

#include <stdatomic.h>
#include <uv.h>

#define PNL_READ_BUFFER_SIZE (256 * 1024)

/* Work waiting for a phase. It is embedded in its owner, so queuing cannot fail. When the loop
   closes, what is still queued is run with `open` false, so that it releases what it holds. */
typedef struct pnl_deferred {
    pnl_link link;
    void (*run)(struct pnl_deferred *);
} pnl_deferred;

/* An entry of asyncio's queue. `run` takes the reference to `item`, and is called at close too. */
struct pnl_loop;
typedef struct {
    void (*run)(struct pnl_loop *, PyObject *item);
    PyObject *item;
} pnl_ready;

/* See core/guest.h. */
typedef struct {
    PyObject *host; /* owned, or NULL: the asyncio loop that was running when we last looked */
    pnl_ring woken; /* of pnl_call: the host's own Tasks, which resume between phases */
    int alarm;      /* see base/alarm.h */
    uint64_t alarm_due;
    bool has_alarm; /* it has been a guest */
    bool parked;    /* no visit is on its way, so new work must ring the doorbell */
} pnl_guest;

typedef struct pnl_loop {
    PyObject_HEAD
    pnl_state *state;
    uv_thread_t owner;
    unsigned fork_count;
#if !PNL_HAS_GIL
    PyMutex lock; /* see base/guard.h */
#endif
    PyThreadState *detached; /* set while the GIL is released */
    atomic_uint *pulse;      /* NULL, or where the other workers of a cluster see the loop move */

    bool open;
    bool running; /* inside run_forever, or the first step of a task started before it */
    bool turning; /* inside a turn */
    bool used;    /* some Node-style call has picked this loop */
    bool had_wire;
    char stopping; /* asyncio's flag */
    char stop_when_idle;
    uint32_t turn;
    Py_ssize_t alive; /* referenced timers, immediates and handles, and jobs */
    PyObject *halt;   /* an exception that ends the run; no callback runs while it is set */

    pnl_ring ticks, microtasks, rejections; /* of pnl_call */
    PyObject *spare_context;                /* empty, and lent to callbacks that need no other */
    PyObject *entered_context;              /* borrowed: the one that pnl_invoke entered */

    pnl_timer_queue timers;
    uint64_t fake_time;                /* what a test's clock shows, in nanoseconds; otherwise 0 */
    pnl_link pending, polled, closing; /* of pnl_deferred */
    pnl_link at_close;                 /* of pnl_deferred that run only when the loop closes */
    pnl_link immediates;
    Py_ssize_t referenced_immediates;
    pnl_ring ready;              /* of pnl_ready, run in the check phase */
    PyObject *debug, *thread_id; /* asyncio's, kept here because every new Task asks for them */
    PyObject *go_ahead; /* a finished Future: the kind that a Task is quickest to wake from */

    pnl_spares spare_timeouts, spare_immediates, spare_ready; /* trimmed before a long wait */

    pnl_link handles;
    pnl_link jobs;
    pnl_link inbox; /* jobs back from the pool, guarded by the pool's lock */

    PyObject *tasks;         /* a set: the unfinished Tasks that we started */
    PyObject *eager_context; /* borrowed: marks the call_soon that carries a first step */
    PyObject *eager_step;
    PyObject *resumed_task; /* borrowed: the one whose step is the microtask that is running */

    PyObject *header_names; /* NULL, or a list: recent lower-cased names of HTTP fields */

    pnl_guest guest;

    uv_loop_t uv;
    uv_timer_t alarm;
    uv_async_t doorbell;
    /* Polls asyncio's descriptors in libuv's place, for at most so many milliseconds, or -1. */
    void (*wait_alone)(struct pnl_loop *, int milliseconds);
    char *read_buffer; /* shared by reads that a phase starts, never by one that user code does */
} pnl_loop;

int pnl_loop_setup(PyObject *module, pnl_state *state);

/* For the subtype. */
int pnl_loop_traverse(pnl_loop *loop, visitproc visit, void *arg);
int pnl_loop_clear(pnl_loop *loop);
void pnl_loop_dealloc(pnl_loop *loop);
/* PNL_READ_BUFFER_SIZE bytes to be given to free(), or NULL with an exception set. */
char *pnl_read_buffer_new(void);

/* Call it before libuv opens a descriptor of its own: it aborts rather than close one below 3. */
void pnl_fill_standard_descriptors(void);

/* Runs one turn. -1 with an exception set when the run must end. */
int pnl_loop_turn(pnl_loop *loop);
/* Runs what is in `queue` now, and not what that adds to it. */
void pnl_loop_run_queue(pnl_loop *loop, pnl_link *queue);
/* Whether Node-style work is pending. */
bool pnl_loop_has_work(const pnl_loop *loop);
/* Whether some of it can run without waiting. */
bool pnl_loop_has_queued_work(const pnl_loop *loop);

static inline uint64_t pnl_now(void)
{
    return uv_hrtime();
}

/* The clock of the loop's timers, which a test may have replaced. */
static inline uint64_t pnl_loop_now(const pnl_loop *loop)
{
    return loop->fake_time ? loop->fake_time : pnl_now();
}

#define PNL_PULSE_BUSY 0u
#define PNL_PULSE_POLLING 1u

static inline void pnl_loop_beat(pnl_loop *loop, unsigned pulse)
{
    if (loop->pulse != NULL)
        atomic_store_explicit(loop->pulse, pulse, memory_order_relaxed);
}

static inline void pnl_loop_attach(pnl_loop *loop)
{
    if (loop->detached != NULL) {
        pnl_loop_beat(loop, PNL_PULSE_BUSY);
        (PNL_MEASURING ? pnl_trace_attach : PyEval_RestoreThread)(loop->detached);
        loop->detached = NULL;
    }
}

/* Queues run(loop, item) for the check phase, behind asyncio's callbacks. `item` is borrowed. */
static inline int pnl_loop_add_ready(pnl_loop *loop, void (*run)(pnl_loop *, PyObject *),
                                     PyObject *item)
{
    pnl_ready *ready = pnl_ring_push(&loop->ready, sizeof(*ready));
    if (ready == NULL)
        return -1;
    *ready = (pnl_ready){run, Py_NewRef(item)};
    return 0;
}

/* Queues `work` on loop->pending, polled or closing. False if it is queued already. */
static inline bool pnl_defer(pnl_link *queue, pnl_deferred *work, void (*run)(pnl_deferred *))
{
    if (pnl_link_listed(&work->link))
        return false;
    work->run = run;
    pnl_list_append(queue, &work->link);
    return true;
}

#endif
