/* Whole frames, read and written without a loop. A worker that computes takes no turns, so what it
   left for the loop to write would not arrive until it had finished. */
#include "base/errors.h"
#include "io/channel.h"

#include <poll.h>

/* Moves all of the parts, and returns 0 or an errno. The end of the input is EPIPE. A signal's
   handler has to wait, since an exception would leave half a frame behind. */
static int transfer(int descriptor, short direction, struct iovec *parts, size_t count)
{
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = count};
    for (size_t moved = 0;;) {
        for (; message.msg_iovlen > 0 && moved >= message.msg_iov->iov_len; message.msg_iovlen--)
            moved -= message.msg_iov++->iov_len;
        if (message.msg_iovlen == 0)
            return 0;
        message.msg_iov->iov_base = (char *)message.msg_iov->iov_base + moved;
        message.msg_iov->iov_len -= moved;
        ssize_t result = direction == POLLIN ? recvmsg(descriptor, &message, MSG_WAITALL)
                                             : sendmsg(descriptor, &message, MSG_NOSIGNAL);
        moved = result > 0 ? (size_t)result : 0;
        if (result == 0)
            return EPIPE;
        if (result < 0 && errno == EAGAIN)
            poll(&(struct pollfd){descriptor, direction, 0}, 1, -1);
        else if (result < 0 && errno != EINTR)
            return errno;
    }
}

static int transfer_or_raise(int descriptor, short direction, struct iovec *parts, size_t count)
{
    PyThreadState *thread = PyEval_SaveThread();
    int error = transfer(descriptor, direction, parts, count);
    PyEval_RestoreThread(thread);
    const char *call = direction == POLLIN ? "read" : "write";
    return error ? pnl_raise_errno(error, call) : 0;
}

static PyObject *write_frame(PyObject *Py_UNUSED(module), PyObject *args)
{
    int descriptor, is_internal;
    PyObject *payload;
    char head[PNL_FRAME_HEAD_SIZE];
    if (!PyArg_ParseTuple(args, "iOp", &descriptor, &payload, &is_internal) ||
        pnl_payload_write_head(head, payload, is_internal) < 0)
        return NULL;
    struct iovec parts[] = {{head, sizeof(head)},
                            {pnl_octets_data(payload), pnl_octets_size(payload)}};
    return transfer_or_raise(descriptor, POLLOUT, parts, 2) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *read_frame(PyObject *Py_UNUSED(module), PyObject *argument)
{
    int descriptor;
    char bytes[PNL_FRAME_HEAD_SIZE];
    if (!PyArg_Parse(argument, "i", &descriptor) ||
        transfer_or_raise(descriptor, POLLIN, &(struct iovec){bytes, sizeof(bytes)}, 1) < 0)
        return NULL;
    pnl_frame_head head = {0};
    const char *input = bytes;
    if (pnl_frame_head_read(&head, &input, bytes + sizeof(bytes)) != PNL_FRAME_OK) {
        pnl_raise_errno(EPROTO, "read");
        return NULL;
    }
    PyObject *payload = pnl_payload_new(&head);
    if (payload == NULL)
        return NULL;
    struct iovec part = {pnl_octets_data(payload), head.size};
    if (transfer_or_raise(descriptor, POLLIN, &part, 1) < 0 ||
        (!pnl_payload_is_sound(payload) && pnl_raise_errno(EPROTO, "read") < 0)) {
        Py_DECREF(payload);
        return NULL;
    }
    return Py_BuildValue("NO", payload, head.kind & PNL_FRAME_INTERNAL ? Py_True : Py_False);
}

static PyMethodDef functions[] = {
    {"write_frame", write_frame, METH_VARARGS,
     "write_frame(descriptor, payload, is_internal, /)\n--\n\nWait until the kernel has it all."},
    {"read_frame", read_frame, METH_O,
     "read_frame(descriptor, /)\n--\n\nWait for a frame, and return (payload, is_internal)."},
    {0},
};

int pnl_channel_blocking_setup(PyObject *module, pnl_state *Py_UNUSED(state))
{
    return PyModule_AddFunctions(module, functions);
}
