#include "core/guest.h"

#include "base/alarm.h"
#include "core/handle.h"
#include "core/immediate.h"
#include "core/job.h"
#include "core/timeout.h"
#include "core/trace.h"

#include <unistd.h>

/* Further turns within a visit spare a trip through the host, which is kept waiting no longer. */
#define VISIT_LENGTH (PNL_MILLISECOND / 10)

static int join(pnl_loop *loop, PyObject *host)
{
    pnl_guest *guest = &loop->guest;
    if (!guest->has_alarm) {
        if ((guest->alarm = pnl_alarm_open()) < 0)
            return pnl_raise_errno(errno, "timerfd_create");
        guest->has_alarm = true;
    }
    loop->used = true;
    Py_XSETREF(guest->host, Py_NewRef(host));
    if (pnl_discard(PyObject_CallFunction(loop->state->hooks.join_host, "OO(ii)", loop, host,
                                          uv_backend_fd(&loop->uv), guest->alarm)) == 0)
        return pnl_loop_check(loop);
    Py_CLEAR(guest->host);
    return -1;
}

int pnl_guest_find_host(pnl_loop *loop)
{
    PyObject *host = PyObject_CallNoArgs(loop->state->hooks.running_loop);
    if (host == NULL)
        return -1;
    int status = 0;
    if (host == Py_None || PyObject_TypeCheck(host, loop->state->types.Loop))
        Py_CLEAR(loop->guest.host);
    else if (host != loop->guest.host)
        status = join(loop, host);
    Py_DECREF(host);
    return status;
}

void pnl_guest_close(pnl_loop *loop)
{
    pnl_guest *guest = &loop->guest;
    if (guest->has_alarm)
        close(guest->alarm);
    guest->has_alarm = guest->parked = false;
    pnl_discard_calls(&guest->woken);
    Py_CLEAR(guest->host);
}

static int set_in_turn(pnl_loop *loop, bool in_turn)
{
    if (pnl_thread_set_running(loop->state, in_turn ? loop : NULL) < 0)
        return -1;
    loop->running = in_turn;
    loop->stopping = in_turn; /* so that the poll phase does not wait */
    return 0;
}

static void end_turn_early(pnl_loop *loop)
{
    PyObject *error = PyErr_GetRaisedException();
    if (loop->halt == NULL)
        loop->halt = Py_NewRef(error);
    Py_DECREF(error);
}

void pnl_guest_resume_woken(pnl_loop *loop)
{
    /* An exception cut short the visit that woke these, and the loop now runs by itself. */
    while (loop->guest.host == NULL && pnl_run_next(loop, &loop->guest.woken)) {
    }
    while (loop->halt == NULL && loop->guest.woken.count > 0) {
        if (set_in_turn(loop, false) == 0) {
            loop->turning = false;
            pnl_trace_phase(loop, PNL_PHASE_OUTSIDE); /* a cell's own code is no stall */
            pnl_run_next(loop, &loop->guest.woken);
            loop->turning = true;
        }
        if (PyErr_Occurred() || pnl_loop_check(loop) < 0 || pnl_guest_find_host(loop) < 0 ||
            set_in_turn(loop, true) < 0) {
            end_turn_early(loop);
        } else {
            pnl_trace_phase(loop, PNL_PHASE_POLL);
            pnl_checkpoint(loop);
        }
    }
}

static void set_running_loop(pnl_loop *loop, PyObject *running)
{
    if (pnl_discard(PyObject_CallOneArg(loop->state->hooks.set_running_loop, running)) < 0)
        pnl_halt(loop);
}

void pnl_guest_without_host(pnl_loop *loop, void (*phase)(pnl_loop *))
{
    PyObject *host = loop->guest.host;
    loop->guest.host = NULL;
    set_running_loop(loop, (PyObject *)loop);
    phase(loop);
    set_running_loop(loop, host);
    Py_XSETREF(loop->guest.host, host);
}

static bool can_go_on(pnl_loop *loop)
{
    /* libuv's timeout is 0 while it has descriptors to register, which only a poll does. */
    uv_timer_stop(&loop->alarm);
    return pnl_loop_has_queued_work(loop) || loop->referenced_immediates > 0 ||
           loop->ready.count > 0 || uv_backend_timeout(&loop->uv) == 0;
}

/* The host's own timers round up to milliseconds, or in uvloop come early. */
static int set_alarm(pnl_loop *loop)
{
    pnl_timer *timer = pnl_timer_first(&loop->timers);
    uint64_t due = timer ? timer->due : 0, now = pnl_loop_now(loop);
    if (due == loop->guest.alarm_due && (due == 0 || due > now))
        return 0;
    uint64_t wait = due > now ? due - now : due != 0;
    loop->guest.alarm_due = due;
    return pnl_alarm_set(loop->guest.alarm, wait) < 0 ? pnl_raise_errno(errno, "timerfd_settime")
                                                      : 0;
}

static int take_turns(pnl_loop *loop)
{
    uint64_t end = pnl_now() + VISIT_LENGTH;
    /* A rejection's turns of grace are for the host's Tasks, so those must be the host's turns. */
    do {
        if (pnl_loop_turn(loop) < 0)
            return -1;
    } while (loop->rejections.count == 0 && can_go_on(loop) && pnl_now() < end);
    return 0;
}

static int park(pnl_loop *loop)
{
    loop->guest.parked = true;
    if (can_go_on(loop))
        pnl_loop_rouse(loop);
    return set_alarm(loop);
}

static pnl_loop *loop_at_rest(PyObject *module, PyObject *object)
{
    pnl_loop *loop = (pnl_loop *)object;
    if (PyObject_TypeCheck(object, pnl_state_of(module)->types.Loop) && !loop->running &&
        !loop->turning && loop->guest.has_alarm)
        return loop;
    PyErr_SetString(PyExc_RuntimeError, "the loop is not a guest between two of its turns");
    return NULL;
}

static PyObject *visit(PyObject *module, PyObject *object)
{
    pnl_loop *loop = loop_at_rest(module, object);
    if (loop == NULL)
        return NULL;
    if (pthread_equal(loop->owner, pthread_self()))
        loop->guest.parked = false;
    if (pnl_loop_check(loop) < 0 || pnl_guest_find_host(loop) < 0 || set_in_turn(loop, true) < 0)
        return NULL;
    PyObject *error = take_turns(loop) < 0 ? PyErr_GetRaisedException() : NULL;
    pnl_trace_phase(loop, PNL_PHASE_OUTSIDE);
    if (!loop->running) { /* a Task of the host's has closed the loop, or given it away */
        Py_XDECREF(error);
        Py_RETURN_NONE;
    }
    int status = set_in_turn(loop, false);
    if (status == 0 && !pnl_loop_inherited(loop))
        status = park(loop);
    if (error != NULL)
        PyErr_SetRaisedException(error);
    return status < 0 || error != NULL ? NULL : Py_NewRef(Py_None);
}

long pnl_cell_of(pnl_loop *loop, PyObject *context)
{
    PyObject *variable = loop->state->cell;
    if (context == NULL || PySequence_Contains(context, variable) != 1)
        return 0;
    PyObject *number = PyObject_GetItem(context, variable);
    int overflow;
    long cell = number && PyLong_Check(number) ? PyLong_AsLongAndOverflow(number, &overflow) : 0;
    Py_XDECREF(number);
    return cell;
}

static bool has_work_of(pnl_loop *loop, long cell)
{
    PNL_LIST_EACH (link, &loop->jobs) {
        if (pnl_cell_of(loop, PNL_CONTAINER(link, pnl_job, in_loop)->completion.context) == cell)
            return true;
    }
    return pnl_handles_serve(loop, cell) || pnl_immediates_serve(loop, cell) ||
           pnl_timeouts_serve(loop, cell);
}

static PyObject *pending_work(PyObject *module, PyObject *args)
{
    PyObject *object;
    long cell;
    pnl_loop *loop =
        PyArg_ParseTuple(args, "Ol", &object, &cell) ? loop_at_rest(module, object) : NULL;
    if (loop == NULL)
        return NULL;
    /* Not pnl_loop_check, as this must leave the loop parked. */
    if (!pthread_equal(loop->owner, pthread_self())) {
        pnl_loop_refuse(loop);
        return NULL;
    }
    bool held = cell == 0 ? pnl_loop_has_work(loop) : has_work_of(loop, cell);
    return Py_BuildValue("NN", PyBool_FromLong(held), PyBool_FromLong(can_go_on(loop)));
}

/* A context can be entered only once at a time, and the host's callbacks may share the caller's. */
static PyObject *call_outside_contexts(PyObject *module, PyObject *function)
{
    PyObject *context = Py_XNewRef(pnl_context_current()), *result;
    if (context == NULL || PyContext_Exit(context) < 0) { /* the thread's own was never entered */
        PyErr_Clear();
        result = PyObject_CallNoArgs(function);
    } else {
        result = call_outside_contexts(module, function);
        if (PyContext_Enter(context) < 0)
            Py_CLEAR(result);
    }
    Py_XDECREF(context);
    return result;
}

static PyMethodDef functions[] = {
    {"visit", visit, METH_O, "visit(loop, /)\n--\n\nDo what a guest has to do now."},
    {"pending_work", pending_work, METH_VARARGS,
     "pending_work(loop, cell, /)\n--\n\n"
     "Whether work of that cell (0 for any) is pending, and whether anything is ready to run."},
    {"call_outside_contexts", call_outside_contexts, METH_O,
     "call_outside_contexts(function, /)\n--\n\nLeave the entered contexts for the call."},
    {0},
};

int pnl_guest_setup(PyObject *module, pnl_state *state)
{
    if ((state->cell = PyContextVar_New("pynodeloop.cell", NULL)) == NULL ||
        PyModule_AddObjectRef(module, "cell", state->cell) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
