/* IncomingMessage: a request's head, and its body as a Readable. */
#include "faces/node/http.h"
#include "faces/node/socket.h"

bool pnl_request_is_arriving(const pnl_request *self)
{
    return !self->complete && !self->aborted && self->connection->phase == PNL_AT_BODY;
}

static int request_read(pnl_stream *stream, Py_ssize_t Py_UNUSED(size))
{
    pnl_request *self = (pnl_request *)stream;
    if (pnl_request_is_arriving(self))
        pnl_http_pause_body(self->connection, false);
    return 0;
}

static int request_destroy(pnl_stream *stream, PyObject *error)
{
    pnl_request *self = (pnl_request *)stream;
    pnl_response *response = (pnl_response *)self->connection->exchange;
    if (!stream->reader.end_emitted && !self->discards && response && response->request == self)
        pnl_http_cut(self->connection);
    return pnl_stream_destroyed(stream, error);
}

/* The connection stays, so that the request can still be answered. */
static int request_abandon(pnl_stream *stream)
{
    ((pnl_request *)stream)->discards = true;
    return request_read(stream, 0) < 0 ? -1 : pnl_stream_destroy(stream, NULL);
}

static const pnl_stream_ops ops = {
    .read = request_read,
    .destroy = request_destroy,
    .abandon = request_abandon,
};

pnl_request *pnl_request_new(pnl_http_connection *connection, const pnl_http_request *head)
{
    pnl_loop *loop = connection->service->service.loop;
    pnl_request *self = pnl_stream_new(loop, loop->state->types.Request, &ops, PNL_READABLE);
    if (self == NULL)
        return NULL;
    const char *start = head->method_name.data;
    self->stream.quiet_errors = true;
    self->connection = (pnl_http_connection *)Py_NewRef(connection);
    self->method_size = (uint32_t)head->method_name.size;
    self->target_size = (uint32_t)head->target.size;
    self->fields_start = (uint32_t)(head->fields.data - start);
    self->method_index = (uint8_t)head->method;
    self->minor_version = head->minor_version;
    self->complete = head->framing == PNL_HTTP_FRAMING_NONE;
    self->head =
        PyBytes_FromStringAndSize(start, self->fields_start + (Py_ssize_t)head->fields.size);
    if (self->head == NULL || (self->complete && pnl_readable_push(&self->stream, NULL) < 0))
        Py_CLEAR(self);
    return self;
}

bool pnl_request_is_wanted(const pnl_request *self)
{
    const pnl_reader *reader = &self->stream.reader;
    return !self->stream.destroyed &&
           (reader->did_read || reader->has_data_listener || reader->has_readable_listener);
}

int pnl_request_dismiss(pnl_request *self)
{
    pnl_stream *stream = &self->stream;
    if (stream->destroyed || stream->reader.flow == PNL_FLOWING || pnl_request_is_wanted(self))
        return 0;
    if (stream->emitter.events != NULL)
        return pnl_readable_resume(stream);
    /* With no listener, its last events could not be heard: go straight to the state after them. A
       body that was dropped must not look like an empty one to a late reader. */
    self->discards = true;
    stream->reader.end_emitted = self->complete && stream->reader.length == 0;
    stream->destroyed = stream->closed = stream->close_emitted = true;
    pnl_chunks_clear(&stream->reader);
    return request_read(stream, 0);
}

pnl_http_span pnl_request_field_lines(const pnl_request *self)
{
    return (pnl_http_span){PyBytes_AS_STRING(self->head) + self->fields_start,
                           (size_t)PyBytes_GET_SIZE(self->head) - self->fields_start};
}

static pnl_http_span trailer_lines(const pnl_request *self)
{
    if (!self->complete || self->raw_trailers.size == 0)
        return PNL_HTTP_LITERAL("");
    return (pnl_http_span){self->raw_trailers.data, self->raw_trailers.size};
}

/* Takes the reference to `made`. Making it may have run a finaliser that filled the slot. */
static PyObject *keep(PyObject **slot, PyObject *made)
{
    if (made != NULL)
        Py_XSETREF(*slot, Py_NewRef(made));
    return made;
}

static PyObject *get_method(pnl_request *self, void *Py_UNUSED(closure))
{
    const pnl_state *state = self->stream.emitter.state;
    if (self->method != NULL)
        return Py_NewRef(self->method);
    if (self->method_index == PNL_HTTP_GET || self->method_index == PNL_HTTP_POST)
        return Py_NewRef(self->method_index == PNL_HTTP_GET ? state->names.GET : state->names.POST);
    return keep(&self->method,
                PyUnicode_DecodeLatin1(PyBytes_AS_STRING(self->head), self->method_size, NULL));
}

static PyObject *get_url(pnl_request *self, void *Py_UNUSED(closure))
{
    if (self->url != NULL)
        return Py_NewRef(self->url);
    const char *target = PyBytes_AS_STRING(self->head) + self->method_size + 1;
    return keep(&self->url, PyUnicode_DecodeLatin1(target, self->target_size, NULL));
}

/* RFC 9112 3.2.2: the authority of a target in absolute form overrides Host. */
static int correct_host(const pnl_request *self, PyObject *headers)
{
    const char *target = PyBytes_AS_STRING(self->head) + self->method_size + 1;
    const char *start = target[0] == '/' ? NULL : memmem(target, self->target_size, "://", 3);
    if (start == NULL)
        return 0;
    start += 3;
    PyObject *host = PyUnicode_DecodeLatin1(start, (Py_ssize_t)strcspn(start, "/? "), NULL);
    int status = host ? PyDict_SetItemString(headers, "host", host) : -1;
    Py_XDECREF(host);
    return status;
}

static PyObject *get_headers(pnl_request *self, void *Py_UNUSED(closure))
{
    if (self->headers != NULL)
        return Py_NewRef(self->headers);
    PyObject *headers = pnl_fields_to_dict(self->stream.loop, pnl_request_field_lines(self));
    if (headers != NULL && correct_host(self, headers) < 0)
        Py_CLEAR(headers);
    return keep(&self->headers, headers);
}

static PyObject *get_headers_distinct(pnl_request *self, void *Py_UNUSED(closure))
{
    return pnl_fields_to_distinct(self->stream.loop, pnl_request_field_lines(self));
}

static PyObject *get_trailers_distinct(pnl_request *self, void *Py_UNUSED(closure))
{
    return pnl_fields_to_distinct(self->stream.loop, trailer_lines(self));
}

static PyObject *get_trailers(pnl_request *self, void *Py_UNUSED(closure))
{
    if (self->trailers != NULL)
        return Py_NewRef(self->trailers);
    PyObject *trailers = pnl_fields_to_dict(self->stream.loop, trailer_lines(self));
    return self->complete ? keep(&self->trailers, trailers) : trailers;
}

/* `offset` is that of the slot. Deleting an attribute brings back what was received. */
static int set_slot(pnl_request *self, PyObject *value, void *offset)
{
    Py_XSETREF(*(PyObject **)((char *)self + (size_t)offset), Py_XNewRef(value));
    return 0;
}

static PyObject *get_raw_headers(pnl_request *self, void *Py_UNUSED(closure))
{
    return pnl_fields_to_list(pnl_request_field_lines(self));
}

static PyObject *get_raw_trailers(pnl_request *self, void *Py_UNUSED(closure))
{
    return pnl_fields_to_list(trailer_lines(self));
}

static PyObject *get_http_version(pnl_request *self, void *Py_UNUSED(closure))
{
    return PyUnicode_FromFormat("1.%d", self->minor_version);
}

PyObject *pnl_request_socket(pnl_request *self, void *Py_UNUSED(unused))
{
    if (self->connection == NULL)
        Py_RETURN_NONE;
    pnl_wire *wire = self->connection->wire;
    if (!wire->released && pnl_loop_check(self->stream.loop) < 0)
        return NULL;
    return (PyObject *)pnl_socket_watching(wire);
}

PyObject *pnl_message_set_timeout(PyObject *message, PNL_ARGUMENTS)
{
    static const pnl_signature signature = {"set_timeout", 1, {"timeout", "callback"}};
    PyObject *values[2] = {0};
    if (pnl_arguments_parse(&signature, args, count, keywords, values) < 0)
        return NULL;
    PyObject *socket = PyObject_GetAttrString(message, "socket");
    PyObject *result = socket ? PyObject_CallMethod(socket, "set_timeout", "(O)", values[0]) : NULL;
    Py_XDECREF(socket);
    if (pnl_discard(result) < 0 ||
        (pnl_given(values[1]) &&
         pnl_emitter_add(message, PNL_NAME(message, timeout), values[1], PNL_APPEND) < 0))
        return NULL;
    return Py_NewRef(message);
}

int pnl_request_traverse(pnl_request *self, visitproc visit, void *arg)
{
    Py_VISIT(self->connection);
    Py_VISIT(self->method);
    Py_VISIT(self->url);
    Py_VISIT(self->headers);
    Py_VISIT(self->trailers);
    return pnl_stream_traverse(&self->stream, visit, arg);
}

int pnl_request_clear(pnl_request *self)
{
    Py_CLEAR(self->method);
    Py_CLEAR(self->url);
    Py_CLEAR(self->headers);
    Py_CLEAR(self->trailers);
    Py_CLEAR(self->head);
    Py_CLEAR(self->connection);
    pnl_buffer_free(&self->raw_trailers);
    return pnl_stream_clear(&self->stream);
}

#define SETTABLE(name, doc)                                                                        \
    {#name, (getter)get_##name, (setter)set_slot, doc, (void *)offsetof(pnl_request, name)}

static PyGetSetDef properties[] = {
    SETTABLE(method, "The method, such as 'GET'."),
    SETTABLE(url, "The request target as it was sent, with its query."),
    SETTABLE(headers, "A dict with lower-cased names. Repeats are joined as in Node."),
    SETTABLE(trailers, "As headers, for the fields that follow a chunked body."),
    {"headers_distinct", (getter)get_headers_distinct, NULL,
     "A dict with a list of values for each lower-cased name.", NULL},
    {"trailers_distinct", (getter)get_trailers_distinct, NULL,
     "As headers_distinct, for the trailers.", NULL},
    {"raw_headers", (getter)get_raw_headers, NULL, "Names and values in turn, as sent.", NULL},
    {"raw_trailers", (getter)get_raw_trailers, NULL, "As raw_headers, for the trailers.", NULL},
    {"http_version", (getter)get_http_version, NULL, "'1.1' or '1.0'.", NULL},
    {"socket", (getter)pnl_request_socket, NULL, "The connection's net.Socket.", NULL},
    {0},
};

static PyMethodDef methods[] = {PNL_MESSAGE_SET_TIMEOUT, {0}};

static PyMemberDef members[] = {
    {"complete", T_BOOL, offsetof(pnl_request, complete), READONLY, "Whether all has arrived."},
    {"aborted", T_BOOL, offsetof(pnl_request, aborted), READONLY,
     "Whether the connection ended before the exchange did."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "A request: its head as attributes, and its body as a Readable."},
    {Py_tp_dealloc, pnl_object_dealloc},
    {Py_tp_traverse, pnl_request_traverse},
    {Py_tp_clear, pnl_request_clear},
    {Py_tp_methods, methods},
    {Py_tp_getset, properties},
    {Py_tp_members, members},
    {0},
};

static PyType_Spec spec = {
    .name = "pynodeloop.http.IncomingMessage",
    .basicsize = sizeof(pnl_request),
    .flags = PNL_INTERNAL_TYPE_FLAGS | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .slots = slots,
};

int pnl_request_setup(PyObject *module, pnl_state *state)
{
    return pnl_type_add(module, &spec, state->types.Readable, &state->types.Request);
}
