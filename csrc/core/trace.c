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

/* This and the next run without the GIL at the end of a wait. */
static void set_phase(pnl_monitor *monitor, uint32_t turn, pnl_phase phase)
{
    atomic_store_explicit(&monitor->phase, phase, memory_order_relaxed);
    monitor->source = phases[phase].source;
    monitor->phase_used = false;
    monitor->turn = turn;
    if (phase == PNL_PHASE_TICKS)
        pnl_counter_add(&monitor->turns, 1);
}

/* `now` is 0 if nothing needs it. */
static void measure_phase(pnl_monitor *monitor, pnl_phase phase, uint64_t now)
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
}

static bool tells_stalls(pnl_phase phase)
{
    return phase == PNL_PHASE_POLL || phase == PNL_PHASE_BETWEEN;
}

static __attribute__((noinline)) void enter_phase(pnl_loop *loop, pnl_phase phase)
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
    if (monitor->watchdog != NULL && tells_stalls(phase))
        pnl_watchdog_tell(monitor, loop);
    if (phase == PNL_PHASE_TICKS && pnl_is_recording(monitor))
        pnl_recorders_stop_forgotten(monitor);
    pnl_phase old = phase_of(monitor);
    bool turns_over = !pnl_phase_works(old) || !pnl_phase_works(phase);
    uint64_t now = turns_over || pnl_is_recording(monitor) ? pnl_now() : 0;
    if (pnl_is_recording(monitor))
        record_phase(monitor, old, now);
    measure_phase(monitor, phase, now);
    set_phase(monitor, loop->turn, phase);
    if (!turns_over)
        return;
    pnl_counter_set(&monitor->handles, (uint64_t)loop->alive);
    if (monitor->watchdog != NULL)
        pnl_watchdog_beat(monitor, now, pnl_phase_works(phase));
}

/* Most phases only follow one another, with nothing to measure, record or tell. */
void pnl_trace_enter_phase(pnl_loop *loop, pnl_phase phase)
{
    pnl_monitor *monitor = pnl_monitor_here;
    if (monitor == NULL || !pnl_phase_works(phase) || !pnl_phase_works(phase_of(monitor)) ||
        pnl_is_recording(monitor) || monitor->fork_count != pnl_fork_count ||
        (monitor->watchdog != NULL && tells_stalls(phase)))
        enter_phase(loop, phase);
    else
        set_phase(monitor, loop->turn, phase);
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
    measure_phase(monitor, PNL_PHASE_POLL, now);
    set_phase(monitor, monitor->turn, PNL_PHASE_POLL);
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

void pnl_trace_scheduled_with(PyObject *context)
{
    if (pnl_monitor_here != NULL && pnl_is_recording(pnl_monitor_here))
        pnl_monitor_here->next_context = context;
}

static __attribute__((noinline)) void note_scheduling(pnl_monitor *monitor, PyObject *context)
{
    monitor->source =
        monitor->next_source ? monitor->next_source : phases[phase_of(monitor)].source;
    monitor->phase_used = true;
    pnl_origin origin =
        pnl_origins_find(&monitor->origins, monitor->next_context ? monitor->next_context : context,
                         monitor->source, !monitor->continues_callback);
    monitor->next_context = NULL;
    monitor->origin.offset = origin.offset;
    Py_XSETREF(monitor->origin.code, Py_XNewRef(origin.code));
}

void pnl_trace_invoke(pnl_loop *loop, PyObject *context)
{
    pnl_monitor *monitor = pnl_monitor_here;
    if (monitor == NULL)
        return;
    if (pnl_is_recording(monitor))
        note_scheduling(monitor, context);
    monitor->next_source = NULL;
    /* A callback and its ticks and microtasks are one stretch: nothing else can run in between. */
    if (monitor->continues_callback)
        monitor->continues_callback = false;
    else if (loop->turning)
        pnl_watchdog_go_on(monitor);
}

/* Functions and methods are most callbacks, and most are in the same file as the one before. */
static PyObject *name_callback(pnl_monitor *monitor, PyObject *subject)
{
    PyObject *function = PyMethod_Check(subject) ? PyMethod_GET_FUNCTION(subject) : subject;
    if (!PyFunction_Check(function))
        return pnl_trace_name(monitor, subject, &monitor->line);
    PyCodeObject *code = (PyCodeObject *)PyFunction_GET_CODE(function);
    /* Calling a coroutine function runs none of it: its first step is a span of its own. */
    if (code->co_flags & CO_COROUTINE)
        return NULL;
    if (code->co_filename != monitor->users_file) {
        if (pnl_trace_is_ours(monitor, (PyObject *)code))
            return NULL;
        if (PyUnicode_CheckExact(code->co_filename))
            Py_XSETREF(monitor->users_file, Py_NewRef(code->co_filename));
    }
    monitor->line = code->co_firstlineno;
    return Py_NewRef(code);
}

void pnl_span_open(pnl_span *span, PyObject *subject)
{
    pnl_monitor *monitor = pnl_monitor_here;
    if (monitor == NULL)
        return;
    pnl_watchdog_mark(monitor);
    *span = (pnl_span){true, monitor->line, monitor->name, .source = monitor->source};
    monitor->name = NULL;
    monitor->depth++;
    monitor->name = name_callback(monitor, subject);
    if (pnl_is_recording(monitor) && (monitor->name != NULL || Py_TYPE(subject)->tp_call == NULL)) {
        span->start = pnl_now();
        if (pnl_phase_works(phase_of(monitor)))
            span->origin = (pnl_origin){Py_XNewRef(monitor->origin.code), monitor->origin.offset};
    }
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
    pnl_watchdog_mark(monitor);
    if (span->start != 0 && monitor->name != NULL) {
        PyObject *raised = PyErr_Occurred() ? PyErr_GetRaisedException() : NULL;
        PyObject *route = pnl_trace_route(monitor, pnl_context_current());
        if (raised != NULL)
            PyErr_SetRaisedException(raised);
        pnl_record(monitor,
                   &(pnl_event){{monitor->name, route, span->source, monitor->line,
                                 PNL_EVENT_CALLBACK, span->origin.offset, span->origin.code},
                                .start = span->start,
                                .end = pnl_now(),
                                .turn = monitor->turn});
        Py_XDECREF(route);
    }
    Py_XDECREF(span->origin.code);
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
    pnl_record(
        monitor,
        &(pnl_event){{.label = job->kind->name, .number = job->thread, .kind = PNL_EVENT_JOB},
                     job->trip_queued,
                     job->trip_started,
                     job->ended,
                     monitor->turn});
}
