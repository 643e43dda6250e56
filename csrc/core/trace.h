/* The hooks by which the loop is measured, recorded and watched. Each is one test while it is off.

   What they find goes to the calling thread's monitor, whichever loop that thread runs. */
#ifndef PNL_TRACE_H
#define PNL_TRACE_H

#include "base/state.h"
#include "proto/http_syntax.h"

#include <stdatomic.h>

struct pnl_loop;
struct pnl_job;

typedef enum {
    PNL_PHASE_OUTSIDE, /* no loop is running */
    PNL_PHASE_TICKS,   /* those that were queued before the turn */
    PNL_PHASE_TIMERS,
    PNL_PHASE_PENDING,
    PNL_PHASE_WAIT,
    PNL_PHASE_PEEK, /* a poll that does not wait */
    PNL_PHASE_POLL,
    PNL_PHASE_CHECK,
    PNL_PHASE_CLOSE,
    PNL_PHASE_BETWEEN, /* two turns */
} pnl_phase;

int pnl_trace_setup(PyObject *module, pnl_state *state);

/* 0 until there is a monitor; then 1, and 2 more for each recorder and watchdog in the process. */
extern atomic_int pnl_trace_level;

#define PNL_TRACE_ABOVE(level)                                                                     \
    __builtin_expect(atomic_load_explicit(&pnl_trace_level, memory_order_relaxed) > (level), 0)
#define PNL_MEASURING PNL_TRACE_ABOVE(0)
#define PNL_TRACING PNL_TRACE_ABOVE(1)

/* Stalls are told, by calling user code, as PNL_PHASE_POLL and PNL_PHASE_BETWEEN begin. */
void pnl_trace_enter_phase(struct pnl_loop *loop, pnl_phase phase);

static inline void pnl_trace_phase(struct pnl_loop *loop, pnl_phase phase)
{
    if (PNL_MEASURING)
        pnl_trace_enter_phase(loop, phase);
}

/* Ends a wait or a peek and takes the GIL, since waiting for that is a stall too. */
void pnl_trace_attach(PyThreadState *thread);

/* The loop is about to run an action that was scheduled with `context`, which may be NULL. */
void pnl_trace_invoke(struct pnl_loop *loop, PyObject *context);

/* While recording, a copy of the current context by which the user's line that is scheduling
   something will be known. Otherwise NULL, with no exception. */
PyObject *pnl_trace_capture(void);

/* The next action runs in a copy of the context that it was scheduled with. */
void pnl_trace_scheduled_with(PyObject *context);

/* A place in the user's code. */
typedef struct {
    PyObject *code; /* or NULL */
    int offset;
} pnl_origin;

/* Names what scheduled the next action. The text is static. */
void pnl_trace_source(const char *source, bool continues_callback);

/* One call of a callable, or one step of a coroutine. */
typedef struct {
    bool traced;
    int outer_line;
    PyObject *outer_name; /* owned, or NULL */
    uint64_t start;
    const char *source;
    pnl_origin origin; /* owned; set with `start` */
} pnl_span;

void pnl_span_open(pnl_span *span, PyObject *subject);
void pnl_span_close(pnl_span *span);
/* For a native coroutine that has only now made the user's: the open span is named after that. */
void pnl_span_rename(PyObject *subject);

static inline void pnl_span_begin(pnl_span *span, PyObject *subject)
{
    span->traced = false;
    if (PNL_TRACING)
        pnl_span_open(span, subject);
}

/* An exception may be set. */
static inline void pnl_span_end(pnl_span *span)
{
    if (span->traced)
        pnl_span_close(span);
}

/* A job is back from a trip to the pool. */
void pnl_trace_job(const struct pnl_job *job);

/* One request to a server. Zeroed, it stands for none. */
typedef struct {
    PyObject *route, *context; /* owned, or NULL */
    uint64_t start;
    uint16_t status; /* 0 until a head is sent */
    bool counted;
} pnl_request_span;

/* While tracing, the span's `context` is a copy of the server's that names the route, for all that
   the handler schedules to inherit. Such copies are kept in a list that the server holds. */
void pnl_request_span_open(pnl_request_span *span, pnl_http_span method, pnl_http_span target,
                           PyObject *context, PyObject **copies);
void pnl_request_span_close(pnl_request_span *span);

static inline void pnl_request_span_end(pnl_request_span *span)
{
    if (span->counted)
        pnl_request_span_close(span);
}

#endif
