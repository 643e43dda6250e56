/* One connection of a load test: dialling, the handshake, and the face of an HTTP client. */
#include "io/dial.h"
#include "io/load.h"

#define ONE_PACKET 1200

void pnl_load_lane_drop(pnl_load_lane *self)
{
    if (self->client != NULL)
        pnl_http_client_detach(self->client);
    if (self->wire != NULL) {
        self->load->bytes_read += self->wire->bytes_read;
        pnl_handle_close(&self->wire->handle);
    }
    pnl_link_remove(&self->link);
    Py_DECREF(self);
}

/* A failure of the generator's own ends the test, since it says nothing about the server. */
static int check(pnl_load_lane *self, int status)
{
    if (status < 0)
        pnl_load_fail(self->load);
    return 0;
}

/* It is never tried again: the server may have seen it, and the count of requests is exact. */
static int on_failed(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *error)
{
    pnl_load_lane *self = (pnl_load_lane *)target; /* held by the caller */
    pnl_load_lane_drop(self);
    pnl_load_note_end(self->load, self->due, PNL_TALLY_FAILED, error);
    return 0;
}

static int on_released(PyObject *target, pnl_exchange_outcome outcome)
{
    pnl_load_lane *self = (pnl_load_lane *)target;
    if (outcome == PNL_EXCHANGE_REUSABLE) {
        pnl_link_remove(&self->link);
        pnl_list_append(&self->load->idle, &self->link);
    } else {
        pnl_load_lane_drop(self);
    }
    pnl_load_note_end(self->load, self->due, self->status, NULL);
    return 0;
}

static int on_head(PyObject *target, const pnl_http_response *head, pnl_http_span Py_UNUSED(rest))
{
    ((pnl_load_lane *)target)->status = head->status;
    return 0;
}

static int on_body(PyObject *target, pnl_http_span data)
{
    ((pnl_load_lane *)target)->load->body_bytes += data.size;
    return 0;
}

static int ignore_trailers(PyObject *Py_UNUSED(target), pnl_http_span Py_UNUSED(part))
{
    return 0;
}

static int ignore_body_end(PyObject *Py_UNUSED(target))
{
    return 0;
}

static int ignore(pnl_loop *Py_UNUSED(loop), PyObject *Py_UNUSED(target),
                  PyObject *Py_UNUSED(argument))
{
    return 0;
}

static const pnl_http_client_face face = {
    .head = on_head,
    .body = on_body,
    .trailers = ignore_trailers,
    .body_end = ignore_body_end,
    .flushed = ignore,
    .timed_out = ignore,
    .released = on_released,
    .failed = on_failed,
};

static int send_request(pnl_load_lane *self)
{
    pnl_http_client_begin(self->client, (PyObject *)self, NULL, &self->load->terms);
    if (pnl_wire_set_silence_limit(self->wire, 0) < 0)
        return -1;
    return pnl_http_client_send_whole(self->client, self->load->request);
}

static int on_ready(pnl_load_lane *self)
{
    if ((self->client = pnl_http_client_new(self->wire, &face)) == NULL)
        return -1;
    self->load->connections++;
    pnl_wire_attach(&self->wire->reader, &pnl_http_client_sink, self->client);
    pnl_wire_set_reading(self->wire, true);
    return send_request(self);
}

static void on_secured(PyObject *owner)
{
    check((pnl_load_lane *)owner, on_ready((pnl_load_lane *)owner));
}

static void on_closed_in_handshake(PyObject *owner)
{
    pnl_load_lane *self = (pnl_load_lane *)owner;
    if (!pnl_link_listed(&self->link) || self->wire->error == 0)
        return;
    PyObject *error = pnl_wire_error(self->wire);
    check(self, error ? on_failed(NULL, owner, error) : -1);
    Py_XDECREF(error);
}

static const pnl_sink handshake_sink = {.secured = on_secured, .closed = on_closed_in_handshake};

static int on_connected(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *Py_UNUSED(wire))
{
    pnl_load_lane *self = (pnl_load_lane *)target;
    bool is_plain = self->load->tls == Py_None;
    /* Nagle's algorithm holds back only a second packet. This fails only where the write will. */
    if (!is_plain || PyBytes_GET_SIZE(self->load->request) > ONE_PACKET)
        uv_tcp_nodelay(&self->wire->uv.tcp, true);
    if (is_plain)
        return check(self, on_ready(self));
    pnl_wire_attach(&self->wire->reader, &handshake_sink, self);
    return check(self, pnl_wire_start_tls(self->wire, self->load->tls));
}

/* The one used last, so that a test at a rate keeps no more connections busy than it needs. */
static pnl_load_lane *take_idle(pnl_load *load)
{
    while (!pnl_list_empty(&load->idle)) {
        pnl_load_lane *self = pnl_load_lane_at(load->idle.previous);
        if (pnl_http_client_is_ready(self->client)) {
            pnl_link_remove(&self->link);
            return self;
        }
        pnl_load_lane_drop(self);
    }
    return NULL;
}

int pnl_load_lane_start(pnl_load *load, uint64_t due, uint64_t now)
{
    pnl_loop *loop = load->handle.loop;
    pnl_load_lane *self = take_idle(load);
    if (self == NULL) {
        if ((self = (pnl_load_lane *)PyType_GenericAlloc(loop->state->types.LoadLane, 0)) == NULL)
            return -1;
        self->load = (pnl_load *)Py_NewRef(load);
    }
    self->due = due;
    self->started = now;
    pnl_list_append(&load->busy, &self->link);
    if (self->client != NULL)
        return send_request(self);
    self->wire = pnl_dial(loop, &load->address, load->handle.origin, self, on_connected, on_failed);
    return self->wire ? 0 : -1;
}

static void lane_dealloc(pnl_load_lane *self)
{
    Py_XDECREF(self->client);
    Py_XDECREF(self->wire);
    Py_DECREF(self->load);
    pnl_object_free(self);
}

static PyType_Spec spec = {
    .name = "pynodeloop._native.LoadLane",
    .basicsize = sizeof(pnl_load_lane),
    .flags = PNL_INTERNAL_TYPE_FLAGS,
    .slots = (PyType_Slot[]){{Py_tp_dealloc, lane_dealloc}, {0}},
};

int pnl_load_lane_setup(PyObject *module, pnl_state *state)
{
    return pnl_type_add(module, &spec, NULL, &state->types.LoadLane);
}
