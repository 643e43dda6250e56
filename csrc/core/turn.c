/* One turn of the loop. */
#include "core/guest.h"
#include "core/immediate.h"
#include "core/invoke.h"

#define LONG_WAIT (100 * PNL_MILLISECOND)
#define SPARES_AT_REST 256

bool pnl_loop_has_queued_work(const pnl_loop *loop)
{
    return pnl_checkpoint_due(loop) || !pnl_list_empty(&loop->pending) ||
           !pnl_list_empty(&loop->polled) || !pnl_list_empty(&loop->closing) ||
           loop->guest.woken.count > 0;
}

bool pnl_loop_has_work(const pnl_loop *loop)
{
    return loop->alive > 0 || pnl_loop_has_queued_work(loop);
}

/* Node's rule for staying alive. What asyncio has pending is for the Python layer to judge. */
static bool should_stop(pnl_loop *loop)
{
    if (!loop->stop_when_idle || pnl_loop_has_work(loop))
        return false;
    PyObject *busy =
        PyObject_CallMethodNoArgs((PyObject *)loop, loop->state->names._has_asyncio_work);
    if (busy == NULL) {
        pnl_halt(loop);
        return true;
    }
    bool idle = busy == Py_False;
    Py_DECREF(busy);
    return idle;
}

static void run_timers(pnl_loop *loop)
{
    if (pnl_timer_first(&loop->timers) == NULL)
        return;
    uint64_t now = pnl_loop_now(loop);
    pnl_timer *timer;
    while (pnl_phase_goes_on(loop) && (timer = pnl_timer_first(&loop->timers)) && timer->due <= now)
        pnl_timer_expire(&loop->timers, timer);
}

void pnl_loop_run_queue(pnl_loop *loop, pnl_link *queue)
{
    pnl_link batch, *link;
    pnl_list_init(&batch);
    pnl_list_splice(&batch, queue);
    while (pnl_phase_goes_on(loop) && (link = pnl_list_shift(&batch)) != NULL) {
        pnl_deferred *work = PNL_CONTAINER(link, pnl_deferred, link);
        work->run(work);
    }
    pnl_list_splice(queue, &batch);
    pnl_phase_ended(loop);
}

static bool may_wait(pnl_loop *loop)
{
    return !loop->stopping && loop->referenced_immediates == 0 && loop->ready.count == 0 &&
           !should_stop(loop) && loop->halt == NULL && !pnl_loop_has_queued_work(loop);
}

/* libuv 1.44 can run a timer just before it polls; without the stop it would then wait for ever. */
static void on_alarm(uv_timer_t *alarm)
{
    uv_stop(alarm->loop);
}

static void trim_spares(pnl_loop *loop, const pnl_timer *next)
{
    size_t most = Py_MAX(loop->spare_timeouts.count, loop->spare_immediates.count);
    if (Py_MAX(most, loop->spare_ready.count) <= SPARES_AT_REST ||
        (next != NULL && next->due < pnl_now() + LONG_WAIT))
        return;
    pnl_spares_trim(&loop->spare_timeouts, SPARES_AT_REST);
    pnl_spares_trim(&loop->spare_immediates, SPARES_AT_REST);
    pnl_spares_trim(&loop->spare_ready, SPARES_AT_REST);
}

/* In milliseconds, rounded up; -1 for no limit. */
static int time_to_wait(pnl_loop *loop)
{
    pnl_timer *timer = pnl_timer_first(&loop->timers);
    trim_spares(loop, timer);
    if (timer == NULL)
        return -1;
    uint64_t now = pnl_now();
    if (timer->due <= now || loop->fake_time)
        return 0;
    return (int)Py_MIN((timer->due - now + PNL_MILLISECOND - 1) / PNL_MILLISECOND, INT_MAX);
}

static uv_run_mode set_alarm(pnl_loop *loop, int wait)
{
    if (wait == 0)
        return UV_RUN_NOWAIT;
    if (wait < 0) {
        uv_timer_stop(&loop->alarm);
        return UV_RUN_ONCE;
    }
    uv_update_time(&loop->uv);
    return uv_timer_start(&loop->alarm, on_alarm, (uint64_t)wait, 0) == 0 ? UV_RUN_ONCE
                                                                          : UV_RUN_NOWAIT;
}

/* A fake clock stands in for the wait, and so decides when the next timer is due. */
static void wait_on_fake_clock(pnl_loop *loop)
{
    pnl_timer *timer = pnl_timer_first(&loop->timers);
    if (timer == NULL || pnl_loop_has_queued_work(loop))
        return;
    PyObject *name = loop->state->names._fake_wait, *due = PyLong_FromUnsignedLongLong(timer->due);
    if (pnl_discard(due ? PyObject_CallMethodOneArg((PyObject *)loop, name, due) : NULL) < 0)
        pnl_halt(loop);
    Py_XDECREF(due);
}

/* Then libuv would only pass on that asyncio's descriptors have events, for a system call more. */
static bool is_all_asyncio(const pnl_loop *loop)
{
    return !loop->used && loop->alive == 0 && pnl_list_empty(&loop->handles) &&
           pnl_list_empty(&loop->jobs) && loop->wait_alone != NULL;
}

static void run_poll(pnl_loop *loop)
{
    pnl_trace_phase(loop, PNL_PHASE_POLL);
    bool is_idle = may_wait(loop);
    int wait = is_idle ? time_to_wait(loop) : 0;
    if (loop->halt != NULL || pnl_loop_inherited(loop))
        return;
    pnl_trace_phase(loop, wait != 0 ? PNL_PHASE_WAIT : PNL_PHASE_PEEK);
    if (is_all_asyncio(loop)) {
        loop->wait_alone(loop, wait);
    } else {
        uv_run_mode mode = set_alarm(loop, wait);
        pnl_loop_beat(loop, PNL_PULSE_POLLING);
        loop->detached = PyEval_SaveThread();
        uv_run(&loop->uv, mode);
        is_idle &= loop->detached != NULL; /* no callback ran */
        pnl_loop_attach(loop);
    }
    if (is_idle && loop->fake_time && loop->ready.count == 0)
        wait_on_fake_clock(loop);
    pnl_phase_ended(loop);
    pnl_loop_run_queue(loop, &loop->polled);
}

static void run_ready(pnl_loop *loop)
{
    pnl_ready ready;
    for (size_t count = loop->ready.count;
         count > 0 && loop->halt == NULL && pnl_ring_shift(&loop->ready, &ready, sizeof(ready));
         count--) {
        ready.run(loop, ready.item);
        if (pnl_checkpoint_due(loop))
            pnl_checkpoint(loop);
    }
}

int pnl_loop_turn(pnl_loop *loop)
{
    loop->turning = true;
    loop->turn++;
    pnl_trace_phase(loop, PNL_PHASE_TICKS);
    pnl_checkpoint(loop);
    pnl_phase_ended(loop);
    if (loop->halt == NULL && should_stop(loop)) {
        loop->stopping = true;
    } else {
        pnl_trace_phase(loop, PNL_PHASE_TIMERS);
        run_timers(loop);
        pnl_phase_ended(loop);
        pnl_trace_phase(loop, PNL_PHASE_PENDING);
        pnl_loop_run_queue(loop, &loop->pending);
        run_poll(loop);
        pnl_trace_phase(loop, PNL_PHASE_CHECK);
        pnl_immediates_run(loop);
        pnl_phase_ended(loop);
        if (loop->guest.host == NULL)
            run_ready(loop);
        else if (loop->ready.count > 0)
            pnl_guest_without_host(loop, run_ready);
        pnl_trace_phase(loop, PNL_PHASE_CLOSE);
        pnl_loop_run_queue(loop, &loop->closing);
    }
    pnl_trace_phase(loop, PNL_PHASE_BETWEEN);
    loop->turning = false;
    if (loop->halt == NULL)
        return 0;
    PyErr_SetRaisedException(loop->halt);
    loop->halt = NULL;
    return -1;
}
