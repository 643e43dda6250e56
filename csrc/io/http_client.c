/* Reading responses, and deciding what becomes of the connection. */
#include "io/http_client.h"

#include <poll.h>

/* A connection is given up this long before the server says that it will close it. */
#define HINT_MARGIN_SECONDS 1
/* After this long the loop may have been blocked or stopped, and have missed the server's close. */
#define UNCHECKED_IDLE_TIME PNL_MILLISECOND

typedef pnl_http_client client;

/* The action may end the exchange, and the connection begin another. */
static void invoke(client *self, pnl_action action, void *target, PyObject *argument)
{
    PyObject *exchange = Py_XNewRef(self->exchange), *context = Py_XNewRef(self->context);
    if (exchange != NULL)
        pnl_invoke(self->wire->handle.loop, context, action, target, argument);
    Py_XDECREF(context);
    Py_XDECREF(exchange);
}

void pnl_http_client_detach(client *self)
{
    self->phase = PNL_CLIENT_OVER;
    Py_CLEAR(self->exchange);
    Py_CLEAR(self->context);
}

/* What that means for an exchange is decided once the wire has closed. */
static void hang_up(client *self)
{
    self->phase = PNL_CLIENT_OVER;
    pnl_handle_close(&self->wire->handle);
}

static int stand_idle(client *self)
{
    self->phase = PNL_CLIENT_IDLE;
    self->reused = true;
    self->idle_since = pnl_now();
    pnl_handle_set_referenced(&self->wire->handle, false);
    return pnl_wire_set_silence_limit(self->wire, self->terms.idle_limit);
}

/* TLS knows of an alert behind the response before the wire has acted on it. */
static bool may_say_more(const pnl_wire *wire)
{
    return pnl_wire_is_open(wire) && !wire->at_eof &&
           !(wire->tls != NULL && (wire->tls->peer_closed || wire->tls->failed));
}

/* Ends an exchange whose response has been read, unless its request should go on. */
static int try_release(client *self)
{
    pnl_wire *wire = self->wire;
    bool delivered = self->body_sent && wire->backlog == 0 && wire->error == 0;
    if (self->phase != PNL_CLIENT_SENDING || !(delivered || self->declined))
        return 0;
    bool reusable = delivered && self->terms.idle_limit > 0 && may_say_more(wire);
    PyObject *exchange = self->exchange; /* held by invoke() */
    pnl_http_client_detach(self);
    if (!reusable)
        hang_up(self);
    else if (stand_idle(self) < 0)
        return -1;
    return self->face->released(exchange, reusable    ? PNL_EXCHANGE_REUSABLE
                                          : delivered ? PNL_EXCHANGE_SPENT
                                                      : PNL_EXCHANGE_DECLINED);
}

static int end_response(client *self)
{
    PyObject *exchange = self->exchange;
    self->phase = PNL_CLIENT_SENDING;
    pnl_wire_set_reading(self->wire, true);
    /* The connection is free before the program hears of the end, and perhaps asks again. */
    return try_release(self) < 0 ? -1 : self->face->body_end(exchange);
}

static void expect_body(client *self, const pnl_http_response *head)
{
    uint64_t *idle_limit = &self->terms.idle_limit;
    if (!head->keep_alive) {
        *idle_limit = 0;
    } else if (head->idle_seconds >= 0) {
        uint64_t seconds = (uint64_t)Py_MAX(head->idle_seconds - HINT_MARGIN_SECONDS, 0);
        *idle_limit = Py_MIN(*idle_limit, seconds * 1000 * PNL_MILLISECOND);
    }
    /* RFC 9112 9.5: a server that has turned the request down has no use for the rest of it. */
    self->declined = head->status >= 300;
    self->ends_at_close = head->framing == PNL_HTTP_FRAMING_CLOSE;
    self->phase = PNL_CLIENT_AT_BODY;
    pnl_http_body_init(&self->body, head->framing, head->content_length,
                       self->terms.max_header_size);
}

static int refuse(client *self, pnl_http_result result)
{
    self->malformed = &pnl_http_errors[result];
    hang_up(self);
    return 0;
}

/* Each read_* returns 1 if another step may be possible, 0 if not, or -1. */

static int read_head(client *self, pnl_http_span *input)
{
    pnl_http_response head;
    pnl_http_result result = pnl_http_response_parse(
        &self->parser, *input, self->terms.max_header_size, self->terms.method, &head);
    if (result != PNL_HTTP_OK)
        return result == PNL_HTTP_INCOMPLETE ? 0 : refuse(self, result);
    input->data += head.size;
    input->size -= head.size;
    if (!head.interim)
        expect_body(self, &head);
    return self->face->head(self->exchange, &head, *input) < 0 ? -1 : 1;
}

static int read_body(client *self, pnl_http_span *input)
{
    pnl_http_span output;
    switch (pnl_http_body_decode(&self->body, input, &output)) {
    case PNL_HTTP_BODY_DATA:
        return self->face->body(self->exchange, output) < 0 ? -1 : 1;
    case PNL_HTTP_BODY_TRAILERS:
        return self->face->trailers(self->exchange, output) < 0 ? -1 : 1;
    case PNL_HTTP_BODY_DONE:
        /* RFC 9112 6.3: what follows must never pass for the next response. */
        if (input->size > 0)
            self->terms.idle_limit = 0;
        return end_response(self);
    case PNL_HTTP_BODY_ERROR:
        return refuse(self, self->body.error);
    default:
        return 0;
    }
}

/* All of a read is consumed, so only the start of a head is ever kept. */
static int parse(client *self, pnl_http_span *input)
{
    int status = 1;
    while (status > 0 && pnl_wire_is_open(self->wire)) {
        if (self->phase == PNL_CLIENT_AT_HEAD)
            status = read_head(self, input);
        else
            status = self->phase == PNL_CLIENT_AT_BODY ? read_body(self, input) : 0;
    }
    if (self->phase != PNL_CLIENT_AT_HEAD)
        input->size = 0;
    return status;
}

static int parse_after_partial_head(client *self)
{
    pnl_buffer *kept = &self->partial_head;
    if (pnl_buffer_append(kept, self->fresh.data, self->fresh.size) < 0)
        return -1;
    pnl_http_span input = {kept->data, kept->size};
    int status = parse(self, &input);
    if (input.size == 0)
        pnl_buffer_free(kept);
    else if (input.size < kept->size)
        memmove(kept->data, input.data, kept->size = input.size);
    return status;
}

static int read_fresh(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *Py_UNUSED(argument))
{
    client *self = (client *)target;
    pnl_http_span input = self->fresh;
    int status;
    if (self->partial_head.size > 0)
        status = parse_after_partial_head(self);
    else if ((status = parse(self, &input)) >= 0 && input.size > 0)
        status = pnl_buffer_append(&self->partial_head, input.data, input.size);
    if (status < 0)
        pnl_wire_fail(self->wire, ENOMEM, "read");
    return status < 0 ? -1 : 0;
}

static void on_data(PyObject *owner, const char *data, size_t size)
{
    client *self = (client *)owner;
    if (self->phase == PNL_CLIENT_SENDING) {
        self->terms.idle_limit = 0;
    } else if (self->phase == PNL_CLIENT_IDLE || (self->reused && !self->head_sent)) {
        self->spoke_out_of_turn = true;
        hang_up(self);
    } else {
        self->answered = true;
        self->fresh = (pnl_http_span){data, size};
        invoke(self, read_fresh, self, NULL);
    }
}

static int end_at_close(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *Py_UNUSED(argument))
{
    return end_response((client *)target);
}

static void on_end(PyObject *owner)
{
    client *self = (client *)owner;
    /* RFC 9112 9.8: without TLS's own farewell, anybody on the way could have cut it short. */
    if (self->phase == PNL_CLIENT_AT_BODY && self->ends_at_close &&
        !pnl_wire_is_truncated(self->wire))
        invoke(self, end_at_close, self, NULL);
    else if (self->phase != PNL_CLIENT_SENDING) /* a server may go on reading after it has ended */
        hang_up(self);
}

static int go_on_sending(pnl_loop *loop, PyObject *target, PyObject *Py_UNUSED(argument))
{
    client *self = (client *)target;
    PyObject *exchange = self->exchange;
    if (try_release(self) < 0)
        return -1;
    return self->exchange == exchange ? self->face->flushed(loop, exchange, NULL) : 0;
}

static void on_flushed(PyObject *owner)
{
    if (pnl_http_client_is_sent((client *)owner))
        invoke((client *)owner, go_on_sending, owner, NULL);
}

static void on_rested(pnl_deferred *work)
{
    client *self = PNL_CONTAINER(work, client, rest_work);
    self->resting = false;
    self->burst = 0;
    on_flushed((PyObject *)self);
    Py_DECREF(self);
}

void pnl_http_client_rest(client *self)
{
    self->resting = true;
    if (pnl_defer(&self->wire->handle.loop->pending, &self->rest_work, on_rested))
        Py_INCREF(self);
}

static void on_timed_out(PyObject *owner)
{
    client *self = (client *)owner;
    if (self->phase == PNL_CLIENT_IDLE)
        hang_up(self);
    else
        invoke(self, self->face->timed_out, self->exchange, NULL);
}

static PyObject *cause_of_close(const client *self)
{
    if (self->malformed != NULL)
        return pnl_error_new(PyExc_ValueError, self->malformed->code, "Invalid HTTP response: %s",
                             self->malformed->message);
    if (self->wire->error != 0)
        return pnl_wire_error(self->wire);
    return pnl_error_new(PyExc_ConnectionResetError, "ECONNRESET",
                         self->answered
                             ? "aborted: the connection ended in the middle of a message"
                             : "socket hang up: the connection ended without a response");
}

static int tell_failure(pnl_loop *loop, PyObject *target, PyObject *Py_UNUSED(argument))
{
    client *self = (client *)target;
    PyObject *exchange = self->exchange, *error = cause_of_close(self);
    pnl_http_client_detach(self);
    int status = error ? self->face->failed(loop, exchange, error) : -1;
    Py_XDECREF(error);
    return status;
}

static void on_closed(PyObject *owner)
{
    client *self = (client *)owner;
    invoke(self, tell_failure, self, NULL);
    pnl_http_client_detach(self); /* a loop that is closing invokes nothing */
}

const pnl_sink pnl_http_client_sink = {
    .data = on_data,
    .end = on_end,
    .flushed = on_flushed,
    .timed_out = on_timed_out,
    .closed = on_closed,
};

pnl_http_client *pnl_http_client_of(const pnl_wire *wire)
{
    return wire->reader.sink == &pnl_http_client_sink ? (client *)wire->reader.owner : NULL;
}

pnl_http_client *pnl_http_client_new(pnl_wire *wire, const pnl_http_client_face *face)
{
    client *self = (client *)PyType_GenericAlloc(wire->handle.loop->state->types.HttpClient, 0);
    if (self == NULL)
        return NULL;
    self->wire = (pnl_wire *)Py_NewRef(wire);
    self->face = face;
    return self;
}

bool pnl_http_client_is_ready(client *self)
{
    if (self->phase != PNL_CLIENT_IDLE || !may_say_more(self->wire))
        return false;
    uint64_t idle_time = self->reused ? pnl_now() - self->idle_since : 0;
    if (idle_time < UNCHECKED_IDLE_TIME)
        return true;
    struct pollfd input = {.fd = pnl_wire_descriptor(self->wire), .events = POLLIN};
    return idle_time < self->terms.idle_limit && poll(&input, 1, 0) == 0;
}

void pnl_http_client_begin(client *self, PyObject *exchange, PyObject *context,
                           const pnl_exchange_terms *terms)
{
    self->exchange = Py_NewRef(exchange);
    self->context = Py_XNewRef(context);
    self->terms = *terms;
    self->phase = PNL_CLIENT_AT_HEAD;
    self->head_sent = self->body_sent = self->answered = false;
    self->burst = 0;
    pnl_handle_set_referenced(&self->wire->handle, true);
}

bool pnl_http_client_was_stale(const client *self)
{
    return self->reused && !self->answered &&
           (self->wire->at_eof || self->wire->error != 0 || self->spoke_out_of_turn);
}

static void client_dealloc(client *self)
{
    pnl_buffer_free(&self->partial_head);
    Py_DECREF(self->wire);
    pnl_object_free(self);
}

static PyType_Spec spec = {
    .name = "pynodeloop._native.HttpClient",
    .basicsize = sizeof(client),
    .flags = PNL_INTERNAL_TYPE_FLAGS,
    .slots = (PyType_Slot[]){{Py_tp_dealloc, client_dealloc}, {0}},
};

int pnl_http_client_setup(PyObject *module, pnl_state *state)
{
    return pnl_type_add(module, &spec, NULL, &state->types.HttpClient);
}
