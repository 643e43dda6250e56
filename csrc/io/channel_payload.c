#include "io/channel_payload.h"

#include "base/errors.h"
#include "proto/huge_pages.h"

/* Below this, copying a value into a pickle and out again costs less than a frame for it. */
#define SMALLEST_APART (64 * 1024)

int pnl_payload_write_head(char *head, PyObject *payload, bool is_internal)
{
    if (!pnl_is_octets(payload))
        return pnl_raise_type("payload", "bytes or a str of ASCII", payload);
    size_t size = pnl_octets_size(payload);
    if (size > PNL_FRAME_MAX_PAYLOAD)
        return pnl_raise(pnl_error_new(PyExc_ValueError, "ERR_OUT_OF_RANGE",
                                       "the message takes %zu bytes, and the limit is %d", size,
                                       PNL_FRAME_MAX_PAYLOAD));
    pnl_frame_kind kind = PNL_FRAME_MESSAGE | (is_internal ? PNL_FRAME_INTERNAL : 0) |
                          (PyUnicode_Check(payload) ? PNL_FRAME_TEXT : 0);
    pnl_frame_head_write(head, kind, (uint32_t)size);
    return 0;
}

PyObject *pnl_payload_new(const pnl_frame_head *head)
{
    if (!(head->kind & PNL_FRAME_TEXT))
        return pnl_bytes_to_fill(head->size);
    PyObject *text = PyUnicode_New(head->size, 127);
    if (text != NULL)
        pnl_prefer_huge_pages(PyUnicode_DATA(text), head->size);
    return text;
}

bool pnl_payload_is_sound(PyObject *payload)
{
    if (PyBytes_Check(payload))
        return true;
    const unsigned char *text = PyUnicode_DATA(payload);
    unsigned char bits = 0;
    for (size_t i = 0, size = pnl_octets_size(payload); i < size; i++)
        bits |= text[i];
    return bits < 0x80;
}

/* In C because a pickler calls it for every object. */
static PyObject *set_apart(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    if (count != 2 || !PyDict_Check(args[0])) {
        PyErr_SetString(PyExc_TypeError, "set_apart() takes a dict and a value");
        return NULL;
    }
    size_t size = pnl_is_octets(args[1]) ? pnl_octets_size(args[1]) : 0;
    if (size < SMALLEST_APART || size > PNL_FRAME_MAX_PAYLOAD)
        Py_RETURN_NONE;
    PyObject *key = PyLong_FromVoidPtr(args[1]);
    if (key != NULL && PyDict_SetItem(args[0], key, args[1]) < 0)
        Py_CLEAR(key);
    return key;
}

static PyMethodDef functions[] = {
    {"set_apart", PNL_METHOD(set_apart), METH_FASTCALL,
     "set_apart(apart, value, /)\n--\n\n"
     "If a value is worth a frame of its own, put it in the dict and return its key."},
    {0},
};

int pnl_channel_payload_setup(PyObject *module, pnl_state *Py_UNUSED(state))
{
    return PyModule_AddFunctions(module, functions);
}
