/* Turns what an HTTP connection reads into the events of Node's http.Server. */
#include "faces/node/http.h"
#include "faces/node/socket.h"

typedef pnl_http_connection connection;

static pnl_loop *loop_of(const connection *self)
{
    return self->service->service.loop;
}

static PyObject *server_of(const connection *self)
{
    return self->service->service.server;
}

static bool is_heard(const connection *self, PyObject *event)
{
    return pnl_listener_count(server_of(self), event) > 0;
}

static int emit_request(pnl_loop *loop, PyObject *target, PyObject *event)
{
    pnl_response *response = (pnl_response *)target;
    connection *self = response->request->connection;
    if (pnl_discard(PyContextVar_Set(loop->state->error_scope, target)) < 0 ||
        (event == loop->state->names.request && self->owes_continue &&
         pnl_http_send_continue(self) < 0))
        return -1;
    PyObject *args[] = {(PyObject *)response->request, target};
    int heard = pnl_emit(server_of(self), event, args, 2);
    if (heard != 0 || event != loop->state->names.checkExpectation)
        return heard < 0 ? -1 : 0;
    response->status_code = 417;
    return pnl_writable_end(&response->stream, NULL, NULL);
}

static PyObject *choose_event(const connection *self, const pnl_http_request *head)
{
    pnl_state *state = loop_of(self)->state;
    if (head->expect == PNL_HTTP_EXPECT_UNKNOWN)
        return state->names.checkExpectation;
    if (head->expect == PNL_HTTP_EXPECT_CONTINUE && is_heard(self, state->names.checkContinue))
        return state->names.checkContinue;
    return state->names.request;
}

static int emit_upgrade(pnl_loop *loop, PyObject *target, PyObject *rest)
{
    pnl_request *request = (pnl_request *)target;
    connection *self = request->connection;
    pnl_socket *socket = pnl_socket_watching(self->wire);
    if (socket == NULL || pnl_socket_take_over(socket, self->wire) < 0) {
        Py_XDECREF(socket);
        pnl_handle_close(&self->wire->handle);
        return -1;
    }
    socket->stream.allow_half_open = true;
    bool is_connect = request->method_index == PNL_HTTP_CONNECT;
    PyObject *args[] = {target, (PyObject *)socket, rest};
    int heard =
        pnl_emit(server_of(self),
                 is_connect ? loop->state->names.connect : loop->state->names.upgrade, args, 3);
    if (heard < 0)
        pnl_handle_close(&self->wire->handle);
    Py_DECREF(socket);
    return heard < 0 ? -1 : 0;
}

/* All that follows the head, a body included, belongs to the listener. */
static void upgrade(connection *self, const pnl_http_request *head, pnl_http_span rest)
{
    pnl_http_request bodiless = *head;
    bodiless.framing = PNL_HTTP_FRAMING_NONE;
    pnl_request *request = pnl_request_new(self, &bodiless);
    PyObject *bytes = request ? PyBytes_FromStringAndSize(rest.data, (Py_ssize_t)rest.size) : NULL;
    /* RFC 9110 7.8: 100 comes before 101. */
    if (bytes == NULL || (self->owes_continue && pnl_http_send_continue(self) < 0)) {
        pnl_http_give_up(self);
    } else {
        pnl_http_detach(self);
        pnl_invoke_in_copy(loop_of(self), self->service->service.context, emit_upgrade,
                           (PyObject *)request, bytes);
    }
    Py_XDECREF(bytes);
    Py_XDECREF(request);
}

static void begin_exchange(connection *self, const pnl_http_request *head)
{
    PyObject *context = pnl_http_context(self);
    pnl_request *request = pnl_request_new(self, head);
    self->exchange = request ? (PyObject *)pnl_response_new(request) : NULL;
    Py_XDECREF(request);
    if (self->exchange != NULL)
        self->context = context ? PyContext_Copy(context) : PyContext_New();
    if (self->context == NULL)
        pnl_http_give_up(self);
    else
        pnl_invoke(loop_of(self), self->context, emit_request, self->exchange,
                   choose_event(self, head));
}

static void on_request(connection *self, const pnl_http_request *head, pnl_http_span rest)
{
    pnl_state *state = loop_of(self)->state;
    bool is_connect = head->method == PNL_HTTP_CONNECT;
    if ((is_connect || head->upgrade) &&
        is_heard(self, is_connect ? state->names.connect : state->names.upgrade))
        upgrade(self, head, rest);
    else if (is_connect)
        pnl_http_decline(self, 501);
    else
        begin_exchange(self, head);
}

static pnl_request *request_of(const connection *self)
{
    return ((pnl_response *)self->exchange)->request;
}

static int push_body(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *chunk)
{
    pnl_request *request = (pnl_request *)target;
    int wants_more = pnl_readable_push(&request->stream, chunk);
    if (wants_more == 0 && !request->stream.reader.fetching && !request->stream.destroyed &&
        pnl_request_is_arriving(request))
        pnl_http_pause_body(request->connection, true);
    return wants_more < 0 ? -1 : 0;
}

static void on_body(connection *self, pnl_http_span data)
{
    pnl_request *request = request_of(self);
    if (request->stream.destroyed)
        return;
    PyObject *chunk = PyBytes_FromStringAndSize(data.data, (Py_ssize_t)data.size);
    if (chunk == NULL)
        pnl_http_give_up(self);
    else
        pnl_invoke(loop_of(self), self->context, push_body, (PyObject *)request, chunk);
    Py_XDECREF(chunk);
}

static void on_trailers(connection *self, pnl_http_span part)
{
    if (pnl_buffer_append(&request_of(self)->raw_trailers, part.data, part.size) < 0)
        pnl_http_give_up(self);
}

static void on_body_end(connection *self)
{
    pnl_request *request = request_of(self);
    request->complete = true;
    if (!request->stream.destroyed)
        pnl_invoke(loop_of(self), self->context, push_body, (PyObject *)request, NULL);
}

static int go_on_writing(pnl_loop *Py_UNUSED(loop), PyObject *response, PyObject *Py_UNUSED(none))
{
    return pnl_outgoing_flushed((pnl_stream *)response);
}

static void on_flushed(connection *self)
{
    pnl_invoke(loop_of(self), self->context, go_on_writing, self->exchange, NULL);
}

static int abort_streams(pnl_loop *loop, PyObject *target, PyObject *Py_UNUSED(argument))
{
    pnl_response *response = (pnl_response *)target;
    pnl_request *request = response->request;
    request->aborted = !request->complete || !response->stream.writer.finished;
    if (request->aborted && !request->stream.destroyed) {
        if (pnl_notify(request, loop->state->names.aborted, NULL) < 0)
            pnl_report(loop);
        pnl_raise(pnl_error_new(PyExc_ConnectionResetError, "ECONNRESET", "aborted"));
        if (pnl_stream_end_raised(&request->stream, pnl_stream_destroy) < 0)
            return -1;
    }
    return pnl_stream_destroy(&response->stream, NULL);
}

static void on_aborted(connection *self, PyObject *exchange, PyObject *context)
{
    pnl_invoke(loop_of(self), context, abort_streams, exchange, NULL);
}

static int emit_client_error(pnl_loop *loop, PyObject *target, PyObject *error)
{
    connection *self = (connection *)target;
    PyObject *args[] = {error, (PyObject *)pnl_socket_watching(self->wire)};
    int heard = args[1] ? pnl_emit(server_of(self), loop->state->names.clientError, args, 2) : -1;
    Py_XDECREF(args[1]);
    return heard < 0 ? -1 : 0;
}

static void on_refused(connection *self, const pnl_http_error *cause)
{
    pnl_loop *loop = loop_of(self);
    if (!is_heard(self, loop->state->names.clientError))
        return;
    PyObject *type = cause->status == 408 ? PyExc_TimeoutError : PyExc_ValueError;
    PyObject *error = pnl_error_new(type, cause->code, "%s", cause->message);
    PyObject *status = error ? PyLong_FromLong(cause->status) : NULL;
    if (status == NULL || PyObject_SetAttrString(error, "status", status) < 0)
        pnl_http_give_up(self);
    else
        pnl_invoke_in_copy(loop, self->service->service.context, emit_client_error,
                           (PyObject *)self, error);
    Py_XDECREF(status);
    Py_XDECREF(error);
}

/* As in Node, a listener on any of the three takes over the decision to close. */
static int emit_timeout(pnl_loop *loop, PyObject *target, PyObject *Py_UNUSED(argument))
{
    connection *self = (connection *)target;
    pnl_request *request = self->exchange ? request_of(self) : NULL;
    PyObject *hearers[] = {request && !request->complete ? (PyObject *)request : NULL,
                           self->exchange, server_of(self)};
    PyObject *socket = (PyObject *)pnl_socket_watching(self->wire);
    int heard = socket ? 0 : -1;
    for (size_t i = 0; heard >= 0 && i < Py_ARRAY_LENGTH(hearers); i++) {
        if (hearers[i] != NULL)
            heard |= pnl_emit(hearers[i], loop->state->names.timeout, &socket, 1);
    }
    if (heard == 0)
        pnl_http_cut(self);
    Py_XDECREF(socket);
    return heard < 0 ? -1 : 0;
}

static void on_timed_out(connection *self)
{
    PyObject *context = self->context ? self->context : self->service->service.context;
    pnl_invoke_in_copy(loop_of(self), context, emit_timeout, (PyObject *)self, NULL);
}

static const pnl_http_face face = {
    .request = on_request,
    .body = on_body,
    .trailers = on_trailers,
    .body_end = on_body_end,
    .flushed = on_flushed,
    .aborted = on_aborted,
    .refused = on_refused,
    .timed_out = on_timed_out,
};

/* A Socket is made only for a program that asks for it. */
static int accept_connection(pnl_loop *loop, PyObject *service, PyObject *wire)
{
    PyObject *server = ((pnl_service *)service)->server, *event = loop->state->names.connection;
    if (pnl_http_serve((pnl_http_service *)service, (pnl_wire *)wire) < 0)
        return -1;
    if (pnl_listener_count(server, event) == 0)
        return 0;
    PyObject *socket = (PyObject *)pnl_socket_watching((pnl_wire *)wire);
    int status = socket ? pnl_notify(server, event, socket) : -1;
    Py_XDECREF(socket);
    return status;
}

static PyObject *service_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    return pnl_http_service_new(type, args, &face, accept_connection);
}

static PyType_Spec spec = {
    .name = "pynodeloop._native.NodeHttpService",
    .basicsize = sizeof(pnl_http_service),
    .flags = PNL_TYPE_FLAGS,
    .slots = (PyType_Slot[]){{Py_tp_new, service_new}, {0}},
};

static PyObject *status_reason(PyObject *Py_UNUSED(module), PyObject *args)
{
    int status;
    if (!PyArg_ParseTuple(args, "i", &status))
        return NULL;
    return PyUnicode_FromString(pnl_http_status_reason(status).data);
}

static PyMethodDef functions[] = {
    {"http_status_reason", status_reason, METH_VARARGS, NULL},
    {0},
};

int pnl_node_http_setup(PyObject *module, pnl_state *state)
{
    if (pnl_request_setup(module, state) < 0 || pnl_outgoing_setup(module, state) < 0 ||
        pnl_response_setup(module, state) < 0 ||
        pnl_type_add(module, &spec, state->types.HttpService, &state->types.NodeHttpService) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
