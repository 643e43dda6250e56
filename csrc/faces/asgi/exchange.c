/* An exchange: the app's run, and the request's body as receive() gives it. */
#include "faces/asgi/asgi.h"

#include "core/task.h"

/* Reading stops while this much of the body waits for the app. */
#define BODY_LIMIT 65536

typedef pnl_asgi_exchange exchange;

exchange *pnl_asgi_exchange_new(pnl_http_connection *connection, PyObject *scope)
{
    pnl_state *state = connection->service->service.loop->state;
    exchange *self = (exchange *)PyType_GenericAlloc(state->types.AsgiExchange, 0);
    if (self == NULL)
        return NULL;
    self->service = (pnl_asgi_service *)Py_NewRef(connection->service);
    self->connection = (pnl_http_connection *)Py_NewRef(connection);
    self->scope = Py_NewRef(scope);
    self->body_arrived = connection->phase != PNL_AT_BODY;
    self->is_head = connection->is_head;
    return self;
}

int pnl_asgi_keep_body(exchange *self, pnl_http_span data)
{
    Py_ssize_t kept = self->body ? PyBytes_GET_SIZE(self->body) : 0;
    Py_ssize_t size = kept + (Py_ssize_t)data.size;
    if (kept > 0)
        _PyBytes_Resize(&self->body, size);
    else
        Py_XSETREF(self->body, PyBytes_FromStringAndSize(NULL, size));
    if (self->body == NULL)
        return -1;
    memcpy(PyBytes_AS_STRING(self->body) + kept, data.data, data.size);
    if (size >= BODY_LIMIT && self->launched)
        pnl_http_pause_body(self->connection, true);
    return 0;
}

static PyObject *message_new(pnl_asgi_service *service, PyObject *type)
{
    PyObject *message = PyDict_New();
    if (message != NULL && PyDict_SetItem(message, PNL_ASGI_WORD(service, type), type) < 0)
        Py_CLEAR(message);
    return message;
}

static PyObject *take_body(exchange *self)
{
    pnl_asgi_service *service = self->service;
    PyObject *body = self->body ? Py_NewRef(self->body) : PyBytes_FromStringAndSize(NULL, 0);
    PyObject *message = body ? message_new(service, PNL_ASGI_WORD(service, request)) : NULL;
    if (message == NULL || PyDict_SetItem(message, PNL_ASGI_WORD(service, body), body) < 0 ||
        PyDict_SetItem(message, PNL_ASGI_WORD(service, more_body),
                       self->body_arrived ? Py_False : Py_True) < 0) {
        Py_CLEAR(message);
    } else {
        Py_CLEAR(self->body);
        self->body_taken = self->body_arrived;
        if (pnl_asgi_connection(self) != NULL)
            pnl_http_pause_body(self->connection, false);
    }
    Py_XDECREF(body);
    return message;
}

/* A body that arrived whole is the app's even if its client has left. Any other has no end. */
PySendResult pnl_asgi_receive(pnl_asgi_call *call, PyObject **result)
{
    exchange *self = call->exchange;
    if (pnl_asgi_end_wait(call) < 0)
        return PYGEN_ERROR;
    bool has_news = self->body_arrived ? !self->body_taken : self->body != NULL && !self->gone;
    if (has_news && !self->completed) {
        *result = take_body(self);
    } else if (self->completed || self->gone) {
        self->told = pnl_context_current();
        *result = message_new(self->service, PNL_ASGI_WORD(self->service, disconnect));
    } else {
        pnl_http_connection *connection = pnl_asgi_connection(self);
        if (connection != NULL && connection->owes_continue && !connection->head_sent &&
            pnl_http_send_continue(connection) < 0)
            return PYGEN_ERROR;
        return pnl_asgi_wait(call, &self->readers, result);
    }
    return *result ? PYGEN_RETURN : PYGEN_ERROR;
}

static int report_failure(exchange *self, PyObject *error)
{
    bool was_left = self->gone || (!self->completed && pnl_asgi_connection(self) == NULL);
    const char *reached = self->started ? "completing" : "starting";
    if (pnl_asgi_fail(self) < 0)
        return -1;
    PyObject *args =
        Py_BuildValue("OsO", error ? error : Py_None, reached, was_left ? Py_True : Py_False);
    return pnl_discard(pnl_asgi_call_server(self->service, "_app_failed", args));
}

static PySendResult end_run(pnl_asgi_call *call, PyObject **result)
{
    exchange *self = call->exchange;
    PyObject *error = PyErr_GetRaisedException();
    self->returned = true;
    int status = self->task && PySet_Discard(self->service->held.tasks, self->task) < 0 ? -1 : 0;
    Py_CLEAR(self->task);
    if (status == 0 && (error != NULL || !self->completed))
        status = report_failure(self, error);
    Py_XDECREF(error);
    *result = status == 0 ? Py_NewRef(Py_None) : NULL;
    return status == 0 ? PYGEN_RETURN : PYGEN_ERROR;
}

static PySendResult begin_run(pnl_asgi_call *call, PyObject **result)
{
    exchange *self = call->exchange;
    PyObject *args[] = {NULL, self->scope, NULL, NULL};
    if (!PyErr_Occurred() && (args[2] = pnl_asgi_channel_new(self, false)) != NULL &&
        (args[3] = pnl_asgi_channel_new(self, true)) != NULL)
        *result = PyObject_Vectorcall(self->service->held.app, args + 1,
                                      3 | PY_VECTORCALL_ARGUMENTS_OFFSET, NULL);
    Py_XDECREF(args[2]);
    Py_XDECREF(args[3]);
    if (PNL_TRACING && *result != NULL && !PyErr_Occurred())
        pnl_span_rename(*result);
    call->step = end_run;
    return *result ? PYGEN_NEXT : end_run(call, result);
}

int pnl_asgi_launch(pnl_loop *loop, PyObject *target, PyObject *Py_UNUSED(unused))
{
    exchange *self = (exchange *)target;
    self->launched = true;
    PyObject *run = pnl_asgi_call_new(self, begin_run, NULL);
    PyObject *task = run ? pnl_task_start_now(loop, run) : NULL;
    Py_XDECREF(run);
    if (task == NULL) {
        pnl_http_cut(self->connection);
        return -1;
    }
    if (self->returned)
        return pnl_discard(task);
    self->task = task;
    return PySet_Add(self->service->held.tasks, task);
}

static int exchange_traverse(exchange *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->service);
    Py_VISIT(self->connection);
    Py_VISIT(self->scope);
    Py_VISIT(self->task);
    Py_VISIT(self->head_context);
    Py_VISIT(self->readers);
    Py_VISIT(self->writers);
    return 0;
}

/* There is no tp_clear: every cycle also runs through a dict, a list, a Task or a call. */
static void exchange_dealloc(exchange *self)
{
    PyObject_GC_UnTrack(self);
    pnl_http_head_clear(&self->head);
    Py_XDECREF(self->body);
    Py_XDECREF(self->readers);
    Py_XDECREF(self->writers);
    Py_XDECREF(self->task);
    Py_XDECREF(self->head_context);
    Py_DECREF(self->scope);
    Py_DECREF(self->connection);
    Py_DECREF(self->service);
    pnl_object_free(self);
}

static PyType_Spec spec = {
    .name = "pynodeloop._native.AsgiExchange",
    .basicsize = sizeof(exchange),
    .flags = PNL_INTERNAL_TYPE_FLAGS | Py_TPFLAGS_HAVE_GC,
    .slots = (PyType_Slot[]){{Py_tp_dealloc, exchange_dealloc},
                             {Py_tp_traverse, exchange_traverse},
                             PNL_COVERED_BY(exchange, service)},
};

int pnl_asgi_exchange_setup(PyObject *module, pnl_state *state)
{
    return pnl_type_add(module, &spec, NULL, &state->types.AsgiExchange);
}
