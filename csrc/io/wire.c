#include "io/wire.h"

#include "io/service.h"

#include <unistd.h>

#define BUFFERS_ON_STACK 8

typedef struct {
    uv_write_t uv;
    size_t count;
    PyObject *chunks[];
} queued_write;

static pnl_wire *wire_of(void *uv)
{
    return ((uv_handle_t *)uv)->data;
}

void pnl_wire_attach(pnl_attachment *place, const pnl_sink *sink, void *owner)
{
    place->sink = sink;
    Py_XSETREF(place->owner, Py_XNewRef((PyObject *)owner));
}

/* Calls one of a sink's functions, holding its owner: the call may replace the attachment. */
#define TELL(attachment, event, ...)                                                               \
    do {                                                                                           \
        const pnl_sink *sink = (attachment).sink;                                                  \
        if (sink != NULL && sink->event != NULL) {                                                 \
            PyObject *owner = Py_NewRef((attachment).owner);                                       \
            sink->event(__VA_ARGS__);                                                              \
            Py_DECREF(owner);                                                                      \
        }                                                                                          \
    } while (0)

static void update_activity(pnl_wire *wire)
{
    pnl_handle_set_active(&wire->handle, wire->reading || wire->backlog > 0);
}

void pnl_wire_fail(pnl_wire *wire, int error, const char *call)
{
    if (!pnl_wire_is_open(wire))
        return;
    wire->error = error;
    wire->failed_call = call;
    pnl_handle_close(&wire->handle);
}

static void on_silence(pnl_timer *timer)
{
    pnl_wire *wire = PNL_CONTAINER(timer, pnl_wire, silence);
    TELL(wire->reader, timed_out, owner);
    TELL(wire->watcher, timed_out, owner);
}

int pnl_wire_set_silence_limit(pnl_wire *wire, uint64_t limit)
{
    pnl_timer_queue *timers = &wire->handle.loop->timers;
    wire->silence_limit = limit;
    wire->silence.fire = on_silence;
    if (limit > 0 && pnl_wire_is_open(wire))
        return pnl_timer_arm(timers, &wire->silence, pnl_now(), limit);
    pnl_timer_disarm(timers, &wire->silence);
    return 0;
}

static void note_traffic(pnl_wire *wire)
{
    if (wire->silence_limit > 0 && pnl_wire_set_silence_limit(wire, wire->silence_limit) < 0) {
        PyErr_Clear();
        pnl_wire_fail(wire, ENOMEM, "malloc");
    }
}

/* While the run is ending, the data stays in the kernel for the next one. */
static void lend_buffer(uv_handle_t *uv, size_t Py_UNUSED(suggested), uv_buf_t *buffer)
{
    pnl_loop *loop = wire_of(uv)->handle.loop;
    bool takes = loop->halt == NULL && !pnl_loop_inherited(loop);
    *buffer = uv_buf_init(loop->read_buffer, takes ? PNL_READ_BUFFER_SIZE : 0);
}

static void on_read(uv_stream_t *uv, ssize_t size, const uv_buf_t *buffer)
{
    pnl_wire *wire = wire_of(uv);
    if (size == 0 || buffer->len == 0)
        return;
    pnl_loop_attach(wire->handle.loop);
    if (size > 0) {
        wire->bytes_read += (size_t)size;
        note_traffic(wire);
        TELL(wire->reader, data, owner, buffer->base, (size_t)size);
    } else if (size == UV_EOF) {
        pnl_wire_set_reading(wire, false);
        wire->at_eof = true;
        TELL(wire->reader, end, owner);
    } else {
        pnl_wire_fail(wire, (int)-size, "read");
    }
}

void pnl_wire_set_reading(pnl_wire *wire, bool reading)
{
    if (wire->reading == reading || wire->at_eof || !pnl_wire_is_open(wire))
        return;
    wire->reading = reading;
    update_activity(wire);
    int status = reading ? uv_read_start(&wire->uv.stream, lend_buffer, on_read)
                         : uv_read_stop(&wire->uv.stream);
    if (status < 0)
        pnl_wire_fail(wire, -status, "read");
}

static int descriptor_of(pnl_wire *wire)
{
    uv_os_fd_t descriptor = -1;
    uv_fileno(wire->handle.uv, &descriptor);
    return descriptor;
}

/* A pipe has no half to close, and a peer that has gone is noticed by reading. */
static void shut_if_flushed(pnl_wire *wire)
{
    if (wire->shut && wire->backlog == 0 && pnl_wire_is_open(wire) &&
        shutdown(descriptor_of(wire), SHUT_WR) < 0 && errno != ENOTSOCK && errno != ENOTCONN)
        pnl_wire_fail(wire, errno, "shutdown");
}

void pnl_wire_shut(pnl_wire *wire)
{
    if (wire->shut)
        return;
    wire->shut = true;
    shut_if_flushed(wire);
}

static void tell_flushed(pnl_deferred *work)
{
    pnl_wire *wire = PNL_CONTAINER(work, pnl_wire, flush_work);
    if (wire->backlog == 0 && pnl_wire_is_open(wire))
        TELL(wire->reader, flushed, owner);
    if (wire->backlog == 0 && pnl_wire_is_open(wire))
        TELL(wire->watcher, flushed, owner);
    Py_DECREF(wire);
}

static void free_write(queued_write *write)
{
    while (write->count > 0)
        Py_DECREF(write->chunks[--write->count]);
    PyMem_Free(write);
}

static void on_written(uv_write_t *uv, int status)
{
    pnl_wire *wire = wire_of(uv->handle);
    pnl_loop *loop = wire->handle.loop;
    pnl_loop_attach(loop);
    free_write((queued_write *)uv);
    wire->backlog--;
    update_activity(wire);
    if (status < 0)
        pnl_wire_fail(wire, -status, "write");
    note_traffic(wire);
    shut_if_flushed(wire);
    if (wire->backlog == 0 && pnl_defer(&loop->polled, &wire->flush_work, tell_flushed))
        Py_INCREF(wire);
}

/* `owners` has the bytes object behind each buffer, or NULL for one that must be copied. */
static int queue_write(pnl_wire *wire, uv_buf_t *buffers, PyObject **owners, size_t count)
{
    queued_write *write = PyMem_Malloc(sizeof(*write) + count * sizeof(PyObject *));
    if (write == NULL) {
        PyErr_NoMemory();
        return -1;
    }
    for (write->count = 0; write->count < count; write->count++) {
        uv_buf_t *buffer = &buffers[write->count];
        PyObject *chunk = Py_XNewRef(owners[write->count]);
        if (chunk == NULL) {
            if ((chunk = PyBytes_FromStringAndSize(buffer->base, (Py_ssize_t)buffer->len)) ==
                NULL) {
                free_write(write);
                return -1;
            }
            buffer->base = PyBytes_AS_STRING(chunk);
        }
        write->chunks[write->count] = chunk;
    }
    int status = uv_write(&write->uv, &wire->uv.stream, buffers, (unsigned)count, on_written);
    if (status < 0) {
        free_write(write);
        pnl_wire_fail(wire, -status, "write");
        return 0;
    }
    wire->backlog++;
    update_activity(wire);
    return 0;
}

static int transmit(pnl_wire *wire, uv_buf_t *buffers, PyObject **owners, size_t count)
{
    int sent = uv_try_write(&wire->uv.stream, buffers, (unsigned)count);
    if (sent < 0 && sent != UV_EAGAIN) {
        pnl_wire_fail(wire, -sent, "write");
        return 0;
    }
    note_traffic(wire);
    size_t skip = sent > 0 ? (size_t)sent : 0, first = 0;
    while (first < count && skip >= buffers[first].len)
        skip -= buffers[first++].len;
    if (first == count)
        return 0;
    buffers[first].base += skip;
    buffers[first].len -= skip;
    return queue_write(wire, buffers + first, owners + first, count - first);
}

int pnl_wire_send(pnl_wire *wire, PyObject *const *chunks, Py_ssize_t count, const char *tail)
{
    uv_buf_t few_buffers[BUFFERS_ON_STACK], *buffers = few_buffers;
    PyObject *few_owners[BUFFERS_ON_STACK], **owners = few_owners;
    size_t room = (size_t)count + 2, used = 0;
    if (room > BUFFERS_ON_STACK) {
        buffers = PyMem_Malloc(room * (sizeof(*buffers) + sizeof(*owners)));
        owners = buffers ? (PyObject **)(buffers + room) : NULL;
    }
    for (Py_ssize_t i = -1; buffers != NULL && i <= count; i++) {
        owners[used] = i < 0 || i == count ? NULL : chunks[i];
        if (owners[used] != NULL)
            buffers[used] = (uv_buf_t){PyBytes_AS_STRING(chunks[i]), PyBytes_GET_SIZE(chunks[i])};
        else if (i < 0)
            buffers[used] = (uv_buf_t){wire->staged.data, wire->staged.size};
        else
            buffers[used] = (uv_buf_t){(char *)tail, tail ? strlen(tail) : 0};
        wire->bytes_written += buffers[used].len;
        used += buffers[used].len > 0;
    }
    int status = 0;
    if (buffers == NULL) {
        PyErr_NoMemory();
        status = -1;
    } else if (used > 0 && pnl_wire_is_open(wire) && !wire->shut) {
        status = transmit(wire, buffers, owners, used);
    }
    /* With bytes missing from its middle, the stream cannot go on. */
    if (status < 0)
        pnl_wire_fail(wire, ENOMEM, "write");
    if (buffers != few_buffers)
        PyMem_Free(buffers);
    pnl_buffer_free(&wire->staged);
    return status;
}

void pnl_wire_reset(pnl_wire *wire)
{
    /* Where this fails, as on a pipe, there is only the ordinary close. */
    struct linger no_time = {.l_onoff = 1};
    if (pnl_wire_is_open(wire))
        setsockopt(descriptor_of(wire), SOL_SOCKET, SO_LINGER, &no_time, sizeof(no_time));
    pnl_handle_close(&wire->handle);
}

void pnl_wire_check(pnl_wire *wire)
{
    int error = 0;
    socklen_t size = sizeof(error);
    if (pnl_wire_is_open(wire) &&
        getsockopt(descriptor_of(wire), SOL_SOCKET, SO_ERROR, &error, &size) == 0 && error != 0)
        pnl_wire_fail(wire, error, "write");
}

PyObject *pnl_wire_error(const pnl_wire *wire)
{
    if (wire->error == 0)
        Py_RETURN_NONE;
    return pnl_os_error_new(wire->error, wire->failed_call, NULL, NULL);
}

PyObject *pnl_wire_address(pnl_wire *wire, bool of_peer)
{
    pnl_ip_address local = {0}, *address = of_peer ? &wire->peer : &local;
    int size = sizeof(*address);
    if (address->any.sa_family == AF_UNSPEC && pnl_wire_is_open(wire) &&
        wire->handle.uv->type == UV_TCP &&
        (of_peer ? uv_tcp_getpeername : uv_tcp_getsockname)(&wire->uv.tcp, &address->any, &size) <
            0)
        Py_RETURN_NONE;
    char text[INET6_ADDRSTRLEN];
    if (uv_ip_name(&address->any, text, sizeof(text)) < 0)
        Py_RETURN_NONE;
    bool is_v4 = address->any.sa_family == AF_INET;
    return PyObject_CallFunction((PyObject *)wire->handle.loop->state->types.Address, "((ssi))",
                                 text, is_v4 ? "IPv4" : "IPv6",
                                 ntohs(is_v4 ? address->v4.sin_port : address->v6.sin6_port));
}

static void on_closing(pnl_handle *handle)
{
    pnl_timer_disarm(&handle->loop->timers, &((pnl_wire *)handle)->silence);
}

static void on_closed(pnl_handle *handle)
{
    pnl_wire *wire = (pnl_wire *)handle;
    wire->released = true;
    TELL(wire->reader, closed, owner);
    TELL(wire->watcher, closed, owner);
    pnl_wire_attach(&wire->reader, NULL, NULL);
    pnl_wire_attach(&wire->watcher, NULL, NULL);
    pnl_buffer_free(&wire->staged);
    if (wire->service != NULL)
        pnl_service_release(wire);
}

static const pnl_handle_kind tcp_kind = {"TCP", on_closing, on_closed};
static const pnl_handle_kind pipe_kind = {"Pipe", on_closing, on_closed};

pnl_wire *pnl_wire_open(pnl_loop *loop, int descriptor, bool is_tcp, PyObject *origin)
{
    pnl_wire *wire = pnl_handle_new(loop, loop->state->types.Wire, origin);
    if (wire == NULL) {
        close(descriptor);
        return NULL;
    }
    int status =
        is_tcp ? uv_tcp_init(&loop->uv, &wire->uv.tcp) : uv_pipe_init(&loop->uv, &wire->uv.pipe, 0);
    if (status == 0) {
        pnl_handle_open(&wire->handle, is_tcp ? &tcp_kind : &pipe_kind, &wire->uv);
        status = is_tcp ? uv_tcp_open(&wire->uv.tcp, descriptor)
                        : uv_pipe_open(&wire->uv.pipe, descriptor);
    }
    if (status == 0)
        return wire;
    close(descriptor);
    pnl_handle_close(&wire->handle);
    Py_DECREF(wire);
    pnl_raise(pnl_os_error_new(-status, "open", NULL, NULL));
    return NULL;
}

static PyType_Spec spec = {
    .name = "pynodeloop._native.Wire",
    .basicsize = sizeof(pnl_wire),
    .flags = PNL_INTERNAL_TYPE_FLAGS,
    .slots = (PyType_Slot[]){{0}},
};

static PyStructSequence_Field address_fields[] = {
    {"address", NULL}, {"family", "'IPv4' or 'IPv6'"}, {"port", NULL}, {0}};

static PyStructSequence_Desc address_description = {
    "pynodeloop.net.Address", "One end of an IP connection.", address_fields, 3};

int pnl_wire_setup(PyObject *module, pnl_state *state)
{
    if (pnl_record_type_add(module, &address_description, &state->types.Address) < 0)
        return -1;
    return pnl_type_add(module, &spec, state->types.Handle, &state->types.Wire);
}
