/* Turns what a client's connection reads into the events of a ClientRequest and its response.

   Heads are announced by ticks. A short response has therefore been read, and its connection is
   back in the pool, by the time that the program sees it. */
#include "core/timeout.h"
#include "faces/node/http_client.h"

typedef pnl_client_request request;

static bool is_heard(void *emitter, PyObject *event)
{
    return emitter != NULL && pnl_listener_count(emitter, event) > 0;
}

static int notify_named(request *self, const char *name, PyObject *argument)
{
    PyObject *event = PyUnicode_InternFromString(name);
    int status = event ? pnl_notify(self, event, argument) : -1;
    Py_XDECREF(event);
    return status;
}

static int announce_interim(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *message)
{
    request *self = (request *)target;
    if (self->stream.destroyed && !self->excused)
        return 0;
    if (((pnl_client_response *)message)->status_code == 100 &&
        notify_named(self, "continue", NULL) < 0)
        return -1;
    return notify_named(self, "information", message);
}

static int announce_response(pnl_loop *loop, PyObject *target, PyObject *response)
{
    PyObject *error = ((pnl_stream *)response)->error;
    /* Its body could not be held, and nobody has the response yet to hear that from it. */
    if (error != NULL && PyErr_GivenExceptionMatches(error, PyExc_MemoryError))
        return pnl_emit(target, loop->state->names.error, &error, 1) < 0 ? -1 : 0;
    if (((pnl_stream *)response)->destroyed)
        return 0;
    int heard = pnl_emit(target, loop->state->names.response, &response, 1);
    if (heard != 0)
        return heard < 0 ? -1 : 0;
    return pnl_readable_resume((pnl_stream *)response);
}

static PyObject *tunnel_event(const request *self)
{
    return self->terms.method == PNL_HTTP_CONNECT ? PNL_NAME(self, connect)
                                                  : PNL_NAME(self, upgrade);
}

static int announce_tunnel(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *arguments)
{
    request *self = (request *)target;
    if (self->stream.destroyed)
        return pnl_stream_destroy(&self->socket->stream, NULL);
    if (pnl_client_request_excuse(self) < 0)
        return -1;
    return pnl_emit(self, tunnel_event(self), PySequence_Fast_ITEMS(arguments), 3) < 0 ? -1 : 0;
}

static int open_tunnel(request *self, pnl_client_response *message, pnl_http_span rest)
{
    pnl_wire *wire = self->connection->wire;
    PyObject *arguments = Py_BuildValue("OOy#", message, self->socket, rest.data, rest.size);
    if (arguments == NULL)
        return -1;
    pnl_http_client_detach(self->connection);
    Py_CLEAR(self->connection);
    self->delivered = true;
    self->socket->stream.quiet_errors = false;
    bool failed = pnl_wire_set_silence_limit(wire, 0) < 0 ||
                  pnl_socket_take_over(self->socket, wire) < 0 ||
                  pnl_discard(PyObject_CallMethod(self->pool, "forget", "(O)", self->socket)) < 0 ||
                  pnl_client_request_proceed(self) < 0 ||
                  pnl_tick(self->stream.loop, announce_tunnel, self, arguments) < 0;
    Py_DECREF(arguments);
    return failed ? -1 : 0;
}

static int refuse_tunnel(request *self)
{
    pnl_raise(pnl_error_new(PyExc_ValueError, "ERR_HTTP_UNEXPECTED_UPGRADE",
                            "the server switched protocols, and nothing listens for %R",
                            tunnel_event(self)));
    return pnl_stream_end_raised(&self->stream, pnl_stream_destroy);
}

static int on_head(PyObject *exchange, const pnl_http_response *head, pnl_http_span rest)
{
    request *self = (request *)exchange;
    /* As in Node, a listener for "connect" gets a refusal too. */
    bool may_tunnel = head->tunnel || (self->terms.method == PNL_HTTP_CONNECT && !head->interim);
    bool tunnels = may_tunnel && is_heard(self, tunnel_event(self));
    if (head->tunnel && !tunnels)
        return refuse_tunnel(self);
    pnl_client_response *response = pnl_client_response_new(self, head);
    if (response == NULL)
        return -1;
    int status = 0;
    if (self->connection == NULL) {
        /* A finaliser that ran just now has destroyed the request. */
    } else if (tunnels || head->interim) {
        response->message.complete = true;
        if ((status = pnl_readable_push(&response->message.stream, NULL)) >= 0)
            status =
                tunnels ? open_tunnel(self, response, rest)
                        : pnl_tick(self->stream.loop, announce_interim, self, (PyObject *)response);
    } else {
        self->response = (pnl_client_response *)Py_NewRef(response);
        Py_CLEAR(self->content);
        status = pnl_tick(self->stream.loop, announce_response, self, (PyObject *)response);
    }
    Py_DECREF(response);
    return status;
}

/* A listener's error is not the connection's. Once one ends the run, the rest is only buffered. */
static int push(request *self, PyObject *chunk)
{
    pnl_stream *body = (pnl_stream *)Py_NewRef(self->response);
    body->reader.in_call |= body->loop->halt != NULL;
    int wants_more = pnl_readable_push(body, chunk);
    if (wants_more < 0)
        pnl_report(body->loop);
    else if (!wants_more && chunk != NULL && !body->reader.fetching && self->connection != NULL)
        pnl_wire_set_reading(self->connection->wire, false);
    Py_DECREF(body);
    return 0;
}

static int on_body(PyObject *exchange, pnl_http_span data)
{
    PyObject *chunk = PyBytes_FromStringAndSize(data.data, (Py_ssize_t)data.size);
    int status = chunk ? push((request *)exchange, chunk) : -1;
    Py_XDECREF(chunk);
    return status;
}

static int on_trailers(PyObject *exchange, pnl_http_span part)
{
    return pnl_buffer_append(&((request *)exchange)->response->message.raw_trailers, part.data,
                             part.size);
}

static int on_body_end(PyObject *exchange)
{
    request *self = (request *)exchange;
    if (self->response == NULL)
        return 0;
    self->response->message.complete = true;
    return push(self, NULL);
}

static int proceed(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *Py_UNUSED(argument))
{
    return pnl_client_request_proceed((request *)target);
}

static int excuse(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *Py_UNUSED(argument))
{
    return pnl_client_request_excuse((request *)target);
}

static int conclude(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *Py_UNUSED(argument))
{
    request *self = (request *)target;
    return pnl_client_request_proceed(self) < 0 ? -1 : pnl_client_request_conclude(self);
}

static int on_released(PyObject *exchange, pnl_exchange_outcome outcome)
{
    request *self = (request *)exchange;
    Py_CLEAR(self->connection);
    self->delivered = outcome != PNL_EXCHANGE_DECLINED;
    bool has_more_to_do = !self->stream.writer.finished || self->response->message.stream.destroyed;
    if (has_more_to_do &&
        pnl_tick(self->stream.loop, self->delivered ? conclude : excuse, self, NULL) < 0)
        return -1;
    if (outcome != PNL_EXCHANGE_REUSABLE)
        return 0;
    return pnl_discard(
        PyObject_CallMethodOneArg(self->pool, PNL_NAME(self, release), (PyObject *)self->socket));
}

/* RFC 9110 9.2.2 */
static bool may_repeat(const request *self)
{
    pnl_http_method method = self->terms.method;
    return !self->streamed && method != PNL_HTTP_POST && method != PNL_HTTP_PATCH &&
           method != PNL_HTTP_CONNECT && method != PNL_HTTP_OTHER_METHOD;
}

static int on_failed(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *error)
{
    request *self = (request *)target;
    pnl_client_response *response = self->response;
    bool retries = pnl_http_client_was_stale(self->connection) &&
                   (!self->connection->head_sent || may_repeat(self));
    Py_CLEAR(self->connection);
    if (retries) {
        self->content_sent = false;
        if (pnl_exchange_start_clock(self) == 0 &&
            pnl_discard(PyObject_CallMethod(self->pool, "connect", "(O)", self)) == 0)
            return 0;
        return pnl_stream_end_raised(&self->stream, pnl_stream_destroy);
    }
    error = self->socket->stream.error ? self->socket->stream.error : error;
    if (response != NULL && response->message.complete) {
        self->excused = true;
    } else if (is_heard(response, PNL_NAME(self, error))) {
        Py_INCREF(response);
        int status = pnl_stream_destroy(&response->message.stream, error);
        Py_DECREF(response);
        return status;
    }
    return pnl_stream_destroy(&self->stream, error);
}

static int emit_timeout(request *self)
{
    PyObject *event = PNL_NAME(self, timeout), *response = Py_XNewRef(self->response);
    int status = pnl_notify(self, event, NULL);
    if (status == 0 && response != NULL)
        status = pnl_notify(response, event, NULL);
    Py_XDECREF(response);
    return status;
}

/* Node only emits the event, so that a timeout which nobody listens for does nothing at all. */
static int on_timed_out(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *Py_UNUSED(argument))
{
    request *self = (request *)target;
    PyObject *event = PNL_NAME(self, timeout);
    if (is_heard(self, event) || is_heard(self->response, event) || is_heard(self->socket, event))
        return emit_timeout(self);
    if (self->timeout == 0)
        return 0;
    const pnl_wire *wire = self->connection ? self->connection->wire : NULL;
    if (wire != NULL && !wire->reading && !wire->at_eof) /* it is we who keep the server waiting */
        return pnl_exchange_start_clock(self);
    pnl_raise(pnl_error_new(PyExc_TimeoutError, "ETIMEDOUT",
                            "the request saw no traffic for %llu ms",
                            (unsigned long long)(self->timeout / PNL_MILLISECOND)));
    return pnl_stream_end_raised(&self->stream, pnl_stream_destroy);
}

static const pnl_http_client_face face = {
    .head = on_head,
    .body = on_body,
    .trailers = on_trailers,
    .body_end = on_body_end,
    .flushed = proceed,
    .timed_out = on_timed_out,
    .released = on_released,
    .failed = on_failed,
};

static PyObject *on_waited(PyObject *self, PyObject *Py_UNUSED(argument))
{
    PNL_GUARD(self);
    return on_timed_out(NULL, self, NULL) < 0 ? NULL : Py_NewRef(Py_None);
}

static int stop_waiting(request *self)
{
    PyObject *timer = self->wait_timer;
    self->wait_timer = NULL;
    int status = timer ? pnl_discard(PyObject_CallMethodNoArgs(timer, PNL_NAME(self, close))) : 0;
    Py_XDECREF(timer);
    return status;
}

int pnl_exchange_start_clock(request *self)
{
    static PyMethodDef definition = {"timed_out", on_waited, METH_O, NULL};
    if (stop_waiting(self) < 0)
        return -1;
    if (self->connection != NULL)
        return pnl_wire_set_silence_limit(self->connection->wire, self->timeout);
    if (self->timeout == 0 || self->response != NULL || self->delivered || self->stream.destroyed)
        return 0;
    PyObject *callback = PyCFunction_New(&definition, (PyObject *)self);
    double when = (double)(pnl_loop_now(self->stream.loop) + self->timeout) / 1e9;
    self->wait_timer = callback ? pnl_timeout_at(self->stream.loop, when, callback, Py_None) : NULL;
    Py_XDECREF(callback);
    return self->wait_timer ? 0 : -1;
}

static int announce_socket(pnl_loop *loop, PyObject *target, PyObject *socket)
{
    request *self = (request *)target;
    if (!self->stream.destroyed && pnl_notify(self, loop->state->names.socket, socket) < 0)
        pnl_report(loop);
    return pnl_client_request_proceed(self);
}

/* Borrowed. NULL with no exception set for a socket that is closed, or is busy in another way. */
static pnl_http_client *connection_on(pnl_socket *socket)
{
    pnl_wire *wire = socket->wire;
    if (wire == NULL || !pnl_wire_is_open(wire) || wire->at_eof)
        return NULL;
    if (wire->reader.owner != (PyObject *)socket) {
        pnl_http_client *connection = pnl_http_client_of(wire);
        return connection && pnl_http_client_is_ready(connection) ? connection : NULL;
    }
    pnl_http_client *connection = pnl_http_client_new(wire, &face);
    if (connection == NULL)
        return NULL;
    pnl_socket_hand_over(socket, &pnl_http_client_sink, connection);
    pnl_wire_set_reading(wire, true);
    Py_DECREF(connection);
    /* It may outlive by far the request that opened it, and what that one's context holds. */
    Py_CLEAR(socket->context);
    return connection;
}

int pnl_exchange_begin(request *self, pnl_socket *socket, PyObject *pool)
{
    pnl_http_client *connection = connection_on(socket);
    if (connection == NULL)
        return PyErr_Occurred() ? -1 : 0;
    pnl_http_client_begin(connection, (PyObject *)self, self->context, &self->terms);
    self->connection = (pnl_http_client *)Py_NewRef(connection);
    self->reused_socket = connection->reused;
    Py_XSETREF(self->socket, (pnl_socket *)Py_NewRef(socket));
    Py_XSETREF(self->pool, Py_NewRef(pool));
    /* The caller may be in the context of another request. */
    if (pnl_exchange_start_clock(self) < 0 ||
        pnl_enqueue(&self->stream.loop->ticks, self->context, announce_socket, (PyObject *)self,
                    (PyObject *)socket) < 0)
        return -1;
    return 1;
}

void pnl_exchange_abort(request *self)
{
    if (self->connection != NULL) {
        pnl_handle_close(&self->connection->wire->handle);
        pnl_http_client_detach(self->connection);
        Py_CLEAR(self->connection);
    }
}
