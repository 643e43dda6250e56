/* send(): checking the app's messages, and writing them. One that is refused changes nothing. */
#include "faces/asgi/asgi.h"

#include "base/arguments.h"

#define WORD(name) PNL_ASGI_WORD(self->service, name)

typedef pnl_asgi_exchange exchange;

static int breach(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    PyErr_FormatV(PyExc_RuntimeError, format, args);
    va_end(args);
    return -1;
}

/* A new reference, which is to None for a missing key. */
static PyObject *item_of(PyObject *message, PyObject *key)
{
    PNL_LOCK_OBJECT(message);
    PyObject *value = PyDict_GetItemWithError(message, key);
    return value ? Py_NewRef(value) : PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

/* Takes the reference. Text is refused, since its encoding is the app's to choose. */
static PyObject *as_bytes(PyObject *value, const char *what)
{
    if (value == NULL || PyBytes_CheckExact(value))
        return value;
    PyObject *bytes = NULL;
    if (PyObject_CheckBuffer(value))
        bytes = pnl_bytes_from(value, what);
    else
        pnl_raise_type(what, "bytes", value);
    Py_DECREF(value);
    return bytes;
}

static pnl_http_span span_of(PyObject *bytes)
{
    return (pnl_http_span){PyBytes_AS_STRING(bytes), (size_t)PyBytes_GET_SIZE(bytes)};
}

/* The specification has a server ignore the app's Transfer-Encoding, which a proxy may pass on. */
static int add_field(pnl_http_head *head, pnl_http_span name, pnl_http_span value)
{
    const pnl_http_span coding = PNL_HTTP_LITERAL("transfer-encoding");
    if (name.size == coding.size && pnl_http_name_equals(name, coding))
        return 0;
    return pnl_http_head_add(head, name, value);
}

static int add_header(pnl_http_head *head, PyObject *header)
{
    PyObject *pair = PySequence_Tuple(header);
    if (pair == NULL)
        return -1;
    PyObject *name = NULL, *value = NULL;
    if (PyTuple_GET_SIZE(pair) != 2)
        breach("an ASGI header must be a pair of name and value, not %.100R", header);
    else if ((name = as_bytes(Py_NewRef(PyTuple_GET_ITEM(pair, 0)), "an ASGI header's name")))
        value = as_bytes(Py_NewRef(PyTuple_GET_ITEM(pair, 1)), "an ASGI header's value");
    int status = value ? add_field(head, span_of(name), span_of(value)) : -1;
    Py_XDECREF(name);
    Py_XDECREF(value);
    Py_DECREF(pair);
    return status;
}

static int add_each_header(pnl_http_head *head, PyObject *list)
{
    PNL_LOCK_IF_LIST(list);
    int status = 0;
    for (Py_ssize_t i = 0; status == 0 && i < PySequence_Fast_GET_SIZE(list); i++) {
        PyObject *header = Py_NewRef(PySequence_Fast_GET_ITEM(list, i));
        status = add_header(head, header);
        Py_DECREF(header);
    }
    return status;
}

static int add_headers(pnl_http_head *head, PyObject *headers)
{
    if (headers == Py_None)
        return 0;
    PyObject *list = PySequence_Fast(headers, "an ASGI response's headers must be iterable");
    if (list == NULL)
        return -1;
    int status = add_each_header(head, list);
    Py_DECREF(list);
    return status;
}

static int start_head(exchange *self, pnl_http_head *head, PyObject *status)
{
    int overflow;
    long code = PyLong_Check(status) ? PyLong_AsLongAndOverflow(status, &overflow) : 0;
    if (code < 200 || code > 999)
        return breach("an ASGI response's status must be an int from 200 to 999, not %.100R",
                      status);
    return pnl_http_start_head(&self->service->http, head, (int)code);
}

/* A failing log must not fail the response. */
static void log_access(exchange *self, int status)
{
    PyObject *log = self->service->held.log_access;
    if (log == Py_None)
        return;
    PyObject *args[] = {self->scope, PyLong_FromLong(status)};
    if (args[1] == NULL || pnl_discard(PyObject_Vectorcall(log, args, 2, NULL)) < 0)
        PyErr_WriteUnraisable(log);
    Py_XDECREF(args[1]);
}

/* It no longer goes out by itself. */
static void keep_head_back(exchange *self)
{
    Py_CLEAR(self->head_context);
    if (pnl_link_listed(&self->head_work.link)) {
        pnl_link_remove(&self->head_work.link);
        Py_DECREF(self);
    }
}

static int send_head(exchange *self, int64_t length)
{
    int status = pnl_http_send_head(self->connection, &self->head, length);
    pnl_buffer_free(&self->head.text);
    keep_head_back(self);
    return status;
}

static int flush_head(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *Py_UNUSED(unused))
{
    exchange *self = (exchange *)target;
    if (pnl_asgi_connection(self) == NULL)
        return 0;
    if (send_head(self, -1) < 0 || pnl_wire_flush(self->connection->wire) < 0)
        return -1;
    log_access(self, self->head.status);
    return 0;
}

static void on_head_due(pnl_deferred *work)
{
    exchange *self = PNL_CONTAINER(work, exchange, head_work);
    PyObject *context = self->head_context;
    self->head_context = NULL;
    pnl_invoke_in_copy(pnl_asgi_loop(self->service), context, flush_head, (PyObject *)self, NULL);
    Py_XDECREF(context);
    Py_DECREF(self);
}

/* The head waits for the body, to share its write and to learn its length; but only until the next
   turn, since the client of an event stream waits for the head. */
static int start_response(exchange *self, PyObject *message)
{
    pnl_http_head head = {0};
    PyObject *status = item_of(message, WORD(status));
    PyObject *headers = status ? item_of(message, WORD(headers)) : NULL;
    bool built =
        headers && start_head(self, &head, status) == 0 && add_headers(&head, headers) == 0;
    Py_XDECREF(status);
    Py_XDECREF(headers);
    if (!built || self->started) {
        pnl_http_head_clear(&head);
        return built ? breach("the ASGI app sent 'http.response.start' twice") : -1;
    }
    self->head = head;
    self->started = true;
    self->head_context = Py_XNewRef(pnl_context_current());
    if (pnl_asgi_connection(self) != NULL &&
        pnl_defer(&pnl_asgi_loop(self->service)->pending, &self->head_work, on_head_due))
        Py_INCREF(self);
    return 0;
}

static void release(exchange *self)
{
    self->released = true;
    pnl_http_release(self->connection, false);
}

int pnl_asgi_flushed(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *Py_UNUSED(unused))
{
    exchange *self = (exchange *)target;
    if (self->completed)
        release(self);
    return pnl_asgi_wake(self, &self->writers);
}

/* What is left of the request's body is dropped from here on. */
static int complete(exchange *self)
{
    self->completed = true;
    Py_CLEAR(self->body);
    if (pnl_asgi_connection(self) != NULL) {
        pnl_http_pause_body(self->connection, false);
        if (pnl_http_is_sent(self->connection))
            release(self);
    }
    return pnl_asgi_wake(self, &self->readers);
}

static int check_length(exchange *self, uint64_t total, bool more)
{
    const pnl_http_head *head = &self->head;
    if (!head->has_length || total == head->length || (more && total < head->length) ||
        self->is_head || !pnl_http_status_has_body(head->status))
        return 0;
    return breach("the ASGI response's body is %s than its Content-Length: %llu bytes, not %llu",
                  total > head->length ? "longer" : "shorter", (unsigned long long)total,
                  (unsigned long long)head->length);
}

static int write_body(exchange *self, PyObject *body, bool more)
{
    Py_ssize_t size = PyBytes_GET_SIZE(body);
    /* A second end is ignored. Data is not, or a stream that forgot more_body would never end. */
    if (self->completed && size == 0 && !more)
        return 0;
    if (!self->started || self->completed)
        return breach("the ASGI app sent 'http.response.body' %s",
                      self->started ? "after its response had ended"
                                    : "before 'http.response.start'");
    pnl_http_connection *connection = pnl_asgi_connection(self);
    if (connection == NULL)
        return more ? 0 : complete(self);
    if (check_length(self, self->sent + (uint64_t)size, more) < 0)
        return -1;
    self->sent += (uint64_t)size;
    bool is_first = !connection->head_sent;
    if ((is_first && send_head(self, more ? -1 : size) < 0) ||
        pnl_http_send_body(connection, &body, 1, more) < 0 ||
        (more ? pnl_wire_flush(connection->wire)
              : pnl_http_send_end(connection, PNL_HTTP_LITERAL(""))) < 0) {
        pnl_http_cut(connection);
        return -1;
    }
    if (!more && complete(self) < 0)
        return -1;
    if (is_first)
        log_access(self, self->head.status);
    return 0;
}

int pnl_asgi_fail(exchange *self)
{
    if (self->completed)
        return 0;
    keep_head_back(self);
    self->started = true;
    pnl_http_connection *connection = pnl_asgi_connection(self);
    bool answers = connection != NULL && !connection->head_sent;
    int status = answers ? pnl_http_send_status(connection, 500) : 0;
    if (connection != NULL && (!answers || status < 0))
        pnl_http_cut(connection);
    if (status < 0 || complete(self) < 0)
        return -1;
    if (answers)
        log_access(self, 500);
    return 0;
}

static PySendResult end_send(pnl_asgi_call *call, PyObject **result)
{
    if (pnl_asgi_end_wait(call) < 0)
        return PYGEN_ERROR;
    *result = Py_NewRef(Py_None);
    return PYGEN_RETURN;
}

/* Hands the rest of the call to a coroutine method of the server. */
static PySendResult delegate(pnl_asgi_call *call, PyObject **result, const char *method)
{
    exchange *self = call->exchange;
    *result =
        pnl_asgi_call_server(self->service, method,
                             Py_BuildValue("ON", call->message, pnl_asgi_channel_new(self, true)));
    return *result ? PYGEN_NEXT : PYGEN_ERROR;
}

static PySendResult send_body(pnl_asgi_call *call, PyObject **result)
{
    exchange *self = call->exchange;
    if (pnl_asgi_end_wait(call) < 0)
        return PYGEN_ERROR;
    /* An earlier send() is still waiting, or was cancelled: more must not pile up behind it. */
    if (self->sent > 0 && !self->completed && pnl_asgi_connection(self) != NULL &&
        !pnl_http_is_sent(self->connection)) {
        call->step = send_body;
        return pnl_asgi_wait(call, &self->writers, result);
    }
    call->step = end_send;
    PyObject *body = item_of(call->message, WORD(body));
    if (body == Py_None)
        Py_SETREF(body, PyBytes_FromStringAndSize(NULL, 0));
    body = as_bytes(body, "an ASGI response's body");
    PyObject *flag = body ? item_of(call->message, WORD(more_body)) : NULL;
    int more = flag ? PyObject_IsTrue(flag) : -1;
    int status = more < 0 ? -1 : write_body(self, body, more);
    Py_XDECREF(flag);
    Py_XDECREF(body);
    if (status < 0)
        return PYGEN_ERROR;
    /* A Task that watches for the disconnect is about to cancel this one. If that met a send(),
       the generator behind it would be left to the collector. */
    if (more && self->spared_sends > 0 && self->told != pnl_context_current()) {
        self->spared_sends--;
        return end_send(call, result);
    }
    if (more && self->gone)
        return delegate(call, result, "_refuse_send");
    if (more && (pnl_asgi_connection(self) == NULL || !pnl_http_is_sent(self->connection)))
        return pnl_asgi_wait(call, &self->writers, result);
    return end_send(call, result);
}

/* Python does not intern a literal with a dot, so these are never the same object. */
static bool is_type(PyObject *type, PyObject *word)
{
    Py_ssize_t size = PyUnicode_GET_LENGTH(word);
    return PyUnicode_Check(type) && PyUnicode_GET_LENGTH(type) == size &&
           PyUnicode_IS_ASCII(type) &&
           memcmp(PyUnicode_DATA(type), PyUnicode_DATA(word), (size_t)size) == 0;
}

static PySendResult dispatch(pnl_asgi_call *call, PyObject *type, PyObject **result)
{
    exchange *self = call->exchange;
    if (is_type(type, WORD(content)))
        return send_body(call, result);
    if (is_type(type, WORD(start)))
        return start_response(self, call->message) < 0 ? PYGEN_ERROR : end_send(call, result);
    if (is_type(type, WORD(pathsend))) {
        keep_head_back(self); /* a file that cannot be read then still gives a 500 */
        return delegate(call, result, "_send_file");
    }
    breach("the ASGI app sent a message of the type %.100R, which HTTP does not have", type);
    return PYGEN_ERROR;
}

PySendResult pnl_asgi_send(pnl_asgi_call *call, PyObject **result)
{
    exchange *self = call->exchange;
    if (PyErr_Occurred())
        return PYGEN_ERROR;
    call->step = end_send;
    PyObject *type = item_of(call->message, WORD(type));
    PySendResult status = type ? dispatch(call, type, result) : PYGEN_ERROR;
    Py_XDECREF(type);
    return status;
}
