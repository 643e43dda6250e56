/* The resolve and reject functions that an executor or a thenable is handed. */
#include "base/arguments.h"
#include "core/callback.h"
#include "core/promise.h"

typedef struct {
    PyObject_HEAD
    pnl_promise *promise; /* NULL once either function has been called */
} resolvers;

static PyObject *settle_once(resolvers *self, int (*settle)(pnl_promise *, PyObject *),
                             PyObject *const *args, Py_ssize_t count)
{
    PNL_GUARD(self);
    pnl_promise *promise = self->promise;
    if (promise == NULL)
        Py_RETURN_NONE;
    if (pnl_loop_check(promise->loop) < 0)
        return NULL;
    {
        PNL_LOCK_OBJECT(self);
        self->promise = NULL;
    }
    int status = settle(promise, count > 0 ? args[0] : Py_None);
    Py_DECREF(promise);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *resolve(resolvers *self, PyObject *const *args, Py_ssize_t count)
{
    return settle_once(self, pnl_promise_resolve, args, count);
}

static PyObject *reject(resolvers *self, PyObject *const *args, Py_ssize_t count)
{
    return settle_once(self, pnl_promise_reject, args, count);
}

/* Surplus arguments are ignored, so that either can be passed as a listener. */
static PyMethodDef definitions[] = {
    {"resolve", PNL_METHOD(resolve), METH_FASTCALL,
     "resolve($self, value=None, /)\n--\n\nResolve the promise."},
    {"reject", PNL_METHOD(reject), METH_FASTCALL,
     "reject($self, reason=None, /)\n--\n\nReject the promise."},
};

int pnl_promise_resolvers(pnl_promise *promise, PyObject *functions[2])
{
    resolvers *self = (resolvers *)PyType_GenericAlloc(promise->loop->state->types.Resolvers, 0);
    if (self == NULL)
        return -1;
    self->promise = (pnl_promise *)Py_NewRef(promise);
    functions[0] = PyCFunction_New(&definitions[0], (PyObject *)self);
    functions[1] = functions[0] ? PyCFunction_New(&definitions[1], (PyObject *)self) : NULL;
    if (functions[1] == NULL)
        Py_CLEAR(functions[0]);
    Py_DECREF(self);
    return functions[1] ? 0 : -1;
}

int pnl_promise_execute(pnl_promise *promise, PyObject *executor)
{
    PyObject *functions[2];
    if (pnl_promise_resolvers(promise, functions) < 0)
        return -1;
    int status = pnl_callback_run(promise->loop->state, executor, functions, 2);
    if (status < 0 && !pnl_is_exit(PyErr_Occurred())) {
        PyObject *error = PyErr_GetRaisedException();
        status = pnl_discard(PyObject_CallOneArg(functions[1], error));
        Py_DECREF(error);
    }
    Py_DECREF(functions[0]);
    Py_DECREF(functions[1]);
    return status;
}

static int resolvers_traverse(resolvers *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->promise);
    return 0;
}

static int resolvers_clear(resolvers *self)
{
    Py_CLEAR(self->promise);
    return 0;
}

static PyType_Slot slots[] = {
    {Py_tp_dealloc, pnl_object_dealloc},
    {Py_tp_traverse, resolvers_traverse},
    {Py_tp_clear, resolvers_clear},
    PNL_COVERED_FOR_NOW_BY(resolvers, promise),
};

static PyType_Spec spec = {
    .name = "pynodeloop._native.Resolvers",
    .basicsize = sizeof(resolvers),
    .flags = PNL_INTERNAL_TYPE_FLAGS | Py_TPFLAGS_HAVE_GC,
    .slots = slots,
};

int pnl_resolvers_setup(PyObject *module, pnl_state *state)
{
    return pnl_type_add(module, &spec, NULL, &state->types.Resolvers);
}
