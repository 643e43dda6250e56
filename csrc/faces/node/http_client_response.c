/* The IncomingMessage that a client gets: a status, headers, and the body as a Readable. */
#include "faces/node/http_client.h"

static int response_read(pnl_stream *stream, Py_ssize_t Py_UNUSED(size))
{
    pnl_client_response *self = (pnl_client_response *)stream;
    if (!self->message.complete && self->request->connection != NULL)
        pnl_wire_set_reading(self->request->connection->wire, true);
    return 0;
}

/* A body that has not arrived can only be refused by closing the connection. */
static int response_destroy(pnl_stream *stream, PyObject *error)
{
    pnl_client_response *self = (pnl_client_response *)stream;
    self->message.aborted = !self->message.complete;
    int status = self->message.aborted ? pnl_client_request_excuse(self->request)
                                       : pnl_client_request_conclude(self->request);
    return status < 0 ? -1 : pnl_stream_destroyed(stream, error);
}

static const pnl_stream_ops ops = {.read = response_read, .destroy = response_destroy};

/* Its copy of the head runs from the reason phrase to the end of the fields. */
pnl_client_response *pnl_client_response_new(pnl_client_request *request,
                                             const pnl_http_response *head)
{
    pnl_loop *loop = request->stream.loop;
    pnl_client_response *self =
        pnl_stream_new(loop, loop->state->types.ClientResponse, &ops, PNL_READABLE);
    if (self == NULL)
        return NULL;
    pnl_request *message = &self->message;
    self->request = (pnl_client_request *)Py_NewRef(request);
    self->status_code = head->status;
    message->stream.quiet_errors = true;
    message->method = Py_NewRef(Py_None);
    message->method_index = PNL_HTTP_OTHER_METHOD;
    message->minor_version = head->minor_version;
    message->fields_start = (uint32_t)(head->fields.data - head->reason.data);
    message->head = PyBytes_FromStringAndSize(head->reason.data, message->fields_start +
                                                                     (Py_ssize_t)head->fields.size);
    if (message->head == NULL)
        Py_CLEAR(self);
    return self;
}

static PyObject *get_status_message(pnl_client_response *self, void *Py_UNUSED(closure))
{
    const char *reason = PyBytes_AS_STRING(self->message.head);
    Py_ssize_t size = self->message.fields_start - 2;
    while (size > 0 && (reason[size - 1] == ' ' || reason[size - 1] == '\t'))
        size--;
    return PyUnicode_DecodeLatin1(reason, size, NULL);
}

static PyObject *get_socket(pnl_client_response *self, void *Py_UNUSED(closure))
{
    return Py_NewRef(self->request->socket);
}

static PyObject *response_set_timeout(pnl_client_response *self, PNL_ARGUMENTS)
{
    return pnl_client_request_set_timeout(self->request, (PyObject *)self, args, count, keywords);
}

static PyObject *response_set_referenced(pnl_client_response *self, PyObject *referenced)
{
    if (pnl_loop_check(self->message.stream.loop) < 0)
        return NULL;
    pnl_http_client *connection = self->request->connection;
    if (connection != NULL && connection->body_sent && connection->wire->backlog == 0)
        pnl_handle_set_referenced(&connection->wire->handle, referenced == Py_True);
    Py_RETURN_NONE;
}

static int response_traverse(pnl_client_response *self, visitproc visit, void *arg)
{
    Py_VISIT(self->request);
    return pnl_request_traverse(&self->message, visit, arg);
}

static int response_clear(pnl_client_response *self)
{
    Py_CLEAR(self->request);
    return pnl_request_clear(&self->message);
}

static PyMethodDef methods[] = {
    {"set_timeout", PNL_METHOD(response_set_timeout), PNL_FASTCALL,
     "set_timeout($self, timeout, callback=None)\n--\n\n"
     "Change the timeout of its request, and listen for 'timeout' here. Returns self."},
    {"_set_referenced", PNL_METHOD(response_set_referenced), METH_O,
     "Choose whether waiting for the body keeps the loop alive. Sending the request always does."},
    {0},
};

static PyGetSetDef properties[] = {
    {"status_message", (getter)get_status_message, NULL, "The reason phrase.", NULL},
    {"socket", (getter)get_socket, NULL, "The connection's net.Socket.", NULL},
    {0},
};

static PyMemberDef members[] = {
    {"status_code", T_INT, offsetof(pnl_client_response, status_code), READONLY,
     "The status, such as 200."},
    {"req", T_OBJECT, offsetof(pnl_client_response, request), READONLY,
     "The request that it answers."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "A server's response: its head as attributes, and its body as a Readable."},
    {Py_tp_dealloc, pnl_object_dealloc},
    {Py_tp_traverse, response_traverse},
    {Py_tp_clear, response_clear},
    {Py_tp_methods, methods},
    {Py_tp_getset, properties},
    {Py_tp_members, members},
    {0},
};

static PyType_Spec spec = {
    .name = "pynodeloop.http.ClientResponse",
    .basicsize = sizeof(pnl_client_response),
    .flags = PNL_INTERNAL_TYPE_FLAGS | Py_TPFLAGS_HAVE_GC,
    .slots = slots,
};

int pnl_client_response_setup(PyObject *module, pnl_state *state)
{
    return pnl_type_add(module, &spec, state->types.Request, &state->types.ClientResponse);
}
