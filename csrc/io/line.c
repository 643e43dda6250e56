#include "io/line.h"

#include "base/platform.h"
#include "core/callback.h"
#include "core/handle.h"

#include <unistd.h>

#define LARGEST_PACKET 16384
#define MOST_DESCRIPTORS 8
/* More than the socket holds, but a worker may refill it for ever. */
#define PACKETS_IN_A_TURN 1024

typedef union {
    struct cmsghdr aligned;
    char space[CMSG_SPACE(MOST_DESCRIPTORS * sizeof(int))];
} envelope;

/* The primary's end. */
typedef struct {
    pnl_handle handle;
    uv_poll_t uv;
    PyObject *on_packet, *context;
    int descriptor;
} line;

static void *fail(int error, const char *call)
{
    pnl_raise_errno(error, call);
    return NULL;
}

static void on_readable(uv_poll_t *uv, int status, int Py_UNUSED(events))
{
    line *self = uv->data;
    pnl_loop *loop = self->handle.loop;
    pnl_loop_attach(loop);
    for (int i = 0; i < PACKETS_IN_A_TURN && self->handle.open && loop->halt == NULL; i++) {
        char packet[LARGEST_PACKET];
        ssize_t size = recv(self->descriptor, packet, sizeof(packet), MSG_DONTWAIT);
        if (size < 0 && errno == EAGAIN && status == 0)
            return;
        if (size <= 0) {
            uv_poll_stop(uv);
            return;
        }
        PyObject *arguments = Py_BuildValue("(y#)", packet, (Py_ssize_t)size);
        if (arguments == NULL)
            pnl_report(loop);
        else
            pnl_invoke(loop, self->context, pnl_callback_action, self->on_packet, arguments);
        Py_XDECREF(arguments);
    }
}

static void on_closing(pnl_handle *handle)
{
    close(((line *)handle)->descriptor);
}

static void on_closed(pnl_handle *handle)
{
    Py_CLEAR(((line *)handle)->on_packet);
    Py_CLEAR(((line *)handle)->context);
}

static const pnl_handle_kind kind = {"Worker", on_closing, on_closed};

static PyObject *line_open(PyObject *module, PyObject *args)
{
    int descriptor;
    PyObject *on_packet;
    if (!PyArg_ParseTuple(args, "iO", &descriptor, &on_packet))
        return NULL;
    pnl_state *state = pnl_state_of(module);
    pnl_loop *loop = pnl_loop_current(state);
    line *self = loop ? pnl_handle_new(loop, state->types.Line, NULL) : NULL;
    if (self == NULL)
        return NULL;
    self->descriptor = fcntl(descriptor, F_DUPFD_CLOEXEC, 3);
    int status = pnl_handle_open_poll(&self->handle, &kind, &self->uv, self->descriptor);
    if (status == 0) {
        self->on_packet = Py_NewRef(on_packet);
        status = uv_poll_start(&self->uv, UV_READABLE, on_readable);
    }
    if (status == 0 && pnl_context_capture(&self->context) == 0)
        return (PyObject *)self;
    pnl_handle_close(&self->handle);
    Py_DECREF(self);
    return status == 0 ? NULL : fail(-status, "open");
}

static PyObject *line_send(line *self, PyObject *args)
{
    PyObject *payload, *sockets;
    if (!PyArg_ParseTuple(args, "SO!", &payload, &PyTuple_Type, &sockets))
        return NULL;
    int descriptors[MOST_DESCRIPTORS];
    Py_ssize_t count = PyTuple_GET_SIZE(sockets);
    if (count > MOST_DESCRIPTORS || PyBytes_GET_SIZE(payload) > LARGEST_PACKET)
        return fail(EMSGSIZE, "sendmsg");
    for (Py_ssize_t i = 0; i < count; i++) {
        if ((descriptors[i] = PyObject_AsFileDescriptor(PyTuple_GET_ITEM(sockets, i))) < 0)
            return NULL;
    }
    if (!self->handle.open)
        return fail(EPIPE, "sendmsg");
    if (pnl_loop_check(self->handle.loop) < 0)
        return NULL;
    struct iovec content = {PyBytes_AS_STRING(payload), (size_t)PyBytes_GET_SIZE(payload)};
    struct msghdr message = {.msg_iov = &content, .msg_iovlen = 1};
    envelope control = {0};
    if (count > 0) {
        size_t size = (size_t)count * sizeof(int);
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(size);
        control.aligned.cmsg_level = SOL_SOCKET;
        control.aligned.cmsg_type = SCM_RIGHTS;
        control.aligned.cmsg_len = CMSG_LEN(size);
        memcpy(control.space + CMSG_LEN(0), descriptors, size);
    }
    if (sendmsg(self->descriptor, &message, MSG_NOSIGNAL | MSG_DONTWAIT) < 0)
        return fail(errno, "sendmsg");
    Py_RETURN_NONE;
}

static PyObject *line_disown(line *self, PyObject *Py_UNUSED(ignored))
{
    if (self->handle.open && pnl_loop_inherited(self->handle.loop)) {
        close(self->descriptor);
        self->descriptor = -1;
    }
    Py_RETURN_NONE;
}

static PyObject *unpack(struct msghdr *message, Py_ssize_t size)
{
    int descriptors[MOST_DESCRIPTORS];
    struct cmsghdr *header = CMSG_FIRSTHDR(message);
    size_t count = 0;
    if (header != NULL && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
        count = (header->cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(descriptors, CMSG_DATA(header), count * sizeof(int));
    }
    PyObject *numbers =
        message->msg_flags & MSG_CTRUNC ? fail(EMFILE, "recvmsg") : PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; numbers != NULL && i < count; i++) {
        PyObject *number = PyLong_FromLong(descriptors[i]);
        if (number == NULL)
            Py_CLEAR(numbers);
        else
            PyTuple_SET_ITEM(numbers, i, number);
    }
    PyObject *result =
        numbers ? Py_BuildValue("y#N", message->msg_iov->iov_base, size, numbers) : NULL;
    for (size_t i = 0; result == NULL && i < count; i++)
        close(descriptors[i]);
    return result;
}

/* The worker's end. */
static PyObject *line_receive(PyObject *Py_UNUSED(module), PyObject *socket)
{
    int descriptor = PyObject_AsFileDescriptor(socket);
    char packet[LARGEST_PACKET];
    envelope control;
    struct iovec content = {packet, sizeof(packet)};
    while (descriptor >= 0 && PyErr_CheckSignals() == 0) {
        struct msghdr message = {.msg_iov = &content,
                                 .msg_iovlen = 1,
                                 .msg_control = &control,
                                 .msg_controllen = sizeof(control)};
        PyThreadState *thread = PyEval_SaveThread();
        ssize_t size = recvmsg(descriptor, &message, MSG_CMSG_CLOEXEC);
        int error = size == 0 ? EPIPE : errno;
        PyEval_RestoreThread(thread);
        if (size > 0)
            return unpack(&message, size);
        if (error != EINTR)
            return fail(error, "recvmsg");
    }
    return NULL;
}

static PyMethodDef methods[] = {
    {"disown", PNL_METHOD(line_disown), METH_NOARGS,
     "In a forked child, close its copy. Elsewhere, do nothing."},
    {"send", PNL_METHOD(line_send), METH_VARARGS,
     "send($self, payload, sockets, /)\n--\n\nSend a packet, with copies of some sockets."},
    {0},
};

static PyMethodDef functions[] = {
    {"line_open", line_open, METH_VARARGS,
     "line_open(descriptor, on_packet, /)\n--\n\nWatch a copy of the primary's end of a line."},
    {"line_receive", line_receive, METH_O, "Wait for a packet, and return it and its descriptors."},
    {0},
};

static PyType_Spec spec = {
    .name = "pynodeloop._native.Line",
    .basicsize = sizeof(line),
    .flags = PNL_INTERNAL_TYPE_FLAGS,
    .slots = (PyType_Slot[]){{Py_tp_methods, methods}, {0}},
};

int pnl_line_setup(PyObject *module, pnl_state *state)
{
    if (PyModule_AddFunctions(module, functions) < 0)
        return -1;
    return pnl_type_add(module, &spec, state->types.Handle, &state->types.Line);
}
