/* One `await` of a promise.

   The waiter is both the iterator that the await runs and the future that its Task waits for, by
   asyncio's protocol for future-like objects. As an ordinary reaction it wakes the Task inside a
   microtask, as JavaScript would, and cancelling it leaves the promise's other waiters alone. */
#include "base/arguments.h"
#include "base/errors.h"
#include "core/callback.h"
#include "core/guest.h"
#include "core/promise.h"

typedef struct {
    pnl_reaction reaction;
    pnl_promise *promise;
    PyObject *task_loop; /* the promise's loop, or its host */
    PyObject *wakeup, *context;
    PyObject *cancel_message; /* set once it is cancelled */
    char blocking;
    bool yielded, subscribed, woken;
} waiter;

PyObject *pnl_promise_await(pnl_promise *promise)
{
    pnl_loop *loop = promise->loop;
    int served = pnl_loop_check(loop) < 0 ? -1 : pnl_loop_is_served(loop);
    if (served < 0)
        return NULL;
    if (!served) {
        PyErr_SetString(PyExc_RuntimeError, "this promise's loop is not running: await it inside "
                                            "pynodeloop.run() or pynodeloop.spawn()");
        return NULL;
    }
    waiter *self = (waiter *)PyType_GenericAlloc(loop->state->types.Waiter, 0);
    if (self != NULL) {
        self->promise = (pnl_promise *)Py_NewRef(promise);
        self->task_loop = Py_NewRef(pnl_task_loop(loop));
    }
    return (PyObject *)self;
}

/* Left alone, the traceback of a promise's reason would grow with every await. */
static void raise_rejection(pnl_promise *promise)
{
    PyObject *traceback = promise->traceback ? promise->traceback : Py_None;
    if (!PyExceptionInstance_Check(promise->value) ||
        PyException_SetTraceback(promise->value, traceback) == 0)
        pnl_raise_reason(promise->loop->state, promise->value);
}

static PyObject *must_cancel(pnl_loop *loop, PyObject *task)
{
    PNL_LOCK_OBJECT(task); /* its step holds this already, for which the getter would spin */
    return PyObject_GetAttr(task, loop->state->names._must_cancel);
}

/* Whether the Task would be resumed as soon as it had stopped, with nothing run in between. */
static int would_resume_next(pnl_promise *promise)
{
    pnl_loop *loop = promise->loop;
    if (promise->outcome != PNL_FULFILLED || loop->resumed_task == NULL ||
        loop->microtasks.count > 0 || loop->halt != NULL || PNL_TRACING ||
        !pthread_equal(loop->owner, pthread_self()))
        return 0;
    /* It may be a Task that the resumed one has started eagerly, or one that cancelled itself. */
    PyObject *task = PyObject_CallOneArg(loop->state->hooks.current_task, pnl_task_loop(loop));
    if (task == NULL)
        return -1;
    PyObject *held_up = task == loop->resumed_task ? must_cancel(loop, task) : Py_NewRef(Py_True);
    bool is_next = held_up == Py_False;
    Py_DECREF(task);
    return pnl_discard(held_up) < 0 ? -1 : is_next;
}

static PySendResult waiter_send(waiter *self, PyObject *Py_UNUSED(value), PyObject **result)
{
    pnl_promise *promise = self->promise;
    *result = NULL;
    /* anext() with a default starts a new await at every step, and so would never get further. */
    if (!self->yielded && !promise->owed) {
        self->yielded = true;
        int goes_on = would_resume_next(promise);
        if (goes_on < 0)
            return PYGEN_ERROR;
        if (!goes_on) {
            self->blocking = true;
            *result = Py_NewRef(self);
            return PYGEN_NEXT;
        }
    }
    promise->owed = false;
    if (promise->outcome == PNL_FULFILLED) {
        *result = Py_NewRef(promise->value);
        return PYGEN_RETURN;
    }
    if (promise->outcome == PNL_REJECTED)
        raise_rejection(promise);
    else
        PyErr_SetString(PyExc_RuntimeError, "a promise can only be awaited in an asyncio Task");
    return PYGEN_ERROR;
}

static PyObject *waiter_next(waiter *self)
{
    PyObject *result;
    PySendResult status = waiter_send(self, Py_None, &result);
    return pnl_next_outcome(status, result);
}

static PyObject *waiter_resume(waiter *self, PyObject *value)
{
    PyObject *result;
    PySendResult status = waiter_send(self, value, &result);
    return pnl_yield_or_stop(status, result);
}

static PyObject *waiter_throw(waiter *self, PyObject *args)
{
    self->promise->owed = false;
    return pnl_throw((PyObject *)self, args);
}

static PyObject *waiter_close(waiter *Py_UNUSED(self), PyObject *Py_UNUSED(ignored))
{
    Py_RETURN_NONE;
}

static int resume_now(pnl_loop *loop, waiter *self)
{
    PyObject *wakeup = self->wakeup;
    self->wakeup = NULL;
    PyObject *future = Py_NewRef(loop->go_ahead ? loop->go_ahead : (PyObject *)self);
    pnl_span span;
    pnl_span_begin(&span, wakeup);
    int status = pnl_discard(PyObject_CallOneArg(wakeup, future));
    pnl_span_end(&span);
    Py_DECREF(future);
    Py_DECREF(wakeup);
    return status;
}

/* A host that has been closed takes its Tasks with it. */
static int resume_soon(waiter *self)
{
    pnl_state *state = self->promise->loop->state;
    PyObject *closed = PyObject_CallMethodNoArgs(self->task_loop, state->names.is_closed);
    bool is_closed = closed == Py_True;
    if (pnl_discard(closed) < 0)
        return -1;
    PyObject *call[] = {self->task_loop, self->wakeup, (PyObject *)self, self->context};
    return is_closed ? 0
                     : pnl_discard(PyObject_VectorcallMethod(state->names.call_soon, call, 3,
                                                             state->context_keyword));
}

/* Borrowed, or NULL where it is no ordinary Task that waits. */
static PyObject *task_of(pnl_loop *loop, PyObject *wakeup)
{
    PyObject *task = PyCFunction_Check(wakeup) ? PyCFunction_GET_SELF(wakeup) : NULL;
    return task && Py_IS_TYPE(task, (PyTypeObject *)loop->state->hooks.Task) ? task : NULL;
}

static int resume(pnl_loop *loop, PyObject *target, PyObject *Py_UNUSED(argument))
{
    waiter *self = (waiter *)target;
    self->woken = self->promise->owed = true;
    return self->task_loop == pnl_task_loop(loop) ? resume_now(loop, self) : resume_soon(self);
}

static int wake(pnl_loop *loop, PyObject *target, PyObject *Py_UNUSED(argument))
{
    waiter *self = (waiter *)target;
    PyObject *task = task_of(loop, self->wakeup);
    if (self->task_loop == loop->guest.host && (!task || PySet_Contains(loop->tasks, task) != 1))
        return pnl_enqueue(&loop->guest.woken, self->context == Py_None ? NULL : self->context,
                           resume, target, NULL);
    loop->resumed_task = task;
    int status = resume(loop, target, NULL);
    loop->resumed_task = NULL;
    return status;
}

static PyObject *waiter_add_done_callback(waiter *self, PNL_ARGUMENTS)
{
    static const pnl_signature signature = {"add_done_callback", 1, {"callback", "context"}};
    PyObject *values[2] = {0};
    if (count == 1 && pnl_only_context_named(keywords)) {
        count = 2;
        keywords = NULL;
    }
    if (pnl_arguments_parse(&signature, args, count, keywords, values) < 0 ||
        pnl_loop_check(self->promise->loop) < 0)
        return NULL;
    if (self->subscribed || self->cancel_message != NULL) {
        PyErr_SetString(PyExc_RuntimeError, "only the awaiting Task can wait for an await");
        return NULL;
    }
    self->subscribed = true;
    self->wakeup = Py_NewRef(values[0]);
    self->context = Py_NewRef(pnl_given(values[1]) ? values[1] : Py_None);
    self->reaction.action = wake;
    self->reaction.context = pnl_given(values[1]) ? Py_NewRef(values[1]) : NULL;
    return pnl_promise_subscribe(self->promise, &self->reaction) < 0 ? NULL : Py_NewRef(Py_None);
}

/* False once the promise has settled: the Task then cancels itself when it wakes. */
static PyObject *waiter_cancel(waiter *self, PNL_ARGUMENTS)
{
    static const pnl_signature signature = {"cancel", 0, {"msg"}};
    PyObject *message = Py_None;
    pnl_loop *loop = self->promise->loop;
    if (pnl_arguments_parse(&signature, args, count, keywords, &message) < 0)
        return NULL;
    if (!pnl_link_listed(&self->reaction.link))
        Py_RETURN_FALSE;
    /* Through asyncio's queue, so that a cancellation comes in the order that asyncio gives it. */
    if ((loop->open && pnl_loop_adopt(loop) < 0) || resume_soon(self) < 0)
        return NULL;
    Py_XSETREF(self->cancel_message, Py_NewRef(message));
    if (pnl_link_listed(&self->reaction.link)) {
        pnl_link_remove(&self->reaction.link);
        Py_DECREF(self);
    }
    return loop->open && pnl_promise_lose_waiter(self->promise) < 0 ? NULL : Py_NewRef(Py_True);
}

/* The Task asks only whether to throw into its coroutine; the outcome comes from the iterator. */
static PyObject *waiter_result(waiter *self, PyObject *Py_UNUSED(ignored))
{
    PyObject *cancelled = self->promise->loop->state->hooks.CancelledError;
    if (self->cancel_message == NULL)
        Py_RETURN_NONE;
    pnl_raise(self->cancel_message == Py_None
                  ? PyObject_CallNoArgs(cancelled)
                  : PyObject_CallOneArg(cancelled, self->cancel_message));
    return NULL;
}

static PyObject *waiter_get_loop(waiter *self, void *Py_UNUSED(closure))
{
    return Py_NewRef(self->task_loop);
}

static PyObject *waiter_done(waiter *self, PyObject *Py_UNUSED(ignored))
{
    return PyBool_FromLong(self->woken || self->cancel_message != NULL);
}

static PyObject *waiter_cancelled(waiter *self, PyObject *Py_UNUSED(ignored))
{
    return PyBool_FromLong(self->cancel_message != NULL);
}

static int waiter_traverse(waiter *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->reaction.context);
    Py_VISIT(self->promise);
    Py_VISIT(self->task_loop);
    Py_VISIT(self->wakeup);
    Py_VISIT(self->context);
    Py_VISIT(self->cancel_message);
    return 0;
}

static int waiter_clear(waiter *self)
{
    Py_CLEAR(self->reaction.context);
    Py_CLEAR(self->promise);
    Py_CLEAR(self->task_loop);
    Py_CLEAR(self->wakeup);
    Py_CLEAR(self->context);
    Py_CLEAR(self->cancel_message);
    return 0;
}

static PyMethodDef methods[] = {
    {"send", PNL_METHOD(waiter_resume), METH_O, NULL},
    {"throw", PNL_METHOD(waiter_throw), METH_VARARGS, NULL},
    {"close", PNL_METHOD(waiter_close), METH_NOARGS, NULL},
    {"add_done_callback", PNL_METHOD(waiter_add_done_callback), PNL_FASTCALL, NULL},
    {"cancel", PNL_METHOD(waiter_cancel), PNL_FASTCALL, NULL},
    {"result", PNL_METHOD(waiter_result), METH_NOARGS, NULL},
    {"done", PNL_METHOD(waiter_done), METH_NOARGS, NULL},
    {"cancelled", PNL_METHOD(waiter_cancelled), METH_NOARGS, NULL},
    {0},
};

static PyMemberDef members[] = {
    {"_asyncio_future_blocking", T_BOOL, offsetof(waiter, blocking), 0, NULL},
    {0},
};

/* A Task accepts this in place of get_loop(), which would cost it a bound method and a call. */
static PyGetSetDef properties[] = {
    {"_loop", (getter)waiter_get_loop, NULL, NULL, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_dealloc, pnl_object_dealloc},
    {Py_tp_traverse, waiter_traverse},
    {Py_tp_clear, waiter_clear},
    {Py_tp_iter, PyObject_SelfIter},
    {Py_tp_iternext, waiter_next},
    {Py_am_send, waiter_send},
    {Py_tp_methods, methods},
    {Py_tp_members, members},
    {Py_tp_getset, properties},
    PNL_COVERED_BY(waiter, promise),
};

static PyType_Spec spec = {
    .name = "pynodeloop._native.PromiseWaiter",
    .basicsize = sizeof(waiter),
    .flags = PNL_INTERNAL_TYPE_FLAGS | Py_TPFLAGS_HAVE_GC,
    .slots = slots,
};

int pnl_waiter_setup(PyObject *module, pnl_state *state)
{
    return pnl_type_add(module, &spec, NULL, &state->types.Waiter);
}
