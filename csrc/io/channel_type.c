/* Channel as Python sees it. */
#include "io/channel.h"

static PyObject *channel_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"", "", "", "", NULL};
    int descriptor;
    PyObject *on_frame, *on_written, *on_closed;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "iOOO", names, &descriptor, &on_frame,
                                     &on_written, &on_closed))
        return NULL;
    pnl_state *state = pnl_state_of_type(type);
    pnl_loop *loop = state ? pnl_loop_current(state) : NULL;
    pnl_channel *self = loop ? pnl_alloc_untracked(type) : NULL;
    if (self == NULL || pnl_channel_open(self, loop, descriptor) < 0) {
        Py_XDECREF(self);
        return NULL;
    }
    self->on_frame = Py_NewRef(on_frame);
    self->on_written = Py_NewRef(on_written);
    self->on_closed = Py_NewRef(on_closed);
    PyObject_GC_Track(self);
    return (PyObject *)self;
}

static int channel_traverse(pnl_channel *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->input);
    Py_VISIT(self->output);
    return 0;
}

static void channel_dealloc(pnl_channel *self)
{
    PyObject_GC_UnTrack(self);
    Py_XDECREF(self->input);
    Py_XDECREF(self->output);
    pnl_object_free(self);
}

static int check_thread(const pnl_channel *self)
{
    bool is_open = pnl_wire_is_open(self->input) || pnl_wire_is_open(self->output);
    return is_open ? pnl_loop_check(self->input->handle.loop) : 0;
}

static PyObject *channel_send(pnl_channel *self, PyObject *args)
{
    PyObject *payload;
    int is_internal;
    char head[PNL_FRAME_HEAD_SIZE];
    if (!PyArg_ParseTuple(args, "Op", &payload, &is_internal) || check_thread(self) < 0 ||
        pnl_payload_write_head(head, payload, is_internal) < 0)
        return NULL;
    pnl_wire *output = self->output;
    if (pnl_wire_is_open(output) && pnl_channel_send(self, head, payload) < 0)
        return NULL;
    if (pnl_wire_is_open(output))
        return PyLong_FromSize_t(pnl_channel_unsent(self));
    pnl_raise_errno(output->error ? output->error : EPIPE, "write");
    return NULL;
}

static PyObject *channel_set_reading(pnl_channel *self, PyObject *reading)
{
    if (check_thread(self) < 0)
        return NULL;
    pnl_wire_set_reading(self->input, reading == Py_True || self->ending);
    Py_RETURN_NONE;
}

static PyObject *channel_set_referenced(pnl_channel *self, PyObject *referenced)
{
    if (check_thread(self) < 0)
        return NULL;
    pnl_handle_set_referenced(&self->input->handle, referenced == Py_True);
    Py_RETURN_NONE;
}

static PyObject *channel_end(pnl_channel *self, PyObject *Py_UNUSED(ignored))
{
    if (check_thread(self) < 0)
        return NULL;
    pnl_channel_end(self);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"send", PNL_METHOD(channel_send), METH_VARARGS,
     "send($self, payload, is_internal, /)\n--\n\nSend a frame, and return the bytes that wait."},
    {"set_reading", PNL_METHOD(channel_set_reading), METH_O, "Stop or resume reading."},
    {"set_referenced", PNL_METHOD(channel_set_referenced), METH_O,
     "Choose whether reading keeps the loop alive."},
    {"end", PNL_METHOD(channel_end), METH_NOARGS, "Close it once all has been written."},
    {0},
};

static PyMemberDef members[] = {
    {"accepted", T_ULONGLONG, offsetof(pnl_channel, accepted), READONLY, "Frames given to send."},
    {"written", T_ULONGLONG, offsetof(pnl_channel, written), READONLY, "Frames the kernel took."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "Channel(descriptor, on_frame, on_written, on_closed, /)\n--\n\n"
                "Calls on_frame(payload, is_internal), on_written() and on_closed(error)."},
    {Py_tp_new, channel_new},
    {Py_tp_dealloc, channel_dealloc},
    {Py_tp_traverse, channel_traverse},
    {Py_tp_methods, methods},
    {Py_tp_members, members},
    PNL_COVERED_BY(pnl_channel, input),
};

static PyType_Spec spec = {
    .name = "pynodeloop._native.Channel",
    .basicsize = sizeof(pnl_channel),
    .flags = PNL_TYPE_FLAGS | Py_TPFLAGS_HAVE_GC,
    .slots = slots,
};

int pnl_channel_setup(PyObject *module, pnl_state *state)
{
    if (pnl_channel_payload_setup(module, state) < 0)
        return -1;
    return pnl_type_add(module, &spec, NULL, &state->types.Channel);
}
