/* ClientRequest: a head that can be changed until it is committed, and the body as a Writable.

   It may be written to before it has a connection, and may be sent again on a second one. So the
   stream's operations only record what is due, and pnl_client_request_proceed sends it. */
#include "core/timeout.h"
#include "faces/node/http_client.h"

typedef pnl_client_request request;

static pnl_http_span span_of(PyObject *ascii)
{
    return (pnl_http_span){PyUnicode_DATA(ascii), (size_t)PyUnicode_GET_LENGTH(ascii)};
}

/* RFC 9110 8.6: the methods that should state a length even when it is 0. */
static bool expects_content(pnl_http_method method)
{
    return method == PNL_HTTP_POST || method == PNL_HTTP_PUT || method == PNL_HTTP_PATCH ||
           method == PNL_HTTP_OTHER_METHOD;
}

/* `length` is that of the whole body, or -1 if that is not known yet. */
static int commit(request *self, int64_t length)
{
    pnl_http_head head = {0};
    if (pnl_http_head_start_request(&head, span_of(self->method), span_of(self->path)) < 0 ||
        pnl_headers_write(self->fields, &head) < 0 ||
        pnl_outgoing_check_uncommitted((pnl_outgoing *)self) < 0) {
        pnl_http_head_clear(&head);
        return -1;
    }
    bool is_connect = self->terms.method == PNL_HTTP_CONNECT; /* RFC 9110 9.3.6: it has no body */
    self->states_length =
        !is_connect && (head.has_length || length > 0 || expects_content(self->terms.method));
    if (is_connect ||
        (!head.has_length && length >= 0 && !head.wants_chunks && self->trailers.size == 0)) {
        head.has_length = true;
        head.length = is_connect ? 0 : (uint64_t)length;
    }
    self->head = head;
    self->committed = true;
    return 0;
}

static int prepare(pnl_outgoing *message, uint64_t total, bool last)
{
    request *self = (request *)message;
    if ((!self->committed && commit(self, last ? (int64_t)total : -1) < 0) ||
        pnl_outgoing_check_length(message, total, last) < 0)
        return -1;
    self->streamed |= !last;
    return 0;
}

static int request_admit(pnl_stream *stream, PyObject *chunk, bool last)
{
    return pnl_outgoing_admit(stream, chunk, last, prepare);
}

static bool has_all_content(const request *self)
{
    const pnl_writer *writer = &self->stream.writer;
    return writer->final_called || (self->head.has_length && self->accepted == self->head.length &&
                                    writer->queue.count == 0);
}

static int send_due(request *self, pnl_http_client *connection)
{
    if (!connection->head_sent &&
        pnl_http_client_send_head(connection, &self->head, self->states_length) < 0)
        return -1;
    if (self->content != NULL && !self->content_sent) {
        self->content_sent = true;
        if (pnl_http_client_send_body(connection, PySequence_Fast_ITEMS(self->content),
                                      PyTuple_GET_SIZE(self->content)) < 0)
            return -1;
        if (self->streamed)
            Py_CLEAR(self->content);
    }
    if (connection->body_sent || !has_all_content(self))
        return pnl_http_client_flush_soon(connection);
    return pnl_http_client_send_end(connection, pnl_outgoing_trailers((pnl_outgoing *)self));
}

int pnl_client_request_proceed(request *self)
{
    pnl_stream *stream = &self->stream;
    pnl_http_client *connection = self->connection;
    if (!self->started || stream->destroyed)
        return 0;
    if (connection != NULL && pnl_wire_is_open(connection->wire) && send_due(self, connection) < 0)
        return pnl_stream_end_raised(stream, pnl_stream_destroy);
    if (connection != NULL ? !pnl_http_client_is_sent(connection) : !self->delivered)
        return 0;
    return pnl_outgoing_flushed(stream);
}

static int start(pnl_stream *stream)
{
    ((request *)stream)->started = true;
    return pnl_client_request_proceed((request *)stream);
}

static int request_write(pnl_stream *stream, PyObject *const *chunks, Py_ssize_t count)
{
    request *self = (request *)stream;
    PyObject *content = pnl_tuple_from(chunks, count);
    if (content == NULL)
        return pnl_stream_end_raised(stream, pnl_stream_destroy);
    Py_XSETREF(self->content, content);
    self->content_sent = false;
    return start(stream);
}

int pnl_client_request_excuse(request *self)
{
    self->excused |= !self->stream.destroyed;
    return pnl_stream_destroy(&self->stream, NULL);
}

int pnl_client_request_conclude(request *self)
{
    bool is_done = self->response != NULL && self->response->message.stream.destroyed &&
                   self->connection == NULL && self->stream.writer.finished;
    return is_done ? pnl_client_request_excuse(self) : 0;
}

static int request_finished(pnl_stream *stream)
{
    return pnl_client_request_conclude((request *)stream);
}

/* The error is uncaught only if a body is being taken in and nothing would learn that it is short.
   A response that has no reader yet keeps the error for the first. */
static int close_with_response(request *self, pnl_stream *response, PyObject *error)
{
    self->stream.quiet_errors = !response->reader.has_data_listener ||
                                pnl_listener_count(response, PNL_NAME(self, error)) > 0;
    if (pnl_stream_destroyed(&self->stream, error) < 0)
        return -1;
    if (error != NULL)
        return pnl_stream_destroy(response, error);
    pnl_raise(pnl_error_new(PyExc_ConnectionResetError, "ECONNRESET",
                            "aborted: the request was destroyed"));
    return pnl_stream_end_raised(response, pnl_stream_destroy);
}

static int close_without_response(request *self)
{
    pnl_raise(pnl_error_new(PyExc_ConnectionResetError, "ECONNRESET",
                            "socket hang up: the request was destroyed before its response"));
    return pnl_stream_end_raised(&self->stream, pnl_stream_destroyed);
}

static int request_destroy(pnl_stream *stream, PyObject *error)
{
    request *self = (request *)stream;
    pnl_stream *response = (pnl_stream *)self->response;
    self->response = NULL;
    Py_CLEAR(self->content);
    pnl_exchange_abort(self);
    int status;
    if (!self->excused && response && !response->destroyed && !response->reader.end_emitted)
        status = close_with_response(self, response, error);
    else if (!self->excused && response == NULL && error == NULL)
        status = close_without_response(self);
    else
        status = pnl_stream_destroyed(stream, error);
    Py_XDECREF(response);
    return status < 0 || pnl_exchange_start_clock(self) < 0 ? -1 : pnl_writable_cancel(stream);
}

static const pnl_stream_ops ops = {
    .write = request_write,
    .final = start,
    .destroy = request_destroy,
    .admit = request_admit,
    .source_failed = pnl_outgoing_source_failed,
    .finished = request_finished,
};

static int flush_headers(request *self)
{
    bool is_bare = self->terms.method == PNL_HTTP_GET || self->terms.method == PNL_HTTP_HEAD;
    return !self->committed && commit(self, is_bare ? 0 : -1) < 0 ? -1 : start(&self->stream);
}

static PyObject *request_flush_headers(request *self, PyObject *Py_UNUSED(ignored))
{
    if (pnl_loop_check(self->stream.loop) < 0 || flush_headers(self) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static int parse_time(PyObject *value, const char *argument, uint64_t *time)
{
    int enabled = pnl_delay_parse(value, argument, time) < 0 ? -1 : PyObject_IsTrue(value);
    if (enabled == 0)
        *time = 0;
    return enabled < 0 ? -1 : 0;
}

PyObject *pnl_client_request_set_timeout(request *self, PyObject *emitter, PNL_ARGUMENTS)
{
    static const pnl_signature signature = {"set_timeout", 1, {"timeout", "callback"}};
    PyObject *values[2] = {0};
    if (pnl_arguments_parse(&signature, args, count, keywords, values) < 0 ||
        pnl_loop_check(self->stream.loop) < 0 ||
        parse_time(values[0], "timeout", &self->timeout) < 0 ||
        pnl_exchange_start_clock(self) < 0 ||
        (pnl_given(values[1]) &&
         pnl_emitter_add(emitter, PNL_NAME(self, timeout), values[1], PNL_ONCE) < 0))
        return NULL;
    return Py_NewRef(emitter);
}

static PyObject *request_set_timeout(request *self, PNL_ARGUMENTS)
{
    return pnl_client_request_set_timeout(self, (PyObject *)self, args, count, keywords);
}

static PyObject *request_attach(request *self, PyObject *const *args, Py_ssize_t count)
{
    pnl_loop *loop = self->stream.loop;
    if (pnl_loop_check(loop) < 0)
        return NULL;
    if (count != 2 || !PyObject_TypeCheck(args[0], loop->state->types.Socket) ||
        ((pnl_stream *)args[0])->loop != loop) {
        pnl_raise_type("a request's connection", "a Socket of its loop", count ? args[0] : Py_None);
        return NULL;
    }
    if (self->connection || self->response || self->delivered || self->stream.destroyed)
        Py_RETURN_FALSE;
    int taken = pnl_exchange_begin(self, (pnl_socket *)args[0], args[1]);
    return taken < 0 ? NULL : PyBool_FromLong(taken);
}

static int destroy_with(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *error)
{
    return pnl_stream_destroy((pnl_stream *)target, error);
}

static PyObject *request_fail(request *self, PyObject *error)
{
    pnl_loop *loop = self->stream.loop;
    if (pnl_loop_check(loop) < 0 ||
        pnl_enqueue(&loop->ticks, self->context, destroy_with, (PyObject *)self, error) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static int set_start_line(request *self, PyObject *method, PyObject *path)
{
    if (!PyUnicode_Check(method) || !PyUnicode_Check(path))
        return PyUnicode_Check(path) ? pnl_raise_type("method", "a str", method)
                                     : pnl_raise_type("path", "a str", path);
    if (!PyUnicode_IS_ASCII(method) || !pnl_http_is_token(span_of(method)))
        return pnl_raise(pnl_error_new(PyExc_ValueError, "ERR_INVALID_HTTP_TOKEN",
                                       "the method %.100R is not an HTTP token", method));
    if (!PyUnicode_IS_ASCII(path) || !pnl_http_is_target(span_of(path)))
        return pnl_raise(
            pnl_error_new(PyExc_ValueError, "ERR_UNESCAPED_CHARACTERS",
                          "the path %.200R has characters that must be percent-encoded", path));
    self->method = Py_NewRef(method);
    self->path = Py_NewRef(path);
    self->terms.method = pnl_http_method_find(span_of(method));
    return 0;
}

static int set_first_headers(request *self, PyObject *host, PyObject *headers)
{
    if (pnl_given(host) && pnl_headers_set(&self->fields, PNL_NAME(self, Host), host) < 0)
        return -1;
    return pnl_given(headers) ? pnl_outgoing_merge((pnl_outgoing *)self, headers) : 0;
}

enum { METHOD, PATH, HOST, HEADERS, IDLE_TIMEOUT, MAX_HEADER_SIZE, ARGUMENT_COUNT };

static PyObject *client_request(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    if (count != ARGUMENT_COUNT)
        return PyErr_Format(PyExc_TypeError, "client_request() takes %d arguments", ARGUMENT_COUNT);
    pnl_state *state = pnl_state_of(module);
    pnl_loop *loop = pnl_loop_current(state);
    request *self =
        loop ? pnl_stream_new(loop, state->types.ClientRequest, &ops, PNL_WRITABLE) : NULL;
    Py_ssize_t limit;
    if (self == NULL || set_start_line(self, args[METHOD], args[PATH]) < 0 ||
        set_first_headers(self, args[HOST], args[HEADERS]) < 0 ||
        parse_time(args[IDLE_TIMEOUT], "idle_timeout", &self->terms.idle_limit) < 0 ||
        pnl_size_parse(args[MAX_HEADER_SIZE], "max_header_size", &limit) < 0 ||
        pnl_context_capture(&self->context) < 0) {
        Py_XDECREF(self);
        return NULL;
    }
    self->terms.max_header_size = (uint32_t)Py_MIN(limit, INT32_MAX);
    self->stream.writer.batches = true;
    self->stream.auto_destroy = false; /* it closes after its response */
    return (PyObject *)self;
}

static int request_traverse(request *self, visitproc visit, void *arg)
{
    Py_VISIT(self->context);
    Py_VISIT(self->socket);
    Py_VISIT(self->pool);
    Py_VISIT(self->response);
    Py_VISIT(self->wait_timer);
    return pnl_outgoing_traverse((pnl_outgoing *)self, visit, arg);
}

static int request_clear(request *self)
{
    Py_CLEAR(self->method);
    Py_CLEAR(self->path);
    Py_CLEAR(self->context);
    Py_CLEAR(self->connection);
    Py_CLEAR(self->socket);
    Py_CLEAR(self->pool);
    Py_CLEAR(self->response);
    Py_CLEAR(self->content);
    Py_CLEAR(self->wait_timer);
    return pnl_outgoing_clear((pnl_outgoing *)self);
}

static PyMethodDef methods[] = {
    {"flush_headers", PNL_METHOD(request_flush_headers), METH_NOARGS,
     "flush_headers($self, /)\n--\n\nSend the head now, ahead of the body."},
    {"set_timeout", PNL_METHOD(request_set_timeout), PNL_FASTCALL,
     "set_timeout($self, timeout, callback=None)\n--\n\n"
     "Emit 'timeout' after that many milliseconds without traffic; 0 is never.\n"
     "With no listener for that, the request fails. Returns self."},
    {"_attach", PNL_METHOD(request_attach), METH_FASTCALL,
     "_attach($self, socket, pool, /)\n--\n\nGo out on a connected socket. False if it is unfit."},
    {"_fail", PNL_METHOD(request_fail), METH_O, "Destroy it with an error, in its own context."},
    {0},
};

static PyMemberDef members[] = {
    {"method", T_OBJECT, offsetof(request, method), READONLY, "The method, such as 'GET'."},
    {"path", T_OBJECT, offsetof(request, path), READONLY, "The request target, with its query."},
    {"socket", T_OBJECT, offsetof(request, socket), READONLY, "Its net.Socket, once it has one."},
    {"reused_socket", T_BOOL, offsetof(request, reused_socket), READONLY,
     "Whether its socket has carried a request before."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "A request to a server: its headers, and its body as a Writable."},
    {Py_tp_dealloc, pnl_object_dealloc},
    {Py_tp_traverse, request_traverse},
    {Py_tp_clear, request_clear},
    {Py_tp_methods, methods},
    {Py_tp_members, members},
    {0},
};

static PyType_Spec spec = {
    .name = "pynodeloop.http.ClientRequest",
    .basicsize = sizeof(request),
    .flags = PNL_INTERNAL_TYPE_FLAGS | Py_TPFLAGS_HAVE_GC,
    .slots = slots,
};

static PyMethodDef functions[] = {
    {"client_request", PNL_METHOD(client_request), METH_FASTCALL,
     "client_request(method, path, host, headers, idle_timeout, max_header_size, /)\n--\n\n"
     "A ClientRequest that has no connection yet."},
    {0},
};

int pnl_node_http_client_setup(PyObject *module, pnl_state *state)
{
    if (pnl_http_client_setup(module, state) < 0 || pnl_client_response_setup(module, state) < 0 ||
        pnl_type_add(module, &spec, state->types.Outgoing, &state->types.ClientRequest) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
