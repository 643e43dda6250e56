/* A wire's output: straight to the socket while that takes it, and then the backlog. */
#include "io/wire_internal.h"

#define BUFFERS_ON_STACK 8
#define RECORD_SIZE 16384
/* Encrypted and sent in pieces that stay in the processor's cache. */
#define CIPHERTEXT_BATCH (6 * RECORD_SIZE)

typedef struct {
    uv_write_t uv;
    size_t count;
    PyObject *chunks[];
} queued_write;

/* A pipe has no half to close, and a peer that has gone is noticed by reading. */
static void shut_if_flushed(pnl_wire *wire)
{
    if (wire->shut && wire->backlog == 0 && pnl_wire_is_open(wire) &&
        shutdown(pnl_wire_descriptor(wire), SHUT_WR) < 0 && errno != ENOTSOCK && errno != ENOTCONN)
        pnl_wire_fail(wire, errno, "shutdown");
}

/* Whether output must wait for TLS. If so it counts as backlog, which holds the writers back. */
static bool must_hold(pnl_wire *wire)
{
    if (!wire->holding && pnl_tls_is_amid_message(wire->tls)) {
        wire->holding = true;
        wire->backlog++;
        update_activity(wire);
        pnl_wire_update_reading(wire);
        pnl_wire_note_queued(wire, 0);
    }
    return wire->holding;
}

/* A failure here has closed the wire, which says all that there is to say. */
static void send_close_alert(pnl_wire *wire)
{
    if (wire->tls == NULL || wire->shut || !pnl_wire_is_open(wire) || must_hold(wire))
        return;
    pnl_tls_close(wire->tls);
    if (pnl_wire_send_ciphertext(wire) < 0)
        PyErr_Clear();
}

void pnl_wire_finish(pnl_wire *wire)
{
    send_close_alert(wire);
    pnl_handle_close(&wire->handle);
}

void pnl_wire_shut(pnl_wire *wire)
{
    if (wire->shut)
        return;
    send_close_alert(wire);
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

static void leave_backlog(pnl_wire *wire, int status)
{
    pnl_loop *loop = wire->handle.loop;
    if (--wire->backlog == 0)
        pnl_timer_disarm(&loop->timers, &wire->stall.timer);
    update_activity(wire);
    if (status < 0)
        pnl_wire_fail(wire, -status, "write");
    pnl_wire_note_traffic(wire);
    shut_if_flushed(wire);
    if (wire->backlog == 0 && pnl_defer(&loop->polled, &wire->flush_work, tell_flushed))
        Py_INCREF(wire);
}

static void on_written(uv_write_t *uv, int status)
{
    pnl_wire *wire = wire_of(uv->handle);
    pnl_loop_attach(wire->handle.loop);
    free_write((queued_write *)uv);
    leave_backlog(wire, status);
}

/* `owners` has the object behind each buffer, or NULL for one that must be copied. */
static int queue_write(pnl_wire *wire, uv_buf_t *buffers, PyObject **owners, size_t count)
{
    queued_write *write = PyMem_Malloc(sizeof(*write) + count * sizeof(PyObject *));
    if (write == NULL) {
        PyErr_NoMemory();
        return -1;
    }
    size_t size = 0;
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
        size += buffer->len;
    }
    int status = uv_write(&write->uv, &wire->uv.stream, buffers, (unsigned)count, on_written);
    if (status < 0) {
        free_write(write);
        pnl_wire_fail(wire, -status, "write");
        return 0;
    }
    wire->backlog++;
    update_activity(wire);
    pnl_wire_note_queued(wire, size);
    pnl_wire_note_traffic(wire);
    return 0;
}

static int transmit(pnl_wire *wire, uv_buf_t *buffers, PyObject **owners, size_t count)
{
    int sent = uv_try_write(&wire->uv.stream, buffers, (unsigned)count);
    if (sent < 0 && sent != UV_EAGAIN) {
        pnl_wire_fail(wire, -sent, "write");
        return 0;
    }
    pnl_wire_note_traffic(wire);
    size_t skip = sent > 0 ? (size_t)sent : 0, first = 0;
    while (first < count && skip >= buffers[first].len)
        skip -= buffers[first++].len;
    if (first == count)
        return 0;
    buffers[first].base += skip;
    buffers[first].len -= skip;
    return queue_write(wire, buffers + first, owners + first, count - first);
}

int pnl_wire_send_ciphertext(pnl_wire *wire)
{
    pnl_buffer *output = &wire->tls->output;
    uv_buf_t buffer = {output->data, output->size};
    PyObject *no_owner = NULL;
    bool sends = output->size > 0 && pnl_wire_is_open(wire) && !wire->shut;
    int status = sends ? transmit(wire, &buffer, &no_owner, 1) : 0;
    pnl_buffer_free(output);
    /* A refusal of our own has no alert, and must not look like an ordinary end. */
    if (wire->tls->failed && wire->tls->failure == 0)
        pnl_wire_set_resetting(wire, true);
    if (status < 0 || wire->tls->failed)
        pnl_wire_fail(wire, status < 0 ? ENOMEM : EPROTO, "write");
    return status;
}

/* Small buffers are gathered into one record, since each record costs a header and a tag. */
static int encrypt_and_transmit(pnl_wire *wire, const uv_buf_t *buffers, size_t count)
{
    pnl_tls *tls = wire->tls;
    char gathered[RECORD_SIZE];
    size_t held = 0;
    for (size_t i = 0; i < count; i++) {
        for (size_t at = 0, size; at < buffers[i].len && pnl_wire_is_open(wire); at += size) {
            size = Py_MIN(buffers[i].len - at, RECORD_SIZE - held);
            bool is_last = i == count - 1 && at + size == buffers[i].len;
            if (held == 0 && (size == RECORD_SIZE || is_last)) {
                pnl_tls_write(tls, buffers[i].base + at, size);
            } else {
                memcpy(gathered + held, buffers[i].base + at, size);
                if ((held += size) == RECORD_SIZE || is_last) {
                    pnl_tls_write(tls, gathered, held);
                    held = 0;
                }
            }
            if ((is_last || tls->output.size >= CIPHERTEXT_BATCH) &&
                pnl_wire_send_ciphertext(wire) < 0)
                return -1;
        }
    }
    return 0;
}

static int send_under_tls(pnl_wire *wire, const uv_buf_t *buffers, size_t count)
{
    if (!must_hold(wire))
        return encrypt_and_transmit(wire, buffers, count);
    for (size_t i = 0; i < count; i++) {
        if (pnl_buffer_append(&wire->tls->held, buffers[i].base, buffers[i].len) < 0)
            return -1;
    }
    return 0;
}

void pnl_wire_release_held(pnl_wire *wire)
{
    pnl_buffer *held = &wire->tls->held;
    bool was_shut = wire->shut;
    wire->holding = wire->shut = false;
    pnl_wire_update_reading(wire);
    if (encrypt_and_transmit(wire, &(uv_buf_t){held->data, held->size}, 1) < 0)
        PyErr_Clear(); /* it has closed the wire */
    pnl_buffer_free(held);
    if (was_shut)
        pnl_wire_shut(wire);
    leave_backlog(wire, 0);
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
            buffers[used] = (uv_buf_t){pnl_octets_data(chunks[i]), pnl_octets_size(chunks[i])};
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
    } else if (used > 0 && pnl_wire_is_open(wire) && !wire->shut && pnl_wire_is_ready(wire)) {
        status =
            wire->tls ? send_under_tls(wire, buffers, used) : transmit(wire, buffers, owners, used);
    }
    /* With bytes missing from its middle, the stream cannot go on. */
    if (status < 0)
        pnl_wire_fail(wire, ENOMEM, "write");
    if (buffers != few_buffers)
        PyMem_Free(buffers);
    pnl_buffer_free(&wire->staged);
    return status;
}

void pnl_wire_set_resetting(pnl_wire *wire, bool resets)
{
    /* Where this fails, as on a pipe, there is only the ordinary close. */
    struct linger no_time = {.l_onoff = resets};
    if (pnl_wire_is_open(wire))
        setsockopt(pnl_wire_descriptor(wire), SOL_SOCKET, SO_LINGER, &no_time, sizeof(no_time));
}
