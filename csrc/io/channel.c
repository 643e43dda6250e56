#include "io/channel.h"

#include "core/callback.h"

#include <poll.h>

/* At the loop's close the peer must take something this often, or the rest is given up. */
#define PATIENCE (5000 * PNL_MILLISECOND)
#define LARGE (64 * 1024)

static void close_both(pnl_channel *self)
{
    if (self->input != NULL)
        pnl_handle_close(&self->input->handle);
    if (self->output != NULL)
        pnl_handle_close(&self->output->handle);
}

/* Frames are told in ticks, which outlast a run that one of their listeners ends. */
static int queue_frame(pnl_channel *self)
{
    PyObject *is_internal = self->head.kind & PNL_FRAME_INTERNAL ? Py_True : Py_False;
    PyObject *arguments = PyTuple_Pack(2, self->payload, is_internal);
    Py_CLEAR(self->payload);
    int status = arguments ? pnl_enqueue(&self->input->handle.loop->ticks, self->context,
                                         pnl_callback_action, self->on_frame, arguments)
                           : -1;
    Py_XDECREF(arguments);
    return status;
}

/* Takes input up to the end of one frame, copying each byte once. Returns 0 or an errno. */
static int read_frame(pnl_channel *self, const char **data, const char *end)
{
    if (self->payload == NULL) {
        pnl_frame_result result = pnl_frame_head_read(&self->head, data, end);
        if (result != PNL_FRAME_OK)
            return result == PNL_FRAME_BAD_KIND    ? EPROTO
                   : result == PNL_FRAME_TOO_LARGE ? EMSGSIZE
                                                   : 0;
        if ((self->payload = pnl_payload_new(&self->head)) == NULL)
            return ENOMEM;
        self->filled = 0;
    }
    size_t size = Py_MIN((size_t)(end - *data), self->head.size - self->filled);
    memcpy(pnl_octets_data(self->payload) + self->filled, *data, size);
    *data += size;
    self->filled += size;
    if (self->filled < self->head.size)
        return 0;
    if (!pnl_payload_is_sound(self->payload))
        return EPROTO;
    return queue_frame(self) < 0 ? ENOMEM : 0;
}

static void on_data(PyObject *owner, const char *data, size_t size)
{
    pnl_channel *self = (pnl_channel *)owner;
    int error = 0;
    for (const char *end = data + size; error == 0 && data < end && !self->ending;)
        error = read_frame(self, &data, end);
    if (error != 0) {
        PyErr_Clear();
        pnl_wire_fail(self->input, error, "read");
    }
    pnl_checkpoint(self->input->handle.loop);
}

static void on_end(PyObject *owner)
{
    close_both((pnl_channel *)owner);
}

/* The parts hold all frames that have been accepted and not yet submitted. */
static int submit_parts(pnl_channel *self, PyObject *const *parts, Py_ssize_t count)
{
    self->submitted = self->accepted;
    int status = pnl_wire_send(self->output, parts, count, NULL);
    if (self->output->backlog > 0)
        self->in_flight = Py_NewRef(parts[count - 1]);
    else if (pnl_wire_is_open(self->output))
        self->written = self->submitted;
    return status;
}

/* Takes the reference to `frames`. */
static int submit(pnl_channel *self, PyObject *frames)
{
    int status = frames ? submit_parts(self, &frames, 1) : -1;
    Py_XDECREF(frames);
    return status;
}

/* The wire takes the payload as it is, with no copy. */
static int submit_large(pnl_channel *self, const char *head, PyObject *payload)
{
    PyObject *parts[] = {PyBytes_FromStringAndSize(head, PNL_FRAME_HEAD_SIZE), payload};
    if (parts[0] == NULL)
        return -1;
    memcpy(self->large_head, head, PNL_FRAME_HEAD_SIZE);
    self->accepted++;
    int status = submit_parts(self, parts, 2);
    Py_DECREF(parts[0]);
    return status;
}

int pnl_channel_send(pnl_channel *self, const char *head, PyObject *payload)
{
    size_t size = pnl_octets_size(payload), total = PNL_FRAME_HEAD_SIZE + size;
    if (self->in_flight == NULL && size >= LARGE)
        return submit_large(self, head, payload);
    PyObject *frame = NULL;
    char *place = NULL;
    if (self->in_flight != NULL)
        place = pnl_buffer_reserve(&self->queued, total);
    else if ((frame = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)total)) != NULL)
        place = PyBytes_AS_STRING(frame);
    if (place == NULL)
        return -1;
    memcpy(place, head, PNL_FRAME_HEAD_SIZE);
    memcpy(place + PNL_FRAME_HEAD_SIZE, pnl_octets_data(payload), size);
    self->accepted++;
    if (frame != NULL)
        return submit(self, frame);
    self->queued.size += total;
    return 0;
}

static void on_flushed(PyObject *owner)
{
    pnl_channel *self = (pnl_channel *)owner;
    pnl_buffer *queued = &self->queued;
    self->written = self->submitted;
    Py_CLEAR(self->in_flight);
    if (queued->size > 0 &&
        submit(self, PyBytes_FromStringAndSize(queued->data, (Py_ssize_t)queued->size)) < 0) {
        PyErr_Clear();
        pnl_wire_fail(self->output, ENOMEM, "write");
    }
    pnl_buffer_free(queued);
    if (self->ending && self->in_flight == NULL)
        close_both(self);
    pnl_invoke(self->output->handle.loop, self->context, pnl_callback_action, self->on_written,
               NULL);
}

static int tell_closed(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *Py_UNUSED(argument))
{
    pnl_channel *self = (pnl_channel *)target;
    pnl_wire *wire = self->output->error == ENOMEM ? self->output : self->input;
    return pnl_discard(PyObject_CallFunction(self->on_closed, "(N)", pnl_wire_error(wire)));
}

/* After a write to a peer that has gone, the input goes on to its end. */
static void on_wire_closed(PyObject *owner)
{
    pnl_channel *self = (pnl_channel *)owner;
    if (self->input->released || self->ending || self->output->error == ENOMEM)
        close_both(self);
    if (!self->input->released || !self->output->released)
        return;
    if (pnl_link_listed(&self->rescue.link))
        pnl_link_remove(&self->rescue.link);
    pnl_invoke(self->input->handle.loop, self->context, tell_closed, owner, NULL);
    pnl_buffer_free(&self->queued);
    Py_CLEAR(self->in_flight);
    Py_CLEAR(self->payload);
    Py_CLEAR(self->on_frame);
    Py_CLEAR(self->on_written);
    Py_CLEAR(self->on_closed);
    Py_CLEAR(self->context);
}

static const pnl_sink sink = {
    .data = on_data,
    .end = on_end,
    .flushed = on_flushed,
    .closed = on_wire_closed,
};

/* Input is dropped meanwhile, since the peer may be waiting for us in just this way. */
static bool wait_for_room(int descriptor)
{
    struct pollfd target = {descriptor, POLLIN | POLLOUT, 0};
    char dropped[16384];
    for (uint64_t now = pnl_now(), deadline = now + PATIENCE; now < deadline; now = pnl_now()) {
        if (poll(&target, 1, (int)((deadline - now) / PNL_MILLISECOND) + 1) <= 0)
            continue;
        if (target.revents != POLLIN)
            return true;
        if (recv(descriptor, dropped, sizeof(dropped), MSG_DONTWAIT) == 0)
            target.events = POLLOUT;
    }
    return false;
}

static bool write_all(int descriptor, const char *data, size_t size)
{
    while (size > 0) {
        ssize_t sent = send(descriptor, data, size, MSG_NOSIGNAL | MSG_DONTWAIT);
        if (sent >= 0) {
            data += sent;
            size -= (size_t)sent;
        } else if (errno != EAGAIN || !wait_for_room(descriptor)) {
            return false;
        }
    }
    return true;
}

/* Writes what is unsent without the loop, which is closing. */
static void rescue(pnl_deferred *work)
{
    pnl_channel *self = PNL_CONTAINER(work, pnl_channel, rescue);
    if (self->in_flight == NULL || !pnl_wire_is_open(self->output))
        return;
    int descriptor = pnl_wire_descriptor(self->output);
    size_t rest = uv_stream_get_write_queue_size(&self->output->uv.stream);
    size_t size = pnl_octets_size(self->in_flight), of_head = rest - Py_MIN(rest, size);
    const char *end = pnl_octets_data(self->in_flight) + size;
    rest -= of_head;
    PyThreadState *thread = PyEval_SaveThread();
    bool complete =
        write_all(descriptor, self->large_head + PNL_FRAME_HEAD_SIZE - of_head, of_head) &&
        write_all(descriptor, end - rest, rest) &&
        write_all(descriptor, self->queued.data, self->queued.size);
    PyEval_RestoreThread(thread);
    close_both(self);
    if (!complete)
        PySys_WriteStderr("pynodeloop: messages were lost: the other process did not take them\n");
}

static pnl_wire *open_copy(pnl_loop *loop, int descriptor)
{
    if (uv_guess_handle(descriptor) != UV_NAMED_PIPE) {
        pnl_raise_errno(ENOTSOCK, "open");
        return NULL;
    }
    int copy = fcntl(descriptor, F_DUPFD_CLOEXEC, 3);
    if (copy >= 0)
        return pnl_wire_open(loop, copy, false, NULL);
    pnl_raise_errno(errno, "open");
    return NULL;
}

int pnl_channel_open(pnl_channel *self, pnl_loop *loop, int descriptor)
{
    if (pnl_context_capture(&self->context) < 0 || !(self->input = open_copy(loop, descriptor)) ||
        !(self->output = open_copy(loop, descriptor))) {
        close_both(self);
        Py_CLEAR(self->context);
        return -1;
    }
    pnl_wire_attach(&self->input->reader, &sink, self);
    pnl_wire_attach(&self->output->reader, &sink, self);
    pnl_wire_set_reading(self->input, true);
    pnl_defer(&loop->at_close, &self->rescue, rescue);
    return 0;
}

size_t pnl_channel_unsent(const pnl_channel *self)
{
    return uv_stream_get_write_queue_size(&self->output->uv.stream) + self->queued.size;
}

void pnl_channel_end(pnl_channel *self)
{
    self->ending = true;
    /* Input is dropped rather than left, or two ends that both have a backlog would wait for ever.
     */
    pnl_wire_set_reading(self->input, true);
    if (self->in_flight == NULL || !pnl_wire_is_open(self->output))
        close_both(self);
}
