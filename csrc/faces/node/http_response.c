/* ServerResponse: a head that can be changed until it is committed, and the body as a Writable. */
#include "faces/node/http.h"

/* NULL once the response is no longer the connection's to send. */
static pnl_http_connection *connection_of(const pnl_response *self)
{
    pnl_http_connection *connection = self->request->connection;
    return connection->exchange == (PyObject *)self && connection->responding ? connection : NULL;
}

static int check_uncommitted(pnl_response *self)
{
    if (!self->committed)
        return pnl_loop_check(self->stream.loop);
    return pnl_raise(pnl_error_new(PyExc_RuntimeError, "ERR_HTTP_HEADERS_SENT",
                                   "the headers have already been sent"));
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
        check_uncommitted(self) == 0) {
        self->head = head;
        self->committed = true;
        return 0;
    }
    pnl_http_head_clear(&head);
    return -1;
}

/* A body that disagrees with its Content-Length would corrupt the responses after it. */
static int check_length(pnl_response *self, uint64_t total, bool last)
{
    const pnl_http_head *head = &self->head;
    if (!head->has_length || total == head->length || (!last && total < head->length) ||
        !pnl_http_status_has_body(head->status) || self->request->method_index == PNL_HTTP_HEAD)
        return 0;
    return pnl_raise(pnl_error_new(PyExc_ValueError, "ERR_HTTP_CONTENT_LENGTH_MISMATCH",
                                   "Content-Length is %llu, but the body has %llu bytes",
                                   (unsigned long long)head->length, (unsigned long long)total));
}

static int response_admit(pnl_stream *stream, PyObject *chunk, bool last)
{
    pnl_response *self = (pnl_response *)stream;
    if (stream->destroyed && !stream->writer.finished && !stream->destroyed_by_user)
        return 1;
    if (self->ended_by_user && chunk != NULL)
        return pnl_raise(
            pnl_error_new(PyExc_RuntimeError, "ERR_STREAM_WRITE_AFTER_END", "write after end"));
    if (self->ended_by_user || stream->destroyed)
        return 0;
    uint64_t total = self->accepted + (chunk ? (uint64_t)PyBytes_GET_SIZE(chunk) : 0);
    if ((!self->committed && commit(self, NULL) < 0) || check_length(self, total, last) < 0)
        return -1;
    self->accepted = total;
    self->ended_by_user = last;
    return 0;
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

/* Otherwise the operation is ended by pnl_response_flushed, or by the abort that is coming. */
static bool is_sent(const pnl_http_connection *connection)
{
    return connection->wire->backlog == 0 && pnl_wire_is_open(connection->wire);
}

static int response_write(pnl_stream *stream, PyObject *const *chunks, Py_ssize_t count)
{
    pnl_response *self = (pnl_response *)stream;
    pnl_http_connection *connection = connection_of(self);
    if (connection == NULL || connection->phase == PNL_AT_CLOSE)
        return 0;
    if (send_head(self, connection) < 0 ||
        pnl_http_send_body(connection, chunks, count, !self->ended_by_user) < 0)
        return -1;
    return is_sent(connection) ? pnl_writable_written(stream, NULL) : 0;
}

static int response_final(pnl_stream *stream)
{
    pnl_response *self = (pnl_response *)stream;
    pnl_http_connection *connection = connection_of(self);
    pnl_http_span trailers = {self->trailers.data ? self->trailers.data : "", self->trailers.size};
    if (connection == NULL || connection->phase == PNL_AT_CLOSE)
        return 0;
    if (send_head(self, connection) < 0 || pnl_http_send_end(connection, trailers) < 0)
        return -1;
    return is_sent(connection) ? pnl_writable_finalized(stream, NULL) : 0;
}

int pnl_response_flushed(pnl_response *self)
{
    pnl_stream *stream = &self->stream;
    if (stream->writer.writing)
        return pnl_writable_written(stream, NULL);
    return stream->writer.finalizing ? pnl_writable_finalized(stream, NULL) : 0;
}

static int release(pnl_response *self, pnl_http_connection *connection)
{
    int status = pnl_request_dismiss(self->request);
    pnl_http_release(connection, self->request->stream.reader.did_read ||
                                     self->request->stream.reader.has_data_listener ||
                                     self->request->stream.reader.has_readable_listener);
    return status;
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
    pnl_http_connection *connection = connection_of(self);
    if (connection != NULL && connection->phase != PNL_AT_CLOSE && error &&
        !connection->head_sent) {
        self->status_code = 500;
        if (pnl_http_send_status(connection, 500) < 0 || release(self, connection) < 0) {
            pnl_http_cut(connection);
            return -1;
        }
    } else if (connection != NULL) {
        pnl_http_cut(connection);
    }
    return pnl_stream_destroyed(stream, error) < 0 ? -1 : pnl_writable_cancel(stream);
}

static int response_source_failed(pnl_stream *stream, PyObject *error)
{
    if (error != NULL)
        return pnl_stream_destroy(stream, error);
    pnl_raise(pnl_error_new(PyExc_RuntimeError, "ERR_STREAM_PREMATURE_CLOSE",
                            "the response's source closed before its end"));
    return pnl_stream_end_raised(stream, pnl_stream_destroy);
}

static const pnl_stream_ops ops = {
    .write = response_write,
    .final = response_final,
    .destroy = response_destroy,
    .admit = response_admit,
    .source_failed = response_source_failed,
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
    if (self->ended_by_user && !broke_off)
        Py_RETURN_FALSE;
    PyObject *server = self->request->connection->service->service.server;
    if (pnl_stream_destroy(stream, error) < 0 ||
        pnl_discard(PyObject_CallMethod(server, "_handler_failed", "OOO", error, self->request,
                                        self->client_left ? Py_True : Py_False)) < 0)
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

static int remove_pair(void *fields, PyObject *name, PyObject *Py_UNUSED(value))
{
    return pnl_headers_remove(*(PyObject **)fields, name);
}

static int append_pair(void *fields, PyObject *name, PyObject *value)
{
    return pnl_headers_append(fields, name, value);
}

/* Each name replaces what was set before, but may itself come more than once. */
static int merge(pnl_response *self, PyObject *headers)
{
    if (pnl_pairs_visit(headers, remove_pair, &self->fields) < 0)
        return -1;
    return pnl_pairs_visit(headers, append_pair, &self->fields);
}

static PyObject *response_write_head(pnl_response *self, PNL_ARGUMENTS)
{
    static const pnl_signature signature = {
        "write_head", 1, {"status_code", "status_message", "headers"}};
    PyObject *values[3] = {0};
    if (pnl_arguments_parse(&signature, args, count, keywords, values) < 0 ||
        check_uncommitted(self) < 0 || set_status_code(self, values[0], NULL) < 0)
        return NULL;
    PyObject *headers = pnl_given(values[2]) ? values[2] : NULL;
    if (pnl_given(values[1]) && (headers != NULL || PyUnicode_Check(values[1])))
        Py_XSETREF(self->status_message, Py_NewRef(values[1]));
    else if (pnl_given(values[1]))
        headers = values[1];
    bool merges = headers != NULL && self->fields != NULL;
    if ((merges && merge(self, headers) < 0) || commit(self, merges ? NULL : headers) < 0)
        return NULL;
    return Py_NewRef(self);
}

static PyObject *change_header(pnl_response *self, PNL_ARGUMENTS, bool appends)
{
    const pnl_signature signature = {
        appends ? "append_header" : "set_header", 2, {"name", "value"}};
    PyObject *values[2];
    if (pnl_arguments_parse(&signature, args, count, keywords, values) < 0 ||
        check_uncommitted(self) < 0 ||
        (appends ? pnl_headers_append : pnl_headers_set)(&self->fields, values[0], values[1]) < 0)
        return NULL;
    return Py_NewRef(self);
}

static PyObject *response_set_header(pnl_response *self, PNL_ARGUMENTS)
{
    return change_header(self, args, count, keywords, false);
}

static PyObject *response_append_header(pnl_response *self, PNL_ARGUMENTS)
{
    return change_header(self, args, count, keywords, true);
}

static PyObject *response_set_headers(pnl_response *self, PyObject *headers)
{
    return check_uncommitted(self) < 0 || merge(self, headers) < 0 ? NULL : Py_NewRef(self);
}

static PyObject *response_remove_header(pnl_response *self, PyObject *name)
{
    if (check_uncommitted(self) < 0 || pnl_headers_remove(self->fields, name) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *response_get_header(pnl_response *self, PyObject *name)
{
    return pnl_headers_get(self->fields, name);
}

static PyObject *response_has_header(pnl_response *self, PyObject *name)
{
    PyObject *value = pnl_headers_get(self->fields, name);
    bool found = value != Py_None;
    return pnl_discard(value) < 0 ? NULL : PyBool_FromLong(found);
}

static PyObject *response_get_headers(pnl_response *self, PyObject *Py_UNUSED(ignored))
{
    return pnl_headers_to_dict(self->fields);
}

static PyObject *response_get_header_names(pnl_response *self, PyObject *Py_UNUSED(ignored))
{
    return self->fields ? PyDict_Keys(self->fields) : PyList_New(0);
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

/* Builds a section of checked fields, after a status line unless `status` is 0. */
static int build_fields(pnl_http_head *head, int status, PyObject *headers)
{
    if ((status == 0 || pnl_http_head_start(head, status, PNL_HTTP_LITERAL("")) == 0) &&
        pnl_pairs_visit(headers, pnl_headers_write_one, head) == 0)
        return 0;
    pnl_http_head_clear(head);
    return -1;
}

static PyObject *response_write_early_hints(pnl_response *self, PyObject *headers)
{
    pnl_http_head head = {0};
    if (pnl_loop_check(self->stream.loop) < 0 || build_fields(&head, 103, headers) < 0)
        return NULL;
    pnl_http_span text = {head.text.data, head.text.size};
    int status = connection_of(self) ? pnl_http_send_interim(connection_of(self), text) : 0;
    pnl_http_head_clear(&head);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *response_add_trailers(pnl_response *self, PyObject *headers)
{
    pnl_http_head head = {0};
    if (pnl_loop_check(self->stream.loop) < 0 || build_fields(&head, 0, headers) < 0)
        return NULL;
    pnl_buffer_free(&self->trailers);
    self->trailers = head.text;
    Py_RETURN_NONE;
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
    Py_VISIT(self->fields);
    Py_VISIT(self->status_message);
    return pnl_stream_traverse(&self->stream, visit, arg);
}

static int response_clear(pnl_response *self)
{
    Py_CLEAR(self->fields);
    Py_CLEAR(self->status_message);
    Py_CLEAR(self->request);
    pnl_http_head_clear(&self->head);
    pnl_buffer_free(&self->trailers);
    return pnl_stream_clear(&self->stream);
}

static PyMethodDef methods[] = {
    {"write_head", PNL_METHOD(response_write_head), PNL_FASTCALL,
     "write_head($self, status_code, status_message=None, headers=None)\n--\n\n"
     "Fix the status and the headers, which may come second. Returns self."},
    {"set_header", PNL_METHOD(response_set_header), PNL_FASTCALL,
     "set_header($self, name, value)\n--\n\nSet a header; a list gives a line each. Returns self."},
    {"append_header", PNL_METHOD(response_append_header), PNL_FASTCALL,
     "append_header($self, name, value)\n--\n\nAdd a line to a header. Returns self."},
    {"set_headers", PNL_METHOD(response_set_headers), METH_O,
     "set_headers($self, headers, /)\n--\n\nSet each header of a mapping. Returns self."},
    {"remove_header", PNL_METHOD(response_remove_header), METH_O,
     "remove_header($self, name, /)\n--\n\nUndo set_header()."},
    {"get_header", PNL_METHOD(response_get_header), METH_O,
     "get_header($self, name, /)\n--\n\nWhat set_header() set, or None."},
    {"has_header", PNL_METHOD(response_has_header), METH_O,
     "has_header($self, name, /)\n--\n\nWhether set_header() has set it."},
    {"get_headers", PNL_METHOD(response_get_headers), METH_NOARGS,
     "get_headers($self, /)\n--\n\nA dict of what set_header() set, by lower-cased name."},
    {"get_header_names", PNL_METHOD(response_get_header_names), METH_NOARGS,
     "get_header_names($self, /)\n--\n\nA list of those names."},
    {"flush_headers", PNL_METHOD(response_flush_headers), METH_NOARGS,
     "flush_headers($self, /)\n--\n\nSend the head now, ahead of the body."},
    {"write_continue", PNL_METHOD(response_write_continue), METH_NOARGS,
     "write_continue($self, /)\n--\n\nSend 100 Continue, from a 'checkContinue' listener."},
    {"write_early_hints", PNL_METHOD(response_write_early_hints), METH_O,
     "write_early_hints($self, headers, /)\n--\n\nSend 103 Early Hints with these headers."},
    {"add_trailers", PNL_METHOD(response_add_trailers), METH_O,
     "add_trailers($self, headers, /)\n--\n\nSet the fields that follow a chunked body."},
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
    {"headers_sent", T_BOOL, offsetof(pnl_response, committed), READONLY,
     "Whether it is too late to change the head."},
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
    .flags = PNL_INTERNAL_TYPE_FLAGS | Py_TPFLAGS_HAVE_GC,
    .slots = slots,
};

int pnl_response_setup(PyObject *module, pnl_state *state)
{
    return pnl_type_add(module, &spec, state->types.Writable, &state->types.Response);
}
