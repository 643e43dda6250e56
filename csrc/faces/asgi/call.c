/* The coroutines of an exchange. Most end at their first step, without a frame or a Future. */
#include "faces/asgi/asgi.h"

#include "base/errors.h"
#include "core/task.h"

typedef pnl_asgi_call call;

static pnl_state *state_of(const call *self)
{
    return pnl_asgi_loop(self->exchange->service)->state;
}

PyObject *pnl_asgi_call_new(pnl_asgi_exchange *exchange, pnl_asgi_step step, PyObject *message)
{
    PyTypeObject *type = pnl_asgi_loop(exchange->service)->state->types.AsgiCall;
    call *self = PyObject_GC_New(call, type);
    if (self == NULL)
        return NULL;
    self->step = step;
    self->exchange = (pnl_asgi_exchange *)Py_NewRef(exchange);
    self->message = Py_XNewRef(message);
    self->future = self->awaited = NULL;
    self->running = false;
    PyObject_GC_Track(self);
    return (PyObject *)self;
}

PySendResult pnl_asgi_wait(call *self, PyObject **waiters, PyObject **result)
{
    *result = PyObject_CallNoArgs(self->exchange->service->held.new_future);
    if (*result != NULL && (*waiters != NULL || (*waiters = PyList_New(0)) != NULL) &&
        PyList_Append(*waiters, *result) == 0) {
        Py_XSETREF(self->future, Py_NewRef(*result));
        return PYGEN_NEXT;
    }
    Py_CLEAR(*result);
    return PYGEN_ERROR;
}

/* An app may poll by giving up its wait, again and again, so a waiter takes itself off. */
static int leave_waiters(call *self)
{
    if (self->future == NULL)
        return 0;
    PyObject *waiters = self->message ? self->exchange->writers : self->exchange->readers;
    Py_ssize_t i = waiters ? PyList_GET_SIZE(waiters) : 0;
    while (i > 0 && PyList_GET_ITEM(waiters, i - 1) != self->future)
        i--;
    int status = i > 0 ? PyList_SetSlice(waiters, i - 1, i, NULL) : 0;
    Py_CLEAR(self->future);
    return status;
}

int pnl_asgi_end_wait(call *self)
{
    return leave_waiters(self) < 0 || PyErr_Occurred() ? -1 : 0;
}

int pnl_asgi_wake(pnl_asgi_exchange *exchange, PyObject **waiters)
{
    PyObject *futures = *waiters;
    if (futures == NULL)
        return 0;
    *waiters = NULL;
    pnl_state *state = pnl_asgi_loop(exchange->service)->state;
    int status = 0;
    for (Py_ssize_t i = 0; status == 0 && i < PyList_GET_SIZE(futures); i++) {
        PyObject *future = PyList_GET_ITEM(futures, i);
        PyObject *done = PyObject_CallMethodNoArgs(future, state->names.done);
        if (done == Py_False)
            status =
                pnl_discard(PyObject_CallMethodOneArg(future, state->names.set_result, Py_None));
        status |= pnl_discard(done);
    }
    Py_DECREF(futures);
    return status;
}

/* Takes the reference. */
static PyObject *iterator_of(PyObject *awaitable)
{
    if (PyCoro_CheckExact(awaitable) || PyGen_CheckExact(awaitable))
        return awaitable;
    PyObject *iterator = NULL;
    if (pnl_is_awaitable(awaitable))
        iterator = Py_TYPE(awaitable)->tp_as_async->am_await(awaitable);
    else
        pnl_raise_type("what an ASGI app returns", "awaitable", awaitable);
    Py_DECREF(awaitable);
    return iterator;
}

/* `status` and `*result` are what the awaited object last gave. */
static PySendResult proceed(call *self, PySendResult status, PyObject **result)
{
    while (status != PYGEN_NEXT) {
        Py_CLEAR(self->awaited);
        Py_CLEAR(*result);
        status = self->step(self, result);
        if (status != PYGEN_NEXT) {
            self->step = NULL;
            break;
        }
        self->awaited = iterator_of(*result);
        *result = NULL;
        status = self->awaited ? PyIter_Send(self->awaited, Py_None, result) : PYGEN_ERROR;
    }
    self->running = false;
    return status;
}

static int enter(call *self)
{
    if (self->step == NULL || self->running) {
        PyErr_SetString(PyExc_RuntimeError, self->running
                                                ? "coroutine already executing"
                                                : "cannot reuse already awaited coroutine");
        return -1;
    }
    if (pnl_loop_check(pnl_asgi_loop(self->exchange->service)) < 0)
        return -1;
    self->running = true;
    return 0;
}

static PySendResult call_resume(call *self, PyObject *value, PyObject **result)
{
    *result = NULL;
    if (enter(self) < 0)
        return PYGEN_ERROR;
    PySendResult status = self->awaited ? PyIter_Send(self->awaited, value, result) : PYGEN_RETURN;
    return proceed(self, status, result);
}

static PyObject *call_send(call *self, PyObject *value)
{
    PyObject *result;
    PySendResult status = call_resume(self, value, &result);
    return pnl_yield_or_stop(status, result);
}

static PyObject *call_next(call *self)
{
    PyObject *result;
    PySendResult status = call_resume(self, Py_None, &result);
    return pnl_next_outcome(status, result);
}

static PyObject *call_throw(call *self, PyObject *args)
{
    PyObject *error, *value = NULL, *traceback = NULL, *result = NULL;
    if (!PyArg_UnpackTuple(args, "throw", 1, 3, &error, &value, &traceback))
        return NULL;
    if (!PyExceptionInstance_Check(error) && !PyExceptionClass_Check(error)) {
        pnl_raise_type("error", "an exception", error);
        return NULL;
    }
    if (enter(self) < 0)
        return NULL;
    PySendResult status = PYGEN_ERROR;
    if (self->awaited != NULL) {
        result = PyObject_CallMethodOneArg(self->awaited, state_of(self)->names.throw,
                                           pnl_given(value) ? value : error);
        if (result != NULL) {
            status = PYGEN_NEXT;
        } else if (PyErr_ExceptionMatches(PyExc_StopIteration)) {
            PyErr_Clear();
            status = PYGEN_RETURN;
        }
    } else if (PyExceptionInstance_Check(error)) {
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    } else {
        PyErr_SetObject(error, value);
    }
    status = proceed(self, status, &result);
    return pnl_yield_or_stop(status, result);
}

/* Dropping what it awaits closes that too. */
static PyObject *call_close(call *self, PyObject *Py_UNUSED(ignored))
{
    if (self->running && enter(self) < 0)
        return NULL;
    self->step = NULL;
    Py_CLEAR(self->awaited);
    return leave_waiters(self) < 0 ? NULL : Py_NewRef(Py_None);
}

/* Debuggers, and anyio, look at the coroutine of a Task: they are shown the one that it awaits. */
static PyObject *get_of_awaited(call *self, void *name)
{
    if (self->awaited != NULL && PyCoro_CheckExact(self->awaited))
        return PyObject_GetAttrString(self->awaited, name);
    if (strcmp(name, "cr_suspended") == 0)
        return PyBool_FromLong(self->awaited != NULL);
    if (strcmp(name, "__name__") == 0)
        return PyUnicode_FromString("asgi");
    Py_RETURN_NONE;
}

static int call_traverse(call *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->exchange);
    Py_VISIT(self->message);
    Py_VISIT(self->future);
    Py_VISIT(self->awaited);
    return 0;
}

static int call_clear(call *self)
{
    self->step = NULL;
    Py_CLEAR(self->awaited);
    Py_CLEAR(self->message);
    Py_CLEAR(self->future);
    Py_CLEAR(self->exchange);
    return 0;
}

static void call_dealloc(call *self)
{
    PyObject_GC_UnTrack(self);
    call_clear(self);
    pnl_object_free(self);
}

static PyMethodDef methods[] = {
    {"send", PNL_METHOD(call_send), METH_O, NULL},
    {"throw", PNL_METHOD(call_throw), METH_VARARGS, NULL},
    {"close", PNL_METHOD(call_close), METH_NOARGS, NULL},
    {0},
};

#define OF_AWAITED(name) {name, (getter)get_of_awaited, NULL, NULL, name}

static PyGetSetDef properties[] = {
    OF_AWAITED("cr_await"),
    OF_AWAITED("cr_code"),
    OF_AWAITED("cr_frame"),
    OF_AWAITED("cr_running"),
    OF_AWAITED("cr_suspended"),
    OF_AWAITED("__name__"),
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_dealloc, call_dealloc}, {Py_tp_traverse, call_traverse},
    {Py_tp_clear, call_clear},     {Py_tp_methods, methods},
    {Py_tp_getset, properties},    {Py_am_await, PyObject_SelfIter},
    {Py_am_send, call_resume},     {Py_tp_iter, PyObject_SelfIter},
    {Py_tp_iternext, call_next},   PNL_COVERED_BY(call, exchange),
};

static PyType_Spec spec = {
    .name = "pynodeloop._native.AsgiCall",
    .basicsize = sizeof(call),
    .flags = PNL_INTERNAL_TYPE_FLAGS | Py_TPFLAGS_HAVE_GC,
    .slots = slots,
};

int pnl_asgi_call_setup(PyObject *module, pnl_state *state)
{
    return pnl_type_add(module, &spec, NULL, &state->types.AsgiCall);
}
