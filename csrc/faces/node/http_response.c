/* ServerResponse: a head that can be changed until it is committed, and the body as a Writable. */
#include "faces/node/http.h"

/* NULL once the response is no longer the connection's to send. */
static pnl_http_connection *connection_of(const pnl_response *self)
{
    pnl_http_connection *connection = self->request->connection;
    bool is_current = connection->exchange == (PyObject *)self && connection->responding;
    return is_current && connection->phase != PNL_AT_CLOSE ? connection : NULL;
}

/* `extra` is what write_head() was passed, if nothing had to be merged with it. */
static int commit(pnl_response *self, PyObject *extra)
{
    pnl_http_head head = {.has_date = !self->send_date};
    pnl_http_span reason = PNL_HTTP_LITERAL("");
    if ((!pnl_given(self->status_message) ||
         pnl_text_span(self->status_message, "status_message", &reason) == 0) &&
        pnl_http_head_start(&head, self->status_code, reason) == 0 &&
        pnl_headers_write(self->fields, &head) == 0 &&
        (extra == NULL || pnl_pairs_visit(extra, pnl_headers_write_one, &head) == 0) &&
        pnl_outgoing_check_uncommitted((pnl_outgoing *)self) == 0) {
        self->head = head;
        self->committed = true;
        return 0;
    }
    pnl_http_head_clear(&head);
    return -1;
}

static int prepare(pnl_outgoing *message, uint64_t total, bool last)
{
    pnl_response *self = (pnl_response *)message;
    if (!self->committed && commit(self, NULL) < 0)
        return -1;
    if (!pnl_http_status_has_body(self->head.status) ||
        self->request->method_index == PNL_HTTP_HEAD)
        return 0;
    return pnl_outgoing_check_length(message, total, last);
}

static int response_admit(pnl_stream *stream, PyObject *chunk, bool last)
{
    return pnl_outgoing_admit(stream, chunk, last, prepare);
}

static int send_head(pnl_response *self, pnl_http_connection *connection)
{
    if (connection->head_sent)
        return 0;
    self->head.wants_chunks |= self->trailers.size > 0;
    int status = pnl_http_send_head(connection, &self->head,
                                    self->ended_by_user ? (int64_t)self->accepted : -1);
    pnl_buffer_free(&self->head.text);
    return status;
}

/* An operation that cannot end now is ended by pnl_outgoing_flushed, or by the coming abort. */
static int response_write(pnl_stream *stream, PyObject *const *chunks, Py_ssize_t count)
{
    pnl_response *self = (pnl_response *)stream;
    pnl_http_connection *connection = connection_of(self);
    if (connection == NULL)
        return 0;
    if (send_head(self, connection) < 0 ||
        pnl_http_send_body(connection, chunks, count, !self->ended_by_user) < 0)
        return -1;
    return pnl_http_is_sent(connection) ? pnl_writable_written(stream, NULL) : 0;
}

static int response_final(pnl_stream *stream)
{
    pnl_response *self = (pnl_response *)stream;
    pnl_http_connection *connection = connection_of(self);
    pnl_http_span trailers = pnl_outgoing_trailers((pnl_outgoing *)self);
    if (connection == NULL)
        return 0;
    if (send_head(self, connection) < 0 || pnl_http_send_end(connection, trailers) < 0)
        return -1;
    return pnl_http_is_sent(connection) ? pnl_writable_finalized(stream, NULL) : 0;
}

static int release(pnl_response *self, pnl_http_connection *connection)
{
    int status = pnl_request_dismiss(self->request);
    pnl_http_release(connection, pnl_request_is_wanted(self->request));
    return status;
}

/* The request stops too: a listener that failed on one chunk must not go on to see an end. */
static int answer_500(pnl_response *self, pnl_http_connection *connection)
{
    self->status_code = 500;
    if (pnl_http_send_status(connection, 500) == 0 &&
        pnl_stream_abandon(&self->request->stream) == 0 && release(self, connection) == 0)
        return 0;
    pnl_http_cut(connection);
    return -1;
}

static int response_finished(pnl_stream *stream)
{
    pnl_http_connection *connection = connection_of((pnl_response *)stream);
    return connection ? release((pnl_response *)stream, connection) : 0;
}

/* An error gives 500 while that is still possible; anything else short of the end, a cut. */
static int response_destroy(pnl_stream *stream, PyObject *error)
{
    pnl_response *self = (pnl_response *)stream;
    Py_CLEAR(self->router);
    pnl_http_connection *connection = connection_of(self);
    if (connection != NULL && error != NULL && !connection->head_sent) {
        if (answer_500(self, connection) < 0)
            return -1;
    } else if (connection != NULL) {
        pnl_http_cut(connection);
    }
    return pnl_stream_destroyed(stream, error) < 0 ? -1 : pnl_writable_cancel(stream);
}

static const pnl_stream_ops ops = {
    .write = response_write,
    .final = response_final,
    .destroy = response_destroy,
    .admit = response_admit,
    .source_failed = pnl_outgoing_source_failed,
    .finished = response_finished,
};

pnl_response *pnl_response_new(pnl_request *request)
{
    pnl_loop *loop = request->stream.loop;
    pnl_response *self = pnl_stream_new(loop, loop->state->types.Response, &ops, PNL_WRITABLE);
    if (self == NULL)
        return NULL;
    self->stream.quiet_errors = self->stream.writer.batches = true;
    self->request = (pnl_request *)Py_NewRef(request);
    self->status_code = 200;
    self->send_date = true;
    return self;
}

/* The error scope's one method: see pynodeloop/_uncaught.py. */
static PyObject *response_answer_for(pnl_response *self, PyObject *error)
{
    pnl_stream *stream = &self->stream;
    bool broke_off = stream->destroyed && !stream->writer.finished;
    if (pnl_loop_check(stream->loop) < 0) {
        PyErr_Clear();
        Py_RETURN_FALSE;
    }
    /* A client that leaves in the middle of its body is harmless after the response too. */
    if (self->ended_by_user && !broke_off && !self->request->aborted)
        Py_RETURN_FALSE;
    bool expected = self->request->aborted || broke_off;
    PyObject *was_cut_off = expected && !stream->destroyed_by_user ? Py_True : Py_False;
    PyObject *server = self->request->connection->service->service.server;
    if (pnl_stream_destroy(stream, error) < 0 ||
        pnl_discard(PyObject_CallMethodObjArgs(server, PNL_NAME(stream, _handler_failed), error,
                                               self->request, was_cut_off, NULL)) < 0)
        return NULL;
    Py_RETURN_TRUE;
}

static int set_status_code(pnl_response *self, PyObject *value, void *Py_UNUSED(closure))
{
    if (value == NULL || !PyLong_Check(value))
        return pnl_raise_type("status_code", "an int", value ? value : Py_None);
    int overflow;
    long status = PyLong_AsLongAndOverflow(value, &overflow);
    if (status < 100 || status > 999)
        return pnl_raise(pnl_error_new(PyExc_ValueError, "ERR_HTTP_INVALID_STATUS_CODE",
                                       "status_code must be from 100 to 999, not %R", value));
    self->status_code = (int)status;
    return 0;
}

static PyObject *response_write_head(pnl_response *self, PNL_ARGUMENTS)
{
    static const pnl_signature signature = {
        "write_head", 1, {"status_code", "status_message", "headers"}};
    PyObject *values[3] = {0};
    if (pnl_arguments_parse(&signature, args, count, keywords, values) < 0 ||
        pnl_outgoing_check_uncommitted((pnl_outgoing *)self) < 0 ||
        set_status_code(self, values[0], NULL) < 0)
        return NULL;
    PyObject *headers = pnl_given(values[2]) ? values[2] : NULL;
    if (pnl_given(values[1]) && (headers != NULL || PyUnicode_Check(values[1])))
        Py_XSETREF(self->status_message, Py_NewRef(values[1]));
    else if (pnl_given(values[1]))
        headers = values[1];
    bool merges = headers != NULL && self->fields != NULL;
    if ((merges && pnl_outgoing_merge((pnl_outgoing *)self, headers) < 0) ||
        commit(self, merges ? NULL : headers) < 0)
        return NULL;
    return Py_NewRef(self);
}

static PyObject *response_flush_headers(pnl_response *self, PyObject *Py_UNUSED(ignored))
{
    if (pnl_loop_check(self->stream.loop) < 0 || (!self->committed && commit(self, NULL) < 0))
        return NULL;
    pnl_http_connection *connection = connection_of(self);
    if (connection && (send_head(self, connection) < 0 || pnl_wire_flush(connection->wire) < 0))
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *response_write_continue(pnl_response *self, PyObject *Py_UNUSED(ignored))
{
    if (pnl_loop_check(self->stream.loop) < 0 ||
        (connection_of(self) != NULL && pnl_http_send_continue(connection_of(self)) < 0))
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *response_write_early_hints(pnl_response *self, PyObject *headers)
{
    pnl_http_head head = {0};
    if (pnl_loop_check(self->stream.loop) < 0 || pnl_headers_build(&head, 103, headers) < 0)
        return NULL;
    pnl_http_span text = {head.text.data, head.text.size};
    int status = connection_of(self) ? pnl_http_send_interim(connection_of(self), text) : 0;
    pnl_http_head_clear(&head);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *get_status_code(pnl_response *self, void *Py_UNUSED(closure))
{
    return PyLong_FromLong(self->status_code);
}

static PyObject *get_socket(pnl_response *self, void *closure)
{
    return pnl_request_socket(self->request, closure);
}

static int response_traverse(pnl_response *self, visitproc visit, void *arg)
{
    Py_VISIT(self->request);
    Py_VISIT(self->status_message);
    Py_VISIT(self->router);
    return pnl_outgoing_traverse((pnl_outgoing *)self, visit, arg);
}

static int response_clear(pnl_response *self)
{
    Py_CLEAR(self->status_message);
    Py_CLEAR(self->router);
    Py_CLEAR(self->request);
    return pnl_outgoing_clear((pnl_outgoing *)self);
}

static PyMethodDef methods[] = {
    {"write_head", PNL_METHOD(response_write_head), PNL_FASTCALL,
     "write_head($self, status_code, status_message=None, headers=None)\n--\n\n"
     "Fix the status and the headers, which may come second. Returns self."},
    {"flush_headers", PNL_METHOD(response_flush_headers), METH_NOARGS,
     "flush_headers($self, /)\n--\n\nSend the head now, ahead of the body."},
    {"write_continue", PNL_METHOD(response_write_continue), METH_NOARGS,
     "write_continue($self, /)\n--\n\nSend 100 Continue, from a 'checkContinue' listener."},
    {"write_early_hints", PNL_METHOD(response_write_early_hints), METH_O,
     "write_early_hints($self, headers, /)\n--\n\nSend 103 Early Hints with these headers."},
    PNL_MESSAGE_SET_TIMEOUT,
    {"_answer_for", PNL_METHOD(response_answer_for), METH_O,
     "Fail with an uncaught error, unless the response has ended. Says whether it did."},
    {0},
};

static PyGetSetDef properties[] = {
    {"status_code", (getter)get_status_code, (setter)set_status_code, "At first 200.", NULL},
    {"socket", (getter)get_socket, NULL, "The connection's net.Socket.", NULL},
    {0},
};

static PyMemberDef members[] = {
    {"req", T_OBJECT, offsetof(pnl_response, request), READONLY, "The request that it answers."},
    {"status_message", T_OBJECT, offsetof(pnl_response, status_message), 0,
     "The reason phrase, or None for the usual one."},
    {"send_date", T_BOOL, offsetof(pnl_response, send_date), 0, "Whether to add a Date header."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "A response: its status and headers, and its body as a Writable."},
    {Py_tp_dealloc, pnl_object_dealloc},
    {Py_tp_traverse, response_traverse},
    {Py_tp_clear, response_clear},
    {Py_tp_methods, methods},
    {Py_tp_getset, properties},
    {Py_tp_members, members},
    {0},
};

static PyType_Spec spec = {
    .name = "pynodeloop.http.ServerResponse",
    .basicsize = sizeof(pnl_response),
    .flags = PNL_INTERNAL_TYPE_FLAGS | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .slots = slots,
};

int pnl_response_setup(PyObject *module, pnl_state *state)
{
    return pnl_type_add(module, &spec, state->types.Outgoing, &state->types.Response);
}
