/* A wire's life, and its input. */
#include "io/service.h"
#include "io/wire_internal.h"

#include <net/if.h>
#include <unistd.h>

/* Under TLS the loop's buffer is shared between what is read and what that decrypts to. */
#define CIPHERTEXT_ROOM ((PNL_READ_BUFFER_SIZE - PNL_TLS_CARRY_OVER) / 2)

#define BULK_READ (64 * 1024)
#define REUSED_BLOCK (4 * 1024 * 1024)

void pnl_wire_attach(pnl_attachment *place, const pnl_sink *sink, void *owner)
{
    place->sink = sink;
    Py_XSETREF(place->owner, Py_XNewRef((PyObject *)owner));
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
    /* libuv tells of a long write only at its end, however well it is going. */
    size_t unsent = uv_stream_get_write_queue_size(&wire->uv.stream);
    if (unsent < wire->unsent) {
        pnl_wire_note_traffic(wire);
        return;
    }
    TELL_BOTH(wire, timed_out);
}

int pnl_wire_set_silence_limit(pnl_wire *wire, uint64_t limit)
{
    pnl_timer_queue *timers = &wire->handle.loop->timers;
    wire->silence_limit = limit;
    wire->silence.fire = on_silence;
    wire->unsent = uv_stream_get_write_queue_size(&wire->uv.stream);
    if (limit > 0 && pnl_wire_is_open(wire))
        return pnl_timer_arm(timers, &wire->silence, pnl_loop_now(wire->handle.loop), limit);
    pnl_timer_disarm(timers, &wire->silence);
    return 0;
}

void pnl_wire_note_traffic(pnl_wire *wire)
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
    bool takes =
        loop->halt == NULL && !pnl_loop_inherited(loop) && wire_of(uv)->resting_turn != loop->turn;
    unsigned room = wire_of(uv)->tls ? CIPHERTEXT_ROOM : PNL_READ_BUFFER_SIZE;
    /* It reads only for the sake of held output, and must stop before the next record of data. */
    if (!wire_of(uv)->reading)
        room = PNL_TLS_LEAST_RECORD;
    *buffer = uv_buf_init(loop->read_buffer, takes ? room : 0);
}

/* glibc gives large blocks back to the kernel, and so each chunk of a large body would fault all
   its pages in anew. It keeps those up to the largest size that it has seen freed. */
static void have_large_blocks_reused(void)
{
    PyMem_RawFree(PyMem_RawMalloc(REUSED_BLOCK));
}

static void deliver(pnl_wire *wire, const char *data, size_t size)
{
    static uv_once_t once = UV_ONCE_INIT;
    if (size >= BULK_READ)
        uv_once(&once, have_large_blocks_reused);
    wire->bytes_read += size;
    TELL(wire->reader, data, owner, data, size);
}

static void reach_eof(pnl_wire *wire)
{
    if (!pnl_wire_is_ready(wire) || (wire->tls != NULL && pnl_tls_is_amid_message(wire->tls))) {
        pnl_wire_fail(wire, ECONNRESET, "handshake");
        return;
    }
    pnl_wire_set_reading(wire, false);
    wire->at_eof = true;
    TELL(wire->reader, end, owner);
}

/* A record that fails its check ends the connection, after the sound ones before it. */
static void decrypt(pnl_wire *wire, const char *data, size_t size)
{
    pnl_tls *tls = wire->tls;
    char *plain = wire->handle.loop->read_buffer + CIPHERTEXT_ROOM;
    bool was_established = tls->established;
    size = pnl_tls_read(tls, data, size, plain, PNL_READ_BUFFER_SIZE - CIPHERTEXT_ROOM);
    if (wire->holding && !tls->failed && !pnl_tls_is_amid_message(tls))
        pnl_wire_release_held(wire);
    if (!tls->failed && pnl_wire_send_ciphertext(wire) < 0)
        PyErr_Clear();
    if (tls->established && !was_established)
        TELL_BOTH(wire, secured);
    if (tls->has_new_session) {
        tls->has_new_session = false;
        TELL_BOTH(wire, new_session);
    }
    if (size > 0 && pnl_wire_is_open(wire))
        deliver(wire, plain, size);
    if (tls->failed && pnl_wire_send_ciphertext(wire) < 0)
        PyErr_Clear();
    if (tls->peer_closed && pnl_wire_is_open(wire))
        reach_eof(wire);
}

int pnl_wire_start_tls(pnl_wire *wire, PyObject *settings)
{
    if (wire->tls != NULL || wire->shut || wire->at_eof || !pnl_wire_is_open(wire))
        return pnl_raise(
            pnl_os_error_new(wire->tls ? EALREADY : ENOTCONN, "start_tls", NULL, NULL));
    if (pnl_wire_flush(wire) < 0 || !(wire->tls = pnl_tls_new(wire->handle.loop, settings)))
        return -1;
    pnl_wire_set_reading(wire, true);
    if (SSL_is_server(wire->tls->ssl))
        return 0;
    pnl_tls_read(wire->tls, "", 0, NULL, 0);
    return pnl_wire_send_ciphertext(wire);
}

static ssize_t peek(pnl_wire *wire)
{
    char byte;
    return recv(pnl_wire_descriptor(wire), &byte, 1, MSG_PEEK | MSG_DONTWAIT);
}

static void on_read(uv_stream_t *uv, ssize_t size, const uv_buf_t *buffer);

void pnl_wire_update_reading(pnl_wire *wire)
{
    int status = wire->reading || wire->holding
                     ? uv_read_start(&wire->uv.stream, lend_buffer, on_read)
                     : uv_read_stop(&wire->uv.stream);
    if (status < 0 && status != UV_EALREADY)
        pnl_wire_fail(wire, -status, "read");
}

/* After a short read libuv takes any hang-up for the end, and stops. A reset may be next, though,
   or more input: a read stops short where the peer passed a descriptor. */
static void check_hang_up(pnl_wire *wire)
{
    ssize_t size = peek(wire);
    if (size > 0)
        pnl_wire_update_reading(wire);
    else if (size < 0 && errno == ECONNRESET)
        pnl_wire_fail(wire, ECONNRESET, pnl_wire_is_ready(wire) ? "read" : "handshake");
    else
        reach_eof(wire);
}

static void on_read(uv_stream_t *uv, ssize_t size, const uv_buf_t *buffer)
{
    pnl_wire *wire = wire_of(uv);
    /* UV_ENOBUFS is no failure of the stream: lend_buffer declined, and libuv has read nothing. */
    if (size == 0 || size == UV_ENOBUFS)
        return;
    pnl_loop_attach(wire->handle.loop);
    if (size > 0) {
        pnl_wire_note_traffic(wire);
        (wire->tls ? decrypt : deliver)(wire, buffer->base, (size_t)size);
    } else if (size == UV_EOF && buffer->base == NULL) {
        check_hang_up(wire);
    } else if (size == UV_EOF) {
        reach_eof(wire);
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
    pnl_wire_update_reading(wire);
}

int pnl_wire_descriptor(pnl_wire *wire)
{
    uv_os_fd_t descriptor = -1;
    uv_fileno(wire->handle.uv, &descriptor);
    return descriptor;
}

bool pnl_wire_has_input(pnl_wire *wire)
{
    return pnl_wire_is_open(wire) && peek(wire) > 0;
}

void pnl_wire_reset(pnl_wire *wire)
{
    pnl_wire_set_resetting(wire, true);
    pnl_handle_close(&wire->handle);
}

static int take_socket_error(pnl_wire *wire)
{
    int error = 0;
    socklen_t size = sizeof(error);
    int status = getsockopt(pnl_wire_descriptor(wire), SOL_SOCKET, SO_ERROR, &error, &size);
    return status == 0 ? error : 0;
}

void pnl_wire_check(pnl_wire *wire)
{
    int error = pnl_wire_is_open(wire) ? take_socket_error(wire) : 0;
    if (error != 0)
        pnl_wire_fail(wire, error, "write");
}

PyObject *pnl_wire_error(const pnl_wire *wire)
{
    if (wire->error == 0)
        Py_RETURN_NONE;
    if (wire->tls != NULL && wire->tls->failed)
        return pnl_tls_error(wire->tls);
    return pnl_os_error_new(wire->error, wire->failed_call, NULL, NULL);
}

PyObject *pnl_wire_address(pnl_wire *wire, bool of_peer, bool with_zone)
{
    pnl_ip_address local = {0}, *address = of_peer ? &wire->peer : &local;
    int size = sizeof(*address);
    if (address->any.sa_family == AF_UNSPEC && pnl_wire_is_open(wire) &&
        wire->handle.uv->type == UV_TCP &&
        (of_peer ? uv_tcp_getpeername : uv_tcp_getsockname)(&wire->uv.tcp, &address->any, &size) <
            0)
        Py_RETURN_NONE;
    char text[INET6_ADDRSTRLEN + IF_NAMESIZE], zone[IF_NAMESIZE];
    if (uv_ip_name(&address->any, text, INET6_ADDRSTRLEN) < 0)
        Py_RETURN_NONE;
    bool is_v4 = address->any.sa_family == AF_INET;
    if (with_zone && !is_v4 && IN6_IS_ADDR_LINKLOCAL(&address->v6.sin6_addr) &&
        if_indextoname(address->v6.sin6_scope_id, zone) != NULL)
        snprintf(text + strlen(text), 1 + IF_NAMESIZE, "%%%s", zone);
    return PyObject_CallFunction((PyObject *)wire->handle.loop->state->types.Address, "((ssi))",
                                 text, is_v4 ? "IPv4" : "IPv6",
                                 ntohs(is_v4 ? address->v4.sin_port : address->v6.sin6_port));
}

static void on_closing(pnl_handle *handle)
{
    pnl_timer_disarm(&handle->loop->timers, &((pnl_wire *)handle)->silence);
    pnl_timer_disarm(&handle->loop->timers, &((pnl_wire *)handle)->stall.timer);
}

static void on_closed(pnl_handle *handle)
{
    pnl_wire *wire = (pnl_wire *)handle;
    wire->released = true;
    TELL(wire->reader, closed, owner);
    TELL(wire->watcher, closed, owner);
    if (wire->service != NULL)
        pnl_service_release(wire);
    pnl_wire_attach(&wire->reader, NULL, NULL);
    pnl_wire_attach(&wire->watcher, NULL, NULL);
    pnl_buffer_free(&wire->staged);
    if (wire->tls != NULL)
        pnl_tls_retire(wire->tls);
}

static const pnl_handle_kind tcp_kind = {"TCP", on_closing, on_closed};
static const pnl_handle_kind pipe_kind = {"Pipe", on_closing, on_closed};

/* libuv never closes 0, 1 or 2, which a socket gets in a program that has closed its own. */
static int move_past_stdio(int descriptor)
{
    int copy = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), error = errno;
    close(descriptor);
    return copy >= 0 ? copy : pnl_raise_errno(error, "open");
}

pnl_wire *pnl_wire_open(pnl_loop *loop, int descriptor, bool is_tcp, PyObject *origin)
{
    if (descriptor <= STDERR_FILENO && (descriptor = move_past_stdio(descriptor)) < 0)
        return NULL;
    pnl_wire *wire = pnl_handle_new(loop, loop->state->types.Wire, origin);
    if (wire == NULL) {
        close(descriptor);
        return NULL;
    }
    if (!loop->had_wire) /* libuv opens a spare descriptor with a loop's first stream */
        pnl_fill_standard_descriptors();
    loop->had_wire = true;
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
    pnl_raise_errno(-status, "open");
    return NULL;
}

/* The session outlives the connection, so that its certificate can still be asked for. */
static void wire_dealloc(pnl_wire *wire)
{
    PyObject_GC_UnTrack(wire);
    if (wire->tls != NULL)
        pnl_tls_free(wire->tls);
    Py_TYPE(wire)->tp_base->tp_dealloc((PyObject *)wire);
}

static PyType_Spec spec = {
    .name = "pynodeloop._native.Wire",
    .basicsize = sizeof(pnl_wire),
    .flags = PNL_INTERNAL_TYPE_FLAGS,
    .slots = (PyType_Slot[]){{Py_tp_dealloc, wire_dealloc}, {0}},
};

static PyStructSequence_Field address_fields[] = {
    {"address", "The IP address."}, {"family", "'IPv4' or 'IPv6'."}, {"port", "The port."}, {0}};

static PyStructSequence_Desc address_description = {
    "pynodeloop.net.Address", "One end of an IP connection.", address_fields, 3};

int pnl_wire_setup(PyObject *module, pnl_state *state)
{
    if (pnl_record_type_add(module, &address_description, &state->types.Address) < 0)
        return -1;
    return pnl_type_add(module, &spec, state->types.Handle, &state->types.Wire);
}
