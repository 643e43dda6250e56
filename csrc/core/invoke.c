#include "core/invoke.h"

#include "base/arguments.h"
#include "core/callback.h"
#include "core/promise.h"

/* As the `first` of a closed loop's queue, which takes no more: nothing would release it. */
#define DISCARDED SIZE_MAX

static bool is_empty(PyObject *context)
{
    return context == NULL || PyContext_Type.tp_as_mapping->mp_length(context) == 0;
}

int pnl_context_capture(PyObject **context)
{
    *context = PNL_TRACING ? pnl_trace_capture() : NULL;
    if (*context != NULL || is_empty(pnl_context_current()))
        return 0;
    *context = PyContext_CopyCurrent();
    return *context ? 0 : -1;
}

void pnl_halt(pnl_loop *loop)
{
    if (loop->halt == NULL && loop->open)
        loop->halt = PyErr_GetRaisedException();
    else
        PyErr_WriteUnraisable((PyObject *)loop);
}

void pnl_report(pnl_loop *loop)
{
    if (pnl_is_exit(PyErr_Occurred())) {
        pnl_halt(loop);
        return;
    }
    PyObject *error = PyErr_GetRaisedException();
    PyObject *result = PyObject_CallOneArg(loop->state->hooks.on_uncaught, error);
    if (result == NULL)
        pnl_halt(loop);
    Py_XDECREF(result);
    Py_DECREF(error);
}

/* Returns a new reference to the context that it entered. */
static PyObject *enter_context(pnl_loop *loop, PyObject *context)
{
    if (context != NULL) {
        Py_INCREF(context);
    } else if (loop->spare_context != NULL) {
        context = loop->spare_context;
        loop->spare_context = NULL;
    } else {
        context = PyContext_New();
    }
    if (context != NULL && PyContext_Enter(context) < 0)
        Py_CLEAR(context);
    return context;
}

static void leave_context(pnl_loop *loop, PyObject *context)
{
    if (PyContext_Exit(context) < 0)
        pnl_halt(loop);
    else if (loop->spare_context == NULL && pnl_is_unique(context) && is_empty(context))
        loop->spare_context = Py_NewRef(context);
    Py_DECREF(context);
}

void pnl_invoke_only(pnl_loop *loop, PyObject *context, pnl_action action, PyObject *target,
                     PyObject *argument)
{
    if (!loop->open)
        return;
    if (PNL_TRACING)
        pnl_trace_invoke(loop, context);
    context = enter_context(loop, context);
    if (context == NULL) {
        pnl_report(loop);
        return;
    }
    PyObject *outer = loop->entered_context;
    loop->entered_context = context;
    if (action(loop, target, argument) < 0)
        pnl_report(loop);
    loop->entered_context = outer;
    leave_context(loop, context);
    /* A child that returns from the callback that forked it must not repeat its parent's work. */
    if (pnl_loop_inherited(loop) && loop->halt == NULL) {
        pnl_loop_refuse(loop);
        pnl_halt(loop);
    }
}

void pnl_invoke_in_copy(pnl_loop *loop, PyObject *context, pnl_action action, PyObject *target,
                        PyObject *argument)
{
    PyObject *copy = context ? PyContext_Copy(context) : NULL;
    if (copy == NULL && context != NULL)
        pnl_report(loop);
    else
        pnl_invoke(loop, copy, action, target, argument);
    Py_XDECREF(copy);
}

int pnl_enqueue(pnl_ring *queue, PyObject *context, pnl_action action, PyObject *target,
                PyObject *argument)
{
    if (queue->first == DISCARDED)
        return 0;
    pnl_call *call = pnl_ring_push(queue, sizeof(*call));
    if (call == NULL)
        return -1;
    *call = (pnl_call){action, Py_NewRef(target), Py_XNewRef(argument), Py_XNewRef(context)};
    return 0;
}

int pnl_enqueue_here(pnl_ring *queue, pnl_action action, PyObject *target, PyObject *argument)
{
    PyObject *context;
    if (pnl_context_capture(&context) < 0)
        return -1;
    int status = pnl_enqueue(queue, context, action, target, argument);
    Py_XDECREF(context);
    return status;
}

int pnl_tick(pnl_loop *loop, pnl_action action, void *target, PyObject *argument)
{
    if (!loop->open)
        return 0;
    PyObject *context = pnl_context_current();
    if (context != loop->entered_context)
        return pnl_enqueue_here(&loop->ticks, action, target, argument);
    return pnl_enqueue(&loop->ticks, is_empty(context) ? NULL : context, action, target, argument);
}

static void release_call(pnl_call *call)
{
    Py_DECREF(call->target);
    Py_XDECREF(call->argument);
    Py_XDECREF(call->context);
}

bool pnl_run_next(pnl_loop *loop, pnl_ring *queue)
{
    pnl_call call;
    if (loop->halt != NULL || !pnl_ring_shift(queue, &call, sizeof(call)))
        return false;
    if (PNL_TRACING)
        pnl_trace_source(queue == &loop->ticks ? "tick" : "microtask", true);
    pnl_invoke_only(loop, call.context, call.action, call.target, call.argument);
    release_call(&call);
    return true;
}

void pnl_discard_calls(pnl_ring *queue)
{
    pnl_call call;
    while (pnl_ring_shift(queue, &call, sizeof(call)))
        release_call(&call);
    pnl_ring_free(queue);
    queue->first = DISCARDED;
}

void pnl_checkpoint(pnl_loop *loop)
{
    do {
        while (pnl_run_next(loop, &loop->ticks)) {
        }
        while (pnl_run_next(loop, &loop->microtasks)) {
        }
    } while (loop->halt == NULL && (loop->ticks.count > 0 || pnl_rejections_report(loop)));
}

static PyObject *schedule(PyObject *module, PyObject *const *args, Py_ssize_t count, bool is_tick)
{
    PyObject *arguments, *context;
    if (pnl_callback_split(args, count, 1, &arguments) < 0)
        return NULL;
    pnl_loop *loop =
        pnl_context_capture(&context) == 0 ? pnl_loop_current(pnl_state_of(module)) : NULL;
    int status = loop ? pnl_enqueue(is_tick ? &loop->ticks : &loop->microtasks, context,
                                    pnl_callback_action, args[0], arguments)
                      : -1;
    Py_XDECREF(context);
    Py_XDECREF(arguments);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *next_tick(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    return schedule(module, args, count, true);
}

static PyObject *queue_microtask(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    return schedule(module, args, count, false);
}

static PyMethodDef functions[] = {
    {"next_tick", PNL_METHOD(next_tick), METH_FASTCALL,
     "next_tick(callback, /, *args)\n--\n\n"
     "Call callback(*args) once the current callback returns, before any microtask."},
    {"queue_microtask", PNL_METHOD(queue_microtask), METH_FASTCALL,
     "queue_microtask(callback, /, *args)\n--\n\n"
     "Call callback(*args) after the pending ticks, in order with promise reactions."},
    {0},
};

int pnl_invoke_setup(PyObject *module, pnl_state *Py_UNUSED(state))
{
    return PyModule_AddFunctions(module, functions);
}
