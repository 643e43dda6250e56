/* The keyword arguments of a stream's constructor. */
#include "base/import.h"
#include "faces/node/stream.h"

static bool is(PyObject *name, const char *text)
{
    return PyUnicode_CompareWithASCIIString(name, text) == 0;
}

/* Which sides an option means: "high_water_mark" both, "readable_high_water_mark" one. */
static int sides_of(const char *name, const char *option)
{
    if (strcmp(name, option) == 0)
        return PNL_DUPLEX;
    if (strncmp(name, "readable_", 9) == 0 && strcmp(name + 9, option) == 0)
        return PNL_READABLE;
    return strncmp(name, "writable_", 9) == 0 && strcmp(name + 9, option) == 0 ? PNL_WRITABLE : 0;
}

static int set_object_mode(pnl_stream *stream, int sides)
{
    /* Native operations count on bytes, and lengths on the mode that they were measured in. */
    if (stream->reader.length > 0 || stream->writer.queue.count > 0 || stream->writer.writing ||
        !pnl_stream_is_users(stream)) {
        PyErr_SetString(PyExc_ValueError, "this stream cannot change to object mode");
        return -1;
    }
    if (sides & PNL_READABLE) {
        stream->reader.object_mode = true;
        stream->reader.high_water_mark = PNL_OBJECT_HIGH_WATER_MARK;
    }
    if (sides & PNL_WRITABLE) {
        stream->writer.object_mode = true;
        stream->writer.high_water_mark = PNL_OBJECT_HIGH_WATER_MARK;
    }
    return 0;
}

static int set_high_water_mark(pnl_stream *stream, int sides, const char *name, PyObject *value)
{
    Py_ssize_t mark;
    if (pnl_size_parse(value, name, &mark) < 0)
        return -1;
    if (sides & PNL_READABLE)
        stream->reader.high_water_mark = mark;
    if (sides & PNL_WRITABLE)
        stream->writer.high_water_mark = mark;
    return 0;
}

/* `read=function` and the like become the attribute that a subclass would define. */
static int set_function(pnl_stream *stream, PyObject *name, const char *text, PyObject *function)
{
    if (!PyCallable_Check(function))
        return pnl_raise_type(text, "callable", function);
    PyObject *attribute = PyUnicode_FromFormat("_%U", name);
    int status = attribute ? PyObject_SetAttr((PyObject *)stream, attribute, function) : -1;
    Py_XDECREF(attribute);
    return status;
}

static int set_flag(pnl_stream *stream, PyObject *name, PyObject *value)
{
    int on = PyObject_IsTrue(value);
    if (on < 0)
        return -1;
    if (is(name, "auto_destroy"))
        stream->auto_destroy = on;
    else if (is(name, "emit_close"))
        stream->emit_close = on;
    else if (is(name, "allow_half_open"))
        stream->allow_half_open = on;
    else if (is(name, "decode_strings") && pnl_stream_is_users(stream))
        stream->writer.keeps_strings = !on;
    else {
        PyErr_Format(PyExc_TypeError, "%s() has no option %R", Py_TYPE(stream)->tp_name, name);
        return -1;
    }
    return 0;
}

/* Object mode sets a high-water mark that another option may replace, and a signal that is aborted
   already destroys the stream, which must be complete by then. */
typedef enum { MODES, ORDINARY, SIGNAL } option_round;

static int apply(pnl_stream *stream, PyObject *name, PyObject *value, option_round round)
{
    const char *text = PyUnicode_AsUTF8(name);
    if (text == NULL)
        return -1;
    int sides = sides_of(text, "object_mode");
    if (value == Py_None || round != (sides ? MODES : is(name, "signal") ? SIGNAL : ORDINARY))
        return 0;
    if (round == MODES) {
        int on = PyObject_IsTrue(value);
        return on > 0 ? set_object_mode(stream, sides) : on;
    }
    if ((sides = sides_of(text, "high_water_mark")) != 0)
        return set_high_water_mark(stream, sides, text, value);
    if (pnl_user_stream_calls(stream, text))
        return set_function(stream, name, text, value);
    if (is(name, "encoding"))
        return pnl_readable_set_encoding(stream, value);
    if (is(name, "default_encoding"))
        return pnl_discard(
            PyObject_CallMethod((PyObject *)stream, "set_default_encoding", "(O)", value));
    if (round == SIGNAL)
        return pnl_discard(
            pnl_call_python("pynodeloop.stream", "add_abort_signal", "OO", value, stream));
    return set_flag(stream, name, value);
}

int pnl_stream_configure(pnl_stream *stream, PyObject *options)
{
    if (options == NULL)
        return 0;
    PyObject *items = PyDict_Items(options);
    int status = items ? 0 : -1;
    for (option_round round = MODES; round <= SIGNAL; round++) {
        for (Py_ssize_t i = 0; status == 0 && i < PyList_GET_SIZE(items); i++) {
            PyObject *item = PyList_GET_ITEM(items, i);
            status = apply(stream, PyTuple_GET_ITEM(item, 0), PyTuple_GET_ITEM(item, 1), round);
        }
    }
    Py_XDECREF(items);
    return status;
}
