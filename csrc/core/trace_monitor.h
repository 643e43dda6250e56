/* What the parts of tracing share. The rest of the engine needs only core/trace.h. */
#ifndef PNL_TRACE_MONITOR_H
#define PNL_TRACE_MONITOR_H

#include "base/errors.h"
#include "core/loop.h"

/* Microseconds, in eight buckets for each doubling, up to about an hour. */
#define PNL_BUCKETS 240

/* Written by the monitor's thread alone, and read by any. */
typedef _Atomic uint64_t pnl_counter;

typedef struct {
    pnl_counter count, total; /* nanoseconds */
} pnl_bucket;

#define PNL_TRACE_ATTRIBUTES(X) X(__call__) X(__self__) X(_coro) X(cr_code) X(cr_frame) X(func)

typedef struct pnl_watchdog pnl_watchdog;

typedef struct {
    struct pnl_origin_slot *slots; /* or NULL */
    size_t size;
} pnl_origins;

/* One thread's. All but the counters are for that thread alone. */
typedef struct {
    PyObject_HEAD
    unsigned fork_count;
    PyObject *package;        /* the directory of our own Python code */
    PyObject *route_variable; /* a ContextVar */
    struct {
        PNL_TRACE_ATTRIBUTES(PNL_OBJECT_FIELD)
    } attributes;

    _Atomic pnl_phase phase;
    pnl_counter since; /* when the loop last began to wait, or to work */
    pnl_counter idle, turns, handles, requests, responses, failures;
    pnl_bucket busy[PNL_BUCKETS], pool_wait[PNL_BUCKETS];

    uint64_t phase_start;
    uint32_t turn;
    bool phase_used, continues_callback;
    const char *source, *next_source;
    PyObject *name; /* of the innermost span, or NULL: see pnl_trace_name */
    int line, depth;
    pnl_origin origin; /* of the current action; owned */
    pnl_origins origins;
    PyObject *users_file;   /* of the latest function that was not ours, or NULL */
    PyObject *next_context; /* only an address, or NULL */

    pnl_link recorders;
    pnl_watchdog *watchdog;
    /* Shared with the watchdog's thread. Without one, both are 0. */
    pnl_counter stretch; /* when the current stretch of work began, or 0 */
    pnl_counter noticed; /* when the thread first asked for a sample of it, or 0 */
} pnl_monitor;

static inline uint64_t pnl_counter_get(const pnl_counter *counter)
{
    return atomic_load_explicit(counter, memory_order_relaxed);
}

static inline void pnl_counter_set(pnl_counter *counter, uint64_t value)
{
    atomic_store_explicit(counter, value, memory_order_relaxed);
}

static inline void pnl_counter_add(pnl_counter *counter, uint64_t amount)
{
    pnl_counter_set(counter, pnl_counter_get(counter) + amount);
}

static inline bool pnl_phase_works(pnl_phase phase)
{
    return phase != PNL_PHASE_OUTSIDE && phase != PNL_PHASE_WAIT && phase != PNL_PHASE_PEEK;
}

/* trace_monitor.c */

/* glibc keeps room for a few such variables in modules, and reaches them without a call. */
#ifdef __GLIBC__
#define PNL_NEAR_THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))
#else
#define PNL_NEAR_THREAD_LOCAL _Thread_local
#endif

extern PNL_NEAR_THREAD_LOCAL pnl_monitor *pnl_monitor_here;
/* Borrowed: this thread's, made on first use and begun afresh in a forked child. */
pnl_monitor *pnl_monitor_get(pnl_state *state);
int pnl_monitor_check(const pnl_monitor *monitor);
void pnl_buckets_add(pnl_bucket *buckets, uint64_t nanoseconds);

/* trace_name.c. None of these raises. */

/* The code object or the name of what `subject` would run, and while recording the line at which
   it would begin or resume. NULL for a part of the runtime. */
PyObject *pnl_trace_name(const pnl_monitor *monitor, PyObject *subject, int *line);
bool pnl_trace_is_ours(const pnl_monitor *monitor, PyObject *code);
/* The route that a context serves, or NULL. */
PyObject *pnl_trace_route(const pnl_monitor *monitor, PyObject *context);

/* trace_origin.c */

/* Borrowed: the line that scheduled an action. One that `repeats` may run in a context again. */
pnl_origin pnl_origins_find(pnl_origins *table, PyObject *context, const char *source,
                            bool repeats);
void pnl_origins_clear(pnl_origins *table);

/* trace_recorder.c */

typedef enum {
    PNL_EVENT_PHASE,
    PNL_EVENT_WAIT,
    PNL_EVENT_CALLBACK,
    PNL_EVENT_JOB,
    PNL_EVENT_REQUEST,
} pnl_event_kind;

/* What many events have in common. It has no padding, so its bytes can be a key. */
typedef struct {
    PyObject *name, *route; /* or NULL */
    const char *label;      /* a phase, a job's kind, or what scheduled a callback */
    int32_t number;         /* a callback's line, a job's thread, or a request's status */
    uint32_t kind : 3, origin_offset : 29;
    PyObject *origin_code; /* or NULL */
} pnl_event_subject;

typedef struct {
    pnl_event_subject subject;
    uint64_t queued, start, end;
    uint64_t turn;
} pnl_event;

int pnl_recorder_setup(PyObject *module, pnl_state *state);
/* The event's references are borrowed. */
void pnl_record(pnl_monitor *monitor, const pnl_event *event);
void pnl_recorders_stop(pnl_monitor *monitor);
/* Stops one that nobody could read any more. */
void pnl_recorders_stop_forgotten(pnl_monitor *monitor);

static inline bool pnl_is_recording(const pnl_monitor *monitor)
{
    return !pnl_list_empty(&monitor->recorders);
}

/* trace.c: records the part of the current phase that has passed. */
void pnl_trace_split_phase(pnl_monitor *monitor, uint64_t now);

#endif
