/* The native base of pynodeloop.Loop: its life, and what the Python half calls. */
#include "base/arguments.h"
#include "base/errors.h"
#include "core/callback.h"
#include "core/guest.h"
#include "core/handle.h"
#include "core/immediate.h"
#include "core/invoke.h"
#include "core/pool.h"
#include "core/promise.h"
#include "core/task.h"
#include "core/timeout.h"

#include <fcntl.h>
#include <unistd.h>

#define BUSY_TURNS_AT_ONCE 32

static void on_doorbell(uv_async_t *doorbell)
{
    pnl_pool_collect(PNL_CONTAINER(doorbell, pnl_loop, doorbell));
}

void pnl_fill_standard_descriptors(void)
{
    for (int descriptor = 0; descriptor >= 0 && descriptor <= STDERR_FILENO;) {
        descriptor = open("/dev/null", O_RDWR);
        if (descriptor > STDERR_FILENO)
            close(descriptor);
    }
}

/* A process's first loop opens a poller, from libuv 1.45 on up to two io_urings, and then a pipe.
   libuv aborts if that last fails. */
static int check_room_for_first_loop(void)
{
    static atomic_bool had_room;
    int taken[5], count = 0, status = 0;
    for (; !had_room && status == 0 && count < (int)Py_ARRAY_LENGTH(taken); count++) {
        if ((taken[count] = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)) < 0 && errno == EMFILE)
            status = UV_EMFILE;
    }
    while (count-- > 0) {
        if (taken[count] >= 0)
            close(taken[count]);
    }
    if (status == 0)
        had_room = true;
    return status;
}

static int open_uv(pnl_loop *loop)
{
    pnl_fill_standard_descriptors();
    int status = check_room_for_first_loop();
    if (status == 0 && (status = uv_loop_init(&loop->uv)) < 0 &&
        uv_backend_fd(&loop->uv) > STDERR_FILENO)
        close(uv_backend_fd(&loop->uv)); /* libuv 1.44 forgets its poller */
    if (status == 0) {
        /* The doorbell stays referenced: whether to go on is our decision, not libuv's. */
        status = uv_async_init(&loop->uv, &loop->doorbell, on_doorbell);
        if (status < 0)
            uv_loop_close(&loop->uv);
    }
    if (status < 0)
        return pnl_raise_errno(-status, "uv_loop_init");
    uv_timer_init(&loop->uv, &loop->alarm);
    loop->open = true;
    return 0;
}

char *pnl_read_buffer_new(void)
{
    /* Some processors copy several times slower to where malloc would put it, just past a page. */
    char *buffer = aligned_alloc(4096, PNL_READ_BUFFER_SIZE);
    if (buffer == NULL)
        PyErr_NoMemory();
    return buffer;
}

static PyObject *loop_new(PyTypeObject *type, PyObject *Py_UNUSED(args), PyObject *Py_UNUSED(kw))
{
    pnl_state *state = pnl_state_of_type(type);
    pnl_loop *loop = state ? (pnl_loop *)type->tp_alloc(type, 0) : NULL;
    if (loop == NULL)
        return NULL;
#if !PNL_HAS_GIL
    PyUnstable_EnableTryIncRef((PyObject *)loop);
#endif
    loop->state = state;
    loop->owner = uv_thread_self();
    loop->fork_count = pnl_fork_count;
    pnl_link *lists[] = {&loop->pending, &loop->polled, &loop->closing, &loop->immediates,
                         &loop->handles, &loop->jobs,   &loop->inbox,   &loop->at_close};
    for (size_t i = 0; i < Py_ARRAY_LENGTH(lists); i++)
        pnl_list_init(lists[i]);
    loop->tasks = PySet_New(NULL);
    loop->read_buffer = pnl_read_buffer_new();
    if (loop->tasks == NULL || loop->read_buffer == NULL || open_uv(loop) < 0)
        Py_CLEAR(loop);
    return (PyObject *)loop;
}

static void drain_phases(pnl_loop *loop)
{
    pnl_link *queues[] = {&loop->pending, &loop->polled, &loop->closing};
    for (size_t i = 0; i < Py_ARRAY_LENGTH(queues);) {
        bool had_work = !pnl_list_empty(queues[i]);
        pnl_loop_run_queue(loop, queues[i]);
        i = had_work ? 0 : i + 1; /* that work may have queued more */
    }
}

/* Releases all that is pending, and calls none of it. */
static void shut_down(pnl_loop *loop)
{
    if (!loop->open)
        return;
    loop->open = false;
    pnl_promises_unanchor(loop); /* first, since what follows may drop their microtasks */
    Py_CLEAR(loop->halt);
    pnl_guest_close(loop);
    pnl_loop_run_queue(loop, &loop->at_close);
    pnl_jobs_abandon(loop);
    pnl_handles_close(loop);
    uv_close((uv_handle_t *)&loop->alarm, NULL);
    uv_close((uv_handle_t *)&loop->doorbell, NULL);
    while (uv_run(&loop->uv, UV_RUN_NOWAIT) != 0) {
    }
    drain_phases(loop);
    for (pnl_timer *timer; (timer = pnl_timer_first(&loop->timers)) != NULL;)
        pnl_timer_expire(&loop->timers, timer);
    pnl_timer_queue_free(&loop->timers);
    pnl_immediates_discard(loop);
    for (pnl_ready ready; pnl_ring_shift(&loop->ready, &ready, sizeof(ready));)
        ready.run(loop, ready.item);
    pnl_ring_free(&loop->ready);
    pnl_spares_trim(&loop->spare_ready, 0);
    pnl_spares_trim(&loop->spare_timeouts, 0);
    pnl_spares_trim(&loop->spare_immediates, 0);
    pnl_discard_calls(&loop->ticks);
    pnl_discard_calls(&loop->microtasks);
    pnl_discard_calls(&loop->rejections);
    uv_loop_close(&loop->uv);
}

/* Pending work is not visited: like an open handle, it keeps its loop until that is closed. */
int pnl_loop_traverse(pnl_loop *loop, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(loop));
    Py_VISIT(loop->debug);
    Py_VISIT(loop->thread_id);
    Py_VISIT(loop->go_ahead);
    Py_VISIT(loop->tasks);
    Py_VISIT(loop->guest.host);
    return 0;
}

int pnl_loop_clear(pnl_loop *loop)
{
    Py_CLEAR(loop->debug);
    Py_CLEAR(loop->thread_id);
    Py_CLEAR(loop->go_ahead);
    return 0;
}

void pnl_loop_dealloc(pnl_loop *loop)
{
    PyObject_GC_UnTrack(loop);
    if (pnl_loop_inherited(loop))
        return; /* leaked: the parent's pending work still points here */
    shut_down(loop);
    pnl_loop_clear(loop);
    Py_XDECREF(loop->halt);
    Py_XDECREF(loop->tasks);
    Py_XDECREF(loop->spare_context);
    Py_XDECREF(loop->header_names);
    free(loop->read_buffer);
    pnl_object_free(loop);
}

static int check_stopped(pnl_loop *loop, const char *message)
{
    if (!loop->running && !loop->turning)
        return 0;
    PyErr_SetString(PyExc_RuntimeError, message);
    return -1;
}

static PyObject *loop_shut_down(pnl_loop *loop, PyObject *Py_UNUSED(ignored))
{
    if (pnl_loop_inherited(loop))
        Py_RETURN_NONE;
    if (check_stopped(loop, "Cannot close a running event loop") < 0)
        return NULL;
    shut_down(loop);
    Py_CLEAR(loop->go_ahead);
    return PySet_Clear(loop->tasks) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *loop_adopt(pnl_loop *loop, PyObject *Py_UNUSED(ignored))
{
    return pnl_loop_adopt(loop) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *loop_enter(pnl_loop *loop, PyObject *Py_UNUSED(ignored))
{
    if (check_stopped(loop, "This event loop is already running") < 0 || pnl_loop_adopt(loop) < 0 ||
        pnl_thread_set_running(loop->state, loop) < 0)
        return NULL;
    loop->running = true;
    Py_CLEAR(loop->guest.host);
    Py_RETURN_NONE;
}

static PyObject *loop_leave(pnl_loop *loop, PyObject *Py_UNUSED(ignored))
{
    if (!loop->running || pnl_loop_inherited(loop))
        Py_RETURN_NONE;
    if (pnl_loop_check(loop) < 0 || pnl_thread_set_running(loop->state, NULL) < 0)
        return NULL;
    pnl_trace_phase(loop, PNL_PHASE_OUTSIDE);
    loop->running = false;
    if (loop->guest.has_alarm) /* a host that resumes must catch up with this run */
        pnl_loop_rouse(loop);
    Py_RETURN_NONE;
}

static PyObject *loop_run_once(pnl_loop *loop, PyObject *Py_UNUSED(ignored))
{
    if (pnl_loop_check(loop) < 0)
        return NULL;
    if (!loop->running || loop->turning) {
        PyErr_SetString(PyExc_RuntimeError, "a turn can only be taken by run_forever()");
        return NULL;
    }
    /* A turn with callbacks queued does not wait, so signals need not be looked at before it. */
    int left = loop->stop_when_idle ? 1 : BUSY_TURNS_AT_ONCE;
    do {
        if (pnl_loop_turn(loop) < 0)
            return NULL;
    } while (--left > 0 && loop->ready.count > 0 && !loop->stopping);
    Py_RETURN_NONE;
}

static PyObject *loop_schedule_at(pnl_loop *loop, PyObject *args)
{
    double when;
    PyObject *callback, *argument;
    if (!PyArg_ParseTuple(args, "dOO", &when, &callback, &argument) || pnl_loop_adopt(loop) < 0)
        return NULL;
    return pnl_timeout_at(loop, when, callback, argument);
}

static PyObject *loop_start_task(pnl_loop *loop, PyObject *coroutine)
{
    return pnl_loop_check(loop) < 0 ? NULL : pnl_task_start_now(loop, coroutine);
}

static PyObject *loop_has_rejections(pnl_loop *loop, PyObject *Py_UNUSED(ignored))
{
    if (pnl_loop_check(loop) < 0)
        return NULL;
    for (size_t i = 0; i < loop->rejections.count; i++) {
        pnl_call *call = pnl_ring_at(&loop->rejections, i, sizeof(*call));
        if (!((pnl_promise *)call->target)->handled)
            Py_RETURN_TRUE;
    }
    Py_RETURN_FALSE;
}

static PyObject *loop_has_work(pnl_loop *loop, PyObject *Py_UNUSED(ignored))
{
    return pnl_loop_check(loop) < 0 ? NULL : PyBool_FromLong(pnl_loop_has_work(loop));
}

static PyObject *loop_holders(pnl_loop *loop, PyObject *args)
{
    int with_timers = true;
    if (!PyArg_ParseTuple(args, "|p", &with_timers))
        return NULL;
    PyObject *holders = pnl_loop_check(loop) < 0 ? NULL : PyList_New(0);
    if (holders == NULL)
        return NULL;
    /* A collection could run a finaliser that changes the lists while they are being walked. */
    int collects = pnl_collector_pause();
    if (pnl_handles_list(loop, holders) < 0 ||
        (with_timers && pnl_timeouts_list(loop, holders) < 0) ||
        pnl_immediates_list(loop, holders) < 0 || pnl_jobs_list(loop, holders) < 0)
        Py_CLEAR(holders);
    if (collects)
        PyGC_Enable();
    return holders;
}

static int list_callbacks(pnl_loop *loop, pnl_ring *queue, PyObject *callbacks)
{
    for (size_t i = 0; i < queue->count; i++) {
        pnl_call *call = pnl_ring_at(queue, i, sizeof(*call));
        PyObject *found[2] = {call->action == pnl_callback_action ? call->target : NULL};
        if (Py_IS_TYPE(call->target, loop->state->types.Promise)) {
            found[0] = ((pnl_promise *)call->target)->on_fulfilled;
            found[1] = ((pnl_promise *)call->target)->on_rejected;
        }
        for (int j = 0; j < 2; j++) {
            if (found[j] != NULL && PyList_Append(callbacks, found[j]) < 0)
                return -1;
        }
    }
    return 0;
}

static PyObject *loop_queued_callbacks(pnl_loop *loop, PyObject *Py_UNUSED(ignored))
{
    PyObject *callbacks = pnl_loop_check(loop) < 0 ? NULL : PyList_New(0);
    if (callbacks != NULL && (list_callbacks(loop, &loop->ticks, callbacks) < 0 ||
                              list_callbacks(loop, &loop->microtasks, callbacks) < 0))
        Py_CLEAR(callbacks);
    return callbacks;
}

static PyObject *loop_is_inherited(pnl_loop *loop, PyObject *Py_UNUSED(ignored))
{
    return PyBool_FromLong(pnl_loop_inherited(loop));
}

static PyObject *loop_get_debug(pnl_loop *loop, PyObject *Py_UNUSED(ignored))
{
    return Py_NewRef(loop->debug ? loop->debug : Py_False);
}

static PyObject *loop_is_running(pnl_loop *loop, PyObject *Py_UNUSED(ignored))
{
    return PyBool_FromLong(pnl_given(loop->thread_id));
}

static PyMethodDef methods[] = {
    {"get_debug", PNL_METHOD(loop_get_debug), METH_NOARGS,
     "get_debug($self, /)\n--\n\nWhether asyncio's debug mode is on."},
    {"is_running", PNL_METHOD(loop_is_running), METH_NOARGS,
     "is_running($self, /)\n--\n\nWhether some thread is running the loop."},
    {"_is_inherited", PNL_METHOD(loop_is_inherited), METH_NOARGS,
     "Whether this process was forked from the one that made the loop."},
    {"_adopt", PNL_METHOD(loop_adopt), METH_NOARGS, "Move a loop at rest to this thread."},
    {"_enter", PNL_METHOD(loop_enter), METH_NOARGS, "Become this thread's running loop."},
    {"_leave", PNL_METHOD(loop_leave), METH_NOARGS, "Undo _enter()."},
    {"_run_once", PNL_METHOD(loop_run_once), METH_NOARGS, "Take a turn, or several busy ones."},
    {"_shut_down", PNL_METHOD(loop_shut_down), METH_NOARGS, "Release all that is pending."},
    {"_schedule_at", PNL_METHOD(loop_schedule_at), METH_VARARGS,
     "An unreferenced Timeout for callback(argument) at a time.monotonic() value."},
    {"_start_task", PNL_METHOD(loop_start_task), METH_O,
     "Make a Task and take its first step at once."},
    {"_has_work", PNL_METHOD(loop_has_work), METH_NOARGS, "Whether Node-style work is pending."},
    {"_has_rejections", PNL_METHOD(loop_has_rejections), METH_NOARGS,
     "Whether an unhandled rejection has yet to be reported."},
    {"_holders", PNL_METHOD(loop_holders), METH_VARARGS,
     "A (kind, origin, referenced) tuple for each handle, timer, immediate and job."},
    {"_queued_callbacks", PNL_METHOD(loop_queued_callbacks), METH_NOARGS,
     "What the pending ticks and microtasks would call."},
    {0},
};

static PyObject *get_fake_time(pnl_loop *loop, void *Py_UNUSED(closure))
{
    return PyLong_FromUnsignedLongLong(loop->fake_time);
}

/* Beyond 63 bits a timer's due time could wrap, and an interval would then be due for ever. */
static int set_fake_time(pnl_loop *loop, PyObject *value, void *Py_UNUSED(closure))
{
    int overflow;
    long long time = PyLong_AsLongLongAndOverflow(value ? value : Py_None, &overflow);
    if (time >= 0)
        loop->fake_time = (uint64_t)time;
    else if (!PyErr_Occurred())
        PyErr_SetString(PyExc_OverflowError, "a fake clock runs for at most 292 years");
    return time >= 0 ? 0 : -1;
}

static PyGetSetDef properties[] = {
    {"_fake_time", (getter)get_fake_time, (setter)set_fake_time, NULL, NULL},
    {0},
};

static PyMemberDef members[] = {
    {"_debug", T_OBJECT_EX, offsetof(pnl_loop, debug), 0, NULL},
    {"_thread_id", T_OBJECT, offsetof(pnl_loop, thread_id), 0, NULL},
    {"_go_ahead", T_OBJECT, offsetof(pnl_loop, go_ahead), 0, NULL},
    {"_stopping", T_BOOL, offsetof(pnl_loop, stopping), 0, NULL},
    {"_stop_when_idle", T_BOOL, offsetof(pnl_loop, stop_when_idle), 0, NULL},
    {"_spawned", T_OBJECT_EX, offsetof(pnl_loop, tasks), READONLY, NULL},
    {"_alive", T_PYSSIZET, offsetof(pnl_loop, alive), READONLY, NULL},
    {"_host", T_OBJECT, offsetof(pnl_loop, guest.host), READONLY, NULL},
    {"_in_turn", T_BOOL, offsetof(pnl_loop, running), READONLY, NULL},
    {"_used", T_BOOL, offsetof(pnl_loop, used), READONLY, NULL},
    {"turns", T_UINT, offsetof(pnl_loop, turn), READONLY, "How many turns the loop has begun."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, loop_new},
    {Py_tp_dealloc, pnl_loop_dealloc},
    {Py_tp_traverse, pnl_loop_traverse},
    {Py_tp_clear, pnl_loop_clear},
    {Py_tp_methods, methods},
    {Py_tp_members, members},
    {Py_tp_getset, properties},
    PNL_HAS_LOCK(pnl_loop, lock),
};

static PyType_Spec spec = {
    .name = "pynodeloop._native.NativeLoop",
    .basicsize = sizeof(pnl_loop),
    .flags = PNL_TYPE_FLAGS | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .slots = slots,
};

int pnl_loop_setup(PyObject *module, pnl_state *state)
{
    return pnl_type_add(module, &spec, NULL, &state->types.Loop);
}
