/* Reading requests, and deciding what the connection does next. */
#include "io/http_connection.h"

/* Reading stops while this much input waits for its turn. */
#define INPUT_LIMIT 65536
/* In milliseconds. Closing with input unread would reset the connection, and could take the
   response with it (RFC 9112 9.6). */
#define LINGER_TIME 5000
#define FIRST_PROBE_DELAY 50
#define LAST_PROBE_DELAY 800

typedef pnl_http_connection connection;

typedef enum { NO_DEADLINE, KEEP_ALIVE, GRACE, HEAD, REQUEST, PROBE, LINGER } deadline;

static const pnl_http_error too_slow = {408, "ERR_HTTP_REQUEST_TIMEOUT",
                                        "the request did not arrive in time"};
static const pnl_http_error cut_short = {400, "HPE_INVALID_EOF_STATE",
                                         "the connection ended in the middle of a request"};

static void pump(connection *self, const char *data, size_t size);
static void on_flushed(PyObject *owner);

static pnl_loop *loop_of(const connection *self)
{
    return self->wire->handle.loop;
}

static size_t waiting_input(const connection *self)
{
    return self->input.size - self->input_start;
}

/* RFC 9112 2.2: some clients send an empty line after a body. */
static bool head_has_begun(const connection *self)
{
    size_t size = waiting_input(self);
    return size > 2 || (size > 0 && self->input.data[self->input_start] != '\r');
}

/* Running out of memory costs this connection, and not the server. */
static void check(connection *self, int status)
{
    if (status < 0) {
        PyErr_WriteUnraisable((PyObject *)self);
        pnl_wire_fail(self->wire, ENOMEM, "malloc");
    }
}

static void on_wake(pnl_deferred *work)
{
    connection *self = PNL_CONTAINER(work, connection, wake_work);
    bool has_rested = self->resting;
    self->resting = false;
    if (has_rested)
        on_flushed((PyObject *)self);
    else
        pump(self, "", 0);
    Py_DECREF(self);
}

static void wake(connection *self)
{
    if ((!self->pumping || self->resting) && pnl_wire_is_open(self->wire) &&
        pnl_defer(&loop_of(self)->pending, &self->wake_work, on_wake))
        Py_INCREF(self);
}

void pnl_http_rest(connection *self)
{
    self->burst = 0;
    self->resting = true;
    wake(self);
}

static void apply_timeout(connection *self)
{
    uint64_t limit = self->service->timeout * PNL_MILLISECOND;
    if (self->wire->silence_limit != limit)
        check(self, pnl_wire_set_silence_limit(self->wire, limit));
}

static void abort_exchange(connection *self)
{
    PyObject *exchange = self->exchange, *context = self->context;
    self->exchange = self->context = NULL;
    self->responding = false;
    pnl_request_span_end(&self->span);
    if (exchange != NULL)
        self->service->face->aborted(self, exchange, context);
    Py_XDECREF(exchange);
    Py_XDECREF(context);
}

static void start_closing(connection *self)
{
    self->phase = PNL_AT_CLOSE;
    check(self, pnl_wire_flush(self->wire));
    pnl_wire_shut(self->wire);
}

void pnl_http_cut(connection *self)
{
    self->phase = PNL_AT_CLOSE;
    check(self, pnl_wire_flush(self->wire));
    pnl_handle_close(&self->wire->handle);
}

static void refuse(connection *self, const pnl_http_error *error)
{
    pnl_wire *wire = self->wire;
    if (self->head_sent && !self->body_sent)
        pnl_http_cut(self);
    else if (self->head_sent)
        start_closing(self);
    self->phase = PNL_AT_CLOSE;
    self->keep_alive = self->client_closes = false;
    check(self, pnl_wire_flush(wire));
    uint64_t written = wire->bytes_written;
    self->service->face->refused(self, error);
    if (!self->head_sent && wire->bytes_written == written)
        check(self, pnl_http_send_status(self, error->status));
    start_closing(self);
    abort_exchange(self);
}

static bool read_head(connection *self, pnl_http_span *input)
{
    pnl_http_request head;
    pnl_http_result result =
        pnl_http_request_parse(&self->parser, *input, self->service->max_header_size, &head);
    if (result != PNL_HTTP_OK) {
        if (result != PNL_HTTP_INCOMPLETE)
            refuse(self, &pnl_http_errors[result]);
        return result != PNL_HTTP_INCOMPLETE;
    }
    input->data += head.size;
    input->size -= head.size;
    bool has_body = head.framing != PNL_HTTP_FRAMING_NONE;
    if (has_body)
        pnl_http_body_init(&self->body, head.framing, head.content_length,
                           self->service->max_header_size);
    self->phase = has_body ? PNL_AT_BODY : PNL_AT_RESPONSE;
    self->deadline = NO_DEADLINE;
    self->has_more_input = input->size > head.content_length;
    self->responding = true;
    self->is_1_1 = head.minor_version > 0;
    self->is_head = head.method == PNL_HTTP_HEAD;
    unsigned most = self->service->max_requests_per_socket;
    self->requests++;
    self->keep_alive = head.keep_alive && (most == 0 || self->requests < most);
    self->client_closes = !head.keep_alive;
    self->owes_continue = has_body && head.expect == PNL_HTTP_EXPECT_CONTINUE;
    if (PNL_MEASURING)
        pnl_request_span_open(&self->span, head.method_name, head.target,
                              self->service->service.context,
                              &self->service->service.route_contexts);
    self->service->face->request(self, &head, *input);
    return true;
}

static bool read_body(connection *self, pnl_http_span *input)
{
    const pnl_http_face *face = self->service->face;
    pnl_http_span output;
    pnl_http_body_event event = pnl_http_body_decode(&self->body, input, &output);
    self->has_more_input = input->size > 0;
    if (event == PNL_HTTP_BODY_DATA) {
        face->body(self, output);
    } else if (event == PNL_HTTP_BODY_TRAILERS) {
        face->trailers(self, output);
    } else if (event == PNL_HTTP_BODY_DONE) {
        self->phase = PNL_AT_RESPONSE;
        self->owes_continue = false;
        face->body_end(self);
    } else if (event == PNL_HTTP_BODY_ERROR) {
        refuse(self, &pnl_http_errors[self->body.error]);
    }
    return event != PNL_HTTP_BODY_NEED_INPUT;
}

static bool next_exchange(connection *self)
{
    if (self->responding)
        return false;
    Py_CLEAR(self->exchange);
    Py_CLEAR(self->context);
    if (self->phase != PNL_AT_RESPONSE)
        return true;
    if (!self->keep_alive) {
        self->phase = PNL_AT_CLOSE;
        return true;
    }
    self->phase = PNL_AT_HEAD;
    self->head_sent = self->body_sent = self->is_head = self->body_paused = self->probed = false;
    self->burst = self->probe_delay = 0;
    apply_timeout(self); /* a handler may have changed it */
    return true;
}

/* Takes one step, and says whether another may be possible. */
static bool advance(connection *self, pnl_http_span *input)
{
    switch (self->phase) {
    case PNL_AT_HEAD:
        return input->size > 0 && self->wire->backlog == 0 && read_head(self, input);
    case PNL_AT_BODY:
        return !self->body_paused && read_body(self, input);
    case PNL_AT_RESPONSE:
        return next_exchange(self);
    default:
        /* A client that asked for the close and then sent more is not done after all. */
        self->client_closes &= input->size == 0;
        input->size = 0;
        return false;
    }
}

/* A probe needs a byte that is still to be sent. After the head of a response without a body there
   is none, nor once the program has ended the socket; but then the client has all it will get. */
static void probe(connection *self)
{
    bool is_over = self->wire->shut || (self->head_sent && self->bodiless && !head_has_begun(self));
    if (is_over && self->wire->backlog == 0)
        pnl_http_cut(self);
    else
        check(self, pnl_http_probe(self));
    pnl_wire_check(self->wire);
}

static void on_deadline(pnl_timer *timer)
{
    connection *self = (connection *)Py_NewRef(PNL_CONTAINER(timer, connection, timer));
    deadline kind = self->deadline;
    self->deadline = NO_DEADLINE;
    if (kind == PROBE) {
        probe(self);
    } else if (pnl_wire_is_open(self->wire) &&
               (kind == REQUEST || (kind == HEAD && head_has_begun(self)))) {
        refuse(self, &too_slow);
    } else if ((kind == KEEP_ALIVE || kind == GRACE) && pnl_wire_has_input(self->wire)) {
        /* The request came in time, while the loop was busy. */
    } else if (kind != NO_DEADLINE) {
        pnl_wire_finish(self->wire);
    }
    pump(self, "", 0);
    Py_DECREF(self);
}

/* A deadline that is already running goes on, so trickling bytes does not extend it. */
static void set_deadline(connection *self, deadline kind, unsigned milliseconds)
{
    pnl_timer_queue *timers = &loop_of(self)->timers;
    if (kind != NO_DEADLINE && kind == self->deadline)
        return;
    self->deadline = kind;
    if (milliseconds == 0)
        pnl_timer_disarm(timers, &self->timer);
    else
        check(self, pnl_timer_arm(timers, &self->timer, pnl_loop_now(self->wire->handle.loop),
                                  milliseconds * PNL_MILLISECOND));
}

static void wait_for_head(connection *self)
{
    pnl_http_service *service = self->service;
    bool begun = head_has_begun(self);
    if (self->wire->backlog > 0)
        set_deadline(self, NO_DEADLINE, 0);
    else if (self->wire->at_eof && begun)
        refuse(self, &cut_short);
    else if (self->wire->at_eof)
        pnl_wire_finish(self->wire);
    else if (service->service.grace > 0 && !begun)
        set_deadline(self, GRACE, service->service.grace);
    else if (service->service.draining && !begun && !pnl_wire_has_input(self->wire))
        pnl_wire_finish(self->wire);
    else if (begun || self->requests == 0)
        set_deadline(self, HEAD, service->headers_timeout);
    else
        set_deadline(self, KEEP_ALIVE, service->keep_alive_timeout);
}

static void watch_for_departure(connection *self)
{
    if (self->deadline != PROBE)
        self->probe_delay =
            Py_MIN(Py_MAX(self->probe_delay * 2, FIRST_PROBE_DELAY), LAST_PROBE_DELAY);
    set_deadline(self, PROBE, self->probe_delay);
}

static void wait_for_close(connection *self)
{
    pnl_wire *wire = self->wire;
    if (wire->backlog == 0 && (wire->at_eof || self->client_closes)) {
        pnl_wire_finish(wire);
        return;
    }
    pnl_wire_shut(wire);
    unsigned grace = self->service->service.grace, linger = grace > 0 ? grace : LINGER_TIME;
    set_deadline(self, wire->backlog ? NO_DEADLINE : LINGER, wire->backlog ? 0 : linger);
    abort_exchange(self);
}

/* Nothing more can be done now: decides what to wait for, and for how long. */
static void settle(connection *self)
{
    pnl_wire *wire = self->wire;
    if (self->phase == PNL_AT_HEAD)
        wait_for_head(self);
    else if (self->phase == PNL_AT_BODY && wire->at_eof && !self->body_paused)
        refuse(self, &cut_short);
    else if (self->phase == PNL_AT_BODY)
        set_deadline(self, REQUEST, self->service->request_timeout);
    else if (self->phase == PNL_AT_RESPONSE && wire->at_eof)
        watch_for_departure(self);
    else if (self->phase == PNL_AT_RESPONSE)
        set_deadline(self, NO_DEADLINE, 0);
    if (self->phase == PNL_AT_CLOSE && pnl_wire_is_open(wire))
        wait_for_close(self);
    bool needs_input =
        self->phase == PNL_AT_CLOSE || (self->phase == PNL_AT_HEAD && !wire->backlog);
    pnl_wire_set_reading(wire, needs_input || waiting_input(self) < INPUT_LIMIT);
}

static int keep_input(connection *self, const char *data, size_t size)
{
    if (self->input_start > 0) {
        self->input.size = waiting_input(self);
        memmove(self->input.data, self->input.data + self->input_start, self->input.size);
        self->input_start = 0;
    }
    return pnl_buffer_append(&self->input, data, size);
}

/* The one place where the connection moves on. New data is parsed where it lies, if it can be. */
static void pump(connection *self, const char *data, size_t size)
{
    pnl_wire *wire = self->wire;
    pnl_http_span input = {data, size};
    bool from_buffer = waiting_input(self) > 0;
    if (from_buffer) {
        check(self, size > 0 ? keep_input(self, data, size) : 0);
        input = (pnl_http_span){self->input.data + self->input_start, waiting_input(self)};
    }
    self->pumping = true;
    while (pnl_wire_is_open(wire) && loop_of(self)->halt == NULL && advance(self, &input)) {
    }
    self->pumping = false;
    if (input.size == 0 || self->phase == PNL_AT_DETACHED) {
        pnl_buffer_free(&self->input);
        self->input_start = 0;
    } else if (from_buffer) {
        self->input_start = self->input.size - input.size;
    } else {
        check(self, keep_input(self, input.data, input.size));
    }
    check(self, pnl_wire_flush(wire));
    if (loop_of(self)->halt != NULL)
        wake(self);
    else if (pnl_wire_is_open(wire) && self->phase != PNL_AT_DETACHED)
        settle(self);
}

void pnl_http_pause_body(connection *self, bool paused)
{
    if (self->body_paused && !paused)
        wake(self);
    /* The reader often catches up within the turn, and what was read meanwhile needs a copy. */
    if (paused)
        pnl_wire_rest_reading(self->wire);
    self->body_paused = paused;
}

void pnl_http_release(connection *self, bool wants_body)
{
    self->responding = false;
    pnl_request_span_end(&self->span);
    if (self->close_delimited)
        pnl_wire_set_resetting(self->wire, false);
    if (!self->keep_alive && self->phase == PNL_AT_BODY) {
        self->client_closes = false;
        start_closing(self);
        if (wants_body)
            self->phase = PNL_AT_BODY;
    }
    wake(self);
}

void pnl_http_give_up(connection *self)
{
    PyObject *raised = PyErr_GetRaisedException(); /* a failure of the last write would clear it */
    pnl_http_cut(self);
    PyErr_SetRaisedException(raised);
    pnl_report(loop_of(self));
}

void pnl_http_decline(connection *self, int status)
{
    self->keep_alive = self->client_closes = false;
    if (pnl_http_send_status(self, status) < 0)
        pnl_http_give_up(self);
    pnl_http_release(self, false);
}

void pnl_http_detach(connection *self)
{
    self->phase = PNL_AT_DETACHED;
    pnl_request_span_end(&self->span);
    set_deadline(self, NO_DEADLINE, 0);
}

static void on_data(PyObject *owner, const char *data, size_t size)
{
    pump((connection *)owner, data, size);
}

static void on_end(PyObject *owner)
{
    pump((connection *)owner, "", 0);
}

static void on_flushed(PyObject *owner)
{
    connection *self = (connection *)owner;
    if (self->responding && pnl_http_is_sent(self))
        self->service->face->flushed(self);
    pump(self, "", 0);
}

static void on_timed_out(PyObject *owner)
{
    connection *self = (connection *)owner;
    if (self->deadline == KEEP_ALIVE)
        return; /* the client was promised that long */
    if (self->service->face->timed_out != NULL)
        self->service->face->timed_out(self);
    else
        pnl_http_cut(self);
}

static void on_closed(PyObject *owner)
{
    connection *self = (connection *)owner;
    set_deadline(self, NO_DEADLINE, 0);
    pnl_buffer_free(&self->input);
    self->input_start = 0;
    abort_exchange(self);
}

static bool is_idle(PyObject *owner)
{
    connection *self = (connection *)owner;
    if (self->wire->backlog > 0 || self->wire->staged.size > 0)
        return false;
    if (self->service->service.grace > 0) /* its own deadline will close it */
        return false;
    return self->phase == PNL_AT_CLOSE ||
           (self->phase == PNL_AT_HEAD && !head_has_begun(self) && !pnl_wire_has_input(self->wire));
}

static void wind_down(PyObject *owner)
{
    wake((connection *)owner);
}

static const pnl_sink sink = {
    .data = on_data,
    .end = on_end,
    .flushed = on_flushed,
    .timed_out = on_timed_out,
    .closed = on_closed,
    .is_idle = is_idle,
    .wind_down = wind_down,
};

int pnl_http_serve(pnl_http_service *service, pnl_wire *wire)
{
    connection *self =
        (connection *)PyType_GenericAlloc(service->service.loop->state->types.HttpConnection, 0);
    if (self == NULL)
        return -1;
    self->wire = (pnl_wire *)Py_NewRef(wire);
    self->service = (pnl_http_service *)Py_NewRef(service);
    self->timer.fire = on_deadline;
    pnl_wire_attach(&wire->reader, &sink, self);
    apply_timeout(self);
    settle(self);
    Py_DECREF(self);
    return 0;
}

PyObject *pnl_http_service_new(PyTypeObject *type, PyObject *args, const pnl_http_face *face,
                               pnl_action accept)
{
    pnl_http_service *service = pnl_service_new(type, args, accept);
    if (service != NULL)
        service->face = face;
    return (PyObject *)service;
}

/* A program may keep a request where its server can reach it, which makes a cycle. */
static int connection_traverse(connection *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->wire);
    Py_VISIT(self->service);
    return 0;
}

static void connection_dealloc(connection *self)
{
    PyObject_GC_UnTrack(self);
    Py_XDECREF(self->memo);
    Py_DECREF(self->wire);
    Py_DECREF(self->service);
    pnl_object_free(self);
}

static PyType_Spec connection_spec = {
    .name = "pynodeloop._native.HttpConnection",
    .basicsize = sizeof(connection),
    .flags = PNL_INTERNAL_TYPE_FLAGS | Py_TPFLAGS_HAVE_GC,
    .slots = (PyType_Slot[]){{Py_tp_dealloc, connection_dealloc},
                             {Py_tp_traverse, connection_traverse},
                             {0}},
};

#define LIMIT(name) {#name, T_UINT, offsetof(pnl_http_service, name), 0, NULL}

static PyMemberDef limits[] = {
    LIMIT(keep_alive_timeout),
    LIMIT(headers_timeout),
    LIMIT(request_timeout),
    LIMIT(timeout),
    LIMIT(max_header_size),
    LIMIT(max_requests_per_socket),
    {"send_timeout", T_UINT, offsetof(pnl_service, send_timeout), 0, NULL},
    {0},
};

static PyType_Spec service_spec = {
    .name = "pynodeloop._native.HttpService",
    .basicsize = sizeof(pnl_http_service),
    .flags = PNL_INTERNAL_TYPE_FLAGS | Py_TPFLAGS_BASETYPE,
    .slots = (PyType_Slot[]){{Py_tp_members, limits}, {0}},
};

int pnl_http_connection_setup(PyObject *module, pnl_state *state)
{
    if (pnl_type_add(module, &connection_spec, NULL, &state->types.HttpConnection) < 0)
        return -1;
    return pnl_type_add(module, &service_spec, state->types.Service, &state->types.HttpService);
}
