/* The hooks' work while they are on. */
#include "core/job.h"
#include "core/trace_monitor.h"
#include "core/watchdog.h"

/* A phase that ran no callback is recorded only if it took this many nanoseconds. */
#define NOTABLE_TIME 50000

atomic_int pnl_trace_level;

static const struct {
    const char *name, *source;
} phases[PNL_PHASE_BETWEEN + 1] = {
    [PNL_PHASE_OUTSIDE] = {NULL, "script"},     [PNL_PHASE_TICKS] = {"ticks", "script"},
    [PNL_PHASE_TIMERS] = {"timers", "timer"},   [PNL_PHASE_PENDING] = {"pending", "I/O"},
    [PNL_PHASE_WAIT] = {"waiting", "I/O"},      [PNL_PHASE_POLL] = {"poll", "I/O"},
    [PNL_PHASE_CHECK] = {"check", "immediate"}, [PNL_PHASE_CLOSE] = {"close", "close"},
    [PNL_PHASE_PEEK] = {"poll", "I/O"},         [PNL_PHASE_BETWEEN] = {NULL, "signal"},
};

static pnl_phase phase_of(const pnl_monitor *monitor)
{
    return atomic_load_explicit(&monitor->phase, memory_order_relaxed);
}

static void record_phase(pnl_monitor *monitor, pnl_phase phase, uint64_t now)
{
    if (phases[phase].name != NULL &&
        (monitor->phase_used || now - monitor->phase_start >= NOTABLE_TIME)) {
        pnl_event_kind kind = phase == PNL_PHASE_WAIT ? PNL_EVENT_WAIT : PNL_EVENT_PHASE;
        pnl_record(monitor, &(pnl_event){{.kind = kind, .label = phases[phase].name},
                                         .start = monitor->phase_start,
                                         .end = now,
                                         .turn = monitor->turn});
    }
    monitor->phase_start = now;
}

void pnl_trace_split_phase(pnl_monitor *monitor, uint64_t now)
{
    record_phase(monitor, phase_of(monitor), now);
}

/* `now` is 0 if nothing needs it. This runs without the GIL at the end of a wait. */
static void change_phase(pnl_monitor *monitor, pnl_phase phase, uint64_t now)
{
    pnl_phase old = phase_of(monitor);
    if (!pnl_phase_works(old) || !pnl_phase_works(phase)) {
        uint64_t lasted = now - pnl_counter_get(&monitor->since);
        if (old == PNL_PHASE_WAIT)
            pnl_counter_add(&monitor->idle, lasted);
        else if (old != PNL_PHASE_OUTSIDE)
            pnl_buckets_add(monitor->busy, lasted);
        pnl_counter_set(&monitor->since, now);
    }
    atomic_store_explicit(&monitor->phase, phase, memory_order_relaxed);
    monitor->source = phases[phase].source;
    monitor->phase_used = false;
}

void pnl_trace_enter_phase(pnl_loop *loop, pnl_phase phase)
{
    pnl_monitor *monitor = pnl_monitor_here;
    if (monitor == NULL || monitor->fork_count != pnl_fork_count) {
        if (phase != PNL_PHASE_TICKS)
            return;
        if ((monitor = pnl_monitor_get(loop->state)) == NULL) {
            PyErr_WriteUnraisable((PyObject *)loop);
            return;
        }
    }
    if (phase == PNL_PHASE_OUTSIDE && loop->guest.host != NULL)
        phase = PNL_PHASE_WAIT; /* the host waits for it */
    bool tells = phase == PNL_PHASE_POLL || phase == PNL_PHASE_BETWEEN;
    if (monitor->watchdog != NULL && tells)
        pnl_watchdog_tell(monitor, loop);
    pnl_phase old = phase_of(monitor);
    bool turns_over = !pnl_phase_works(old) || !pnl_phase_works(phase);
    uint64_t now = turns_over || pnl_is_recording(monitor) ? pnl_now() : 0;
    if (pnl_is_recording(monitor))
        record_phase(monitor, old, now);
    change_phase(monitor, phase, now);
    monitor->turn = loop->turn;
    if (phase == PNL_PHASE_TICKS)
        pnl_counter_add(&monitor->turns, 1);
    if (!turns_over)
        return;
    pnl_counter_set(&monitor->handles, (uint64_t)loop->alive);
    if (monitor->watchdog != NULL)
        pnl_watchdog_beat(monitor, now, pnl_phase_works(phase));
}

void pnl_trace_attach(PyThreadState *thread)
{
    pnl_monitor *monitor = pnl_monitor_here;
    if (monitor == NULL || phase_of(monitor) == PNL_PHASE_OUTSIDE) {
        PyEval_RestoreThread(thread);
        return;
    }
    pnl_phase old = phase_of(monitor);
    uint64_t now = pnl_now();
    change_phase(monitor, PNL_PHASE_POLL, now);
    if (monitor->watchdog != NULL)
        pnl_watchdog_attach(monitor, now, thread);
    else
        PyEval_RestoreThread(thread);
    if (pnl_is_recording(monitor))
        record_phase(monitor, old, now);
}

void pnl_trace_source(const char *source, bool continues_callback)
{
    pnl_monitor *monitor = pnl_monitor_here;
    if (monitor != NULL) {
        monitor->next_source = source;
        monitor->continues_callback = continues_callback;
    }
}

void pnl_trace_invoke(pnl_loop *loop)
{
    pnl_monitor *monitor = pnl_monitor_here;
    if (monitor == NULL)
        return;
    /* A callback and its ticks and microtasks are one stretch: nothing else can run in between. */
    if (monitor->watchdog != NULL && !monitor->continues_callback && loop->turning)
        pnl_watchdog_beat(monitor, pnl_now(), true);
    monitor->source =
        monitor->next_source ? monitor->next_source : phases[phase_of(monitor)].source;
    monitor->next_source = NULL;
    monitor->continues_callback = false;
    monitor->phase_used = true;
}

void pnl_span_open(pnl_span *span, PyObject *subject)
{
    pnl_monitor *monitor = pnl_monitor_here;
    if (monitor == NULL)
        return;
    if (monitor->watchdog != NULL)
        pnl_watchdog_mark(monitor);
    *span = (pnl_span){true, monitor->line, monitor->name, .source = monitor->source};
    /* Calling a coroutine function runs none of it: its first step is a span of its own. */
    monitor->name = NULL;
    monitor->depth++;
    if (!pnl_trace_is_async(subject))
        monitor->name = pnl_trace_name(monitor, subject, &monitor->line);
    if (pnl_is_recording(monitor) && (monitor->name != NULL || Py_TYPE(subject)->tp_call == NULL))
        span->start = pnl_now();
}

void pnl_span_rename(PyObject *subject)
{
    pnl_monitor *monitor = pnl_monitor_here;
    if (monitor != NULL && monitor->name == NULL && monitor->depth > 0)
        monitor->name = pnl_trace_name(monitor, subject, &monitor->line);
}

void pnl_span_close(pnl_span *span)
{
    pnl_monitor *monitor = pnl_monitor_here;
    if (monitor->watchdog != NULL)
        pnl_watchdog_mark(monitor);
    if (span->start != 0 && monitor->name != NULL) {
        PyObject *route = pnl_trace_route(monitor, pnl_context_current());
        pnl_record(monitor, &(pnl_event){{monitor->name, route, span->source, monitor->line,
                                          PNL_EVENT_CALLBACK},
                                         .start = span->start,
                                         .end = pnl_now(),
                                         .turn = monitor->turn});
        Py_XDECREF(route);
    }
    monitor->depth--;
    monitor->line = span->outer_line;
    Py_XSETREF(monitor->name, span->outer_name);
}

void pnl_trace_job(const pnl_job *job)
{
    pnl_monitor *monitor = pnl_monitor_here;
    if (monitor == NULL || !job->loop->open)
        return;
    if (PNL_TRACING && job->finished && job->completion.target != NULL)
        pnl_trace_source(job->kind->name, false);
    if (job->trip_started == 0)
        return;
    pnl_buckets_add(monitor->pool_wait, job->trip_started - job->trip_queued);
    pnl_record(monitor, &(pnl_event){{NULL, NULL, job->kind->name, job->thread, PNL_EVENT_JOB},
                                     job->trip_queued,
                                     job->trip_started,
                                     job->ended,
                                     monitor->turn});
}
