/* Stream, Readable, Writable, Duplex, Transform and PassThrough as Python sees them. */
#include "base/import.h"
#include "faces/node/stream.h"

#define LARGEST_READ (1 << 30)
#define PROTOCOLS "pynodeloop.stream._protocols"

static PyObject *self_unless_failed(pnl_stream *self, int status)
{
    return status < 0 ? NULL : Py_NewRef(self);
}

static PyObject *bool_unless_failed(int status)
{
    return status < 0 ? NULL : PyBool_FromLong(status);
}

/* A class that mixes a native stream with the other side's type has the methods, but no such side.
 */
static int check_side(pnl_stream *self, bool exists)
{
    if (exists)
        return pnl_stream_check(self);
    PyErr_Format(PyExc_TypeError, "%s does not go in that direction", Py_TYPE(self)->tp_name);
    return -1;
}

static int check_reader(pnl_stream *self)
{
    return check_side(self, self->reader.exists);
}

static int check_writer(pnl_stream *self)
{
    return check_side(self, self->writer.exists);
}

static PyObject *stream_destroy(pnl_stream *self, PNL_ARGUMENTS)
{
    static const pnl_signature signature = {"destroy", 0, {"error"}};
    PyObject *error = NULL;
    if (pnl_arguments_parse(&signature, args, count, keywords, &error) < 0)
        return NULL;
    if (self->destroyed)
        return Py_NewRef(self);
    if (pnl_stream_check(self) < 0)
        return NULL;
    self->destroyed_by_user = true;
    return self_unless_failed(self, pnl_stream_destroy(self, pnl_given(error) ? error : NULL));
}

static PyObject *stream_abandon(pnl_stream *self, PyObject *args)
{
    PyObject *error = NULL;
    if (!PyArg_UnpackTuple(args, "_abandon", 0, 1, &error))
        return NULL;
    if (self->loop != NULL && !self->loop->open)
        Py_RETURN_NONE;
    if (pnl_stream_check(self) < 0)
        return NULL;
    bool fails = pnl_given(error) && self->ops->abandon == NULL;
    int status = fails ? pnl_stream_destroy(self, error) : pnl_stream_abandon(self);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *stream_enter(pnl_stream *self, PyObject *Py_UNUSED(ignored))
{
    return Py_NewRef(self);
}

static PyObject *stream_exit(pnl_stream *self, PyObject *args)
{
    return pnl_call_python(PROTOCOLS, "leave", "OO", self, args);
}

static PyObject *stream_aenter(pnl_stream *self, PyObject *Py_UNUSED(ignored))
{
    return pnl_call_python(PROTOCOLS, "enter_async", "(O)", self);
}

static PyObject *stream_aexit(pnl_stream *self, PyObject *args)
{
    return pnl_call_python(PROTOCOLS, "leave_async", "OO", self, args);
}

static PyObject *readable_aiter(pnl_stream *self)
{
    return check_reader(self) < 0 ? NULL : pnl_readable_iterate(self, true);
}

static PyObject *readable_iterator(pnl_stream *self, PNL_ARGUMENTS)
{
    static const pnl_signature signature = {"iterator", 0, {"destroy_on_return"}};
    PyObject *abandons = Py_True;
    if (pnl_arguments_parse(&signature, args, count, keywords, &abandons) < 0)
        return NULL;
    int chosen = PyObject_IsTrue(abandons);
    return chosen < 0 || check_reader(self) < 0 ? NULL : pnl_readable_iterate(self, chosen);
}

static PyObject *readable_from(PyObject *Py_UNUSED(unbound), PyObject *args, PyObject *options)
{
    PyObject *iterable;
    if (!PyArg_ParseTuple(args, "O:from_", &iterable))
        return NULL;
    return pnl_call_python(PROTOCOLS, "from_iterable", "OO", iterable, options ? options : Py_None);
}

static PyObject *readable_read(pnl_stream *self, PNL_ARGUMENTS)
{
    static const pnl_signature signature = {"read", 0, {"size"}};
    PyObject *value = NULL;
    Py_ssize_t size = -1;
    if (pnl_arguments_parse(&signature, args, count, keywords, &value) < 0 ||
        (pnl_given(value) && pnl_size_parse(value, "size", &size) < 0) || check_reader(self) < 0)
        return NULL;
    if (size <= LARGEST_READ)
        return pnl_readable_read(self, size);
    pnl_raise(pnl_error_new(PyExc_ValueError, "ERR_OUT_OF_RANGE", "size must be at most 1 GiB"));
    return NULL;
}

static PyObject *add_chunk(pnl_stream *self, PNL_ARGUMENTS, bool in_front)
{
    const pnl_signature signature = {in_front ? "unshift" : "push", 1, {"chunk", "encoding"}};
    PyObject *values[2] = {0}, *chunk = NULL;
    if (pnl_arguments_parse(&signature, args, count, keywords, values) < 0 ||
        check_reader(self) < 0)
        return NULL;
    if (values[0] != Py_None) {
        bool is_decoded = in_front && self->reader.decoder != NULL;
        if (is_decoded && !self->reader.object_mode && !PyUnicode_CheckExact(values[0]))
            pnl_raise_type("chunk", "a str once an encoding is set", values[0]);
        else if (is_decoded || self->reader.object_mode)
            chunk = Py_NewRef(values[0]);
        else
            chunk = pnl_chunk_encode(values[0], values[1]);
        if (chunk == NULL)
            return NULL;
    }
    int status = in_front ? pnl_readable_unshift(self, chunk) : pnl_readable_push(self, chunk);
    Py_XDECREF(chunk);
    return bool_unless_failed(status);
}

static PyObject *readable_push(pnl_stream *self, PNL_ARGUMENTS)
{
    return add_chunk(self, args, count, keywords, false);
}

static PyObject *readable_unshift(pnl_stream *self, PNL_ARGUMENTS)
{
    return add_chunk(self, args, count, keywords, true);
}

static PyObject *readable_resume(pnl_stream *self, PyObject *Py_UNUSED(ignored))
{
    return self_unless_failed(self, check_reader(self) < 0 ? -1 : pnl_readable_resume(self));
}

static PyObject *readable_pause(pnl_stream *self, PyObject *Py_UNUSED(ignored))
{
    return self_unless_failed(self, check_reader(self) < 0 ? -1 : pnl_readable_pause(self));
}

static PyObject *readable_is_paused(pnl_stream *self, PyObject *Py_UNUSED(ignored))
{
    return PyBool_FromLong(self->reader.paused_by_user || self->reader.flow == PNL_PAUSED);
}

static int check_encoding(PyObject *encoding)
{
    return PyUnicode_CheckExact(encoding) ? 0 : pnl_raise_type("encoding", "a str", encoding);
}

static PyObject *readable_set_encoding(pnl_stream *self, PyObject *encoding)
{
    if (check_reader(self) < 0 || check_encoding(encoding) < 0)
        return NULL;
    return self_unless_failed(self, pnl_readable_set_encoding(self, encoding));
}

static int check_destination(pnl_stream *self, PyObject *destination)
{
    if (!PyObject_TypeCheck(destination, self->emitter.state->types.Writable))
        return pnl_raise_type("destination", "a Writable", destination);
    return check_writer((pnl_stream *)destination);
}

static PyObject *readable_pipe(pnl_stream *self, PNL_ARGUMENTS)
{
    static const pnl_signature signature = {"pipe", 1, {"destination", "end"}};
    PyObject *values[2] = {NULL, Py_True};
    int end;
    if (pnl_arguments_parse(&signature, args, count, keywords, values) < 0 ||
        (end = PyObject_IsTrue(values[1])) < 0 || check_reader(self) < 0 ||
        check_destination(self, values[0]) < 0 ||
        pnl_stream_pipe(self, (pnl_stream *)values[0], end) < 0)
        return NULL;
    return Py_NewRef(values[0]);
}

static PyObject *readable_feed(pnl_stream *self, PyObject *destination)
{
    if (check_reader(self) < 0 || check_destination(self, destination) < 0)
        return NULL;
    return self_unless_failed(self, pnl_stream_feed(self, (pnl_stream *)destination));
}

static PyObject *readable_unpipe(pnl_stream *self, PNL_ARGUMENTS)
{
    static const pnl_signature signature = {"unpipe", 0, {"destination"}};
    PyObject *destination = NULL;
    if (pnl_arguments_parse(&signature, args, count, keywords, &destination) < 0 ||
        check_reader(self) < 0)
        return NULL;
    return self_unless_failed(
        self, pnl_stream_unpipe(self, pnl_given(destination) ? (pnl_stream *)destination : NULL));
}

/* Parses (chunk, encoding, callback), where the callback may come early as the last positional. */
static int parse_write(pnl_stream *self, const pnl_signature *signature, PNL_ARGUMENTS,
                       PyObject **chunk, PyObject **callback)
{
    PyObject *values[3] = {0};
    if (pnl_arguments_parse(signature, args, count, keywords, values) < 0 || check_writer(self) < 0)
        return -1;
    if (count > signature->required && count < 3 && values[2] == NULL &&
        Py_TYPE(values[count - 1])->tp_call != NULL) {
        values[2] = values[count - 1];
        values[count - 1] = NULL;
    }
    *chunk = NULL;
    *callback = pnl_given(values[2]) ? values[2] : NULL;
    if (*callback != NULL && pnl_callback_check(*callback, "callback", 1, "(err)") < 0)
        return -1;
    if (signature->required == 0 && !pnl_given(values[0]))
        return 0;
    *chunk = pnl_stream_chunk(self, values[0], values[1]);
    return *chunk ? 0 : -1;
}

static PyObject *writable_write(pnl_stream *self, PNL_ARGUMENTS)
{
    static const pnl_signature signature = {"write", 1, {"chunk", "encoding", "callback"}};
    PyObject *chunk, *callback;
    if (parse_write(self, &signature, args, count, keywords, &chunk, &callback) < 0)
        return NULL;
    int status = pnl_writable_write(self, chunk, callback);
    Py_DECREF(chunk);
    return bool_unless_failed(status);
}

static PyObject *writable_end(pnl_stream *self, PNL_ARGUMENTS)
{
    static const pnl_signature signature = {"end", 0, {"chunk", "encoding", "callback"}};
    PyObject *chunk, *callback;
    if (parse_write(self, &signature, args, count, keywords, &chunk, &callback) < 0)
        return NULL;
    int status = pnl_writable_end(self, chunk, callback);
    Py_XDECREF(chunk);
    return self_unless_failed(self, status);
}

static PyObject *writable_cork(pnl_stream *self, PyObject *Py_UNUSED(ignored))
{
    if (check_writer(self) < 0)
        return NULL;
    self->writer.corks += !self->writer.ending;
    Py_RETURN_NONE;
}

static PyObject *writable_uncork(pnl_stream *self, PyObject *Py_UNUSED(ignored))
{
    if (check_writer(self) < 0 ||
        (self->writer.corks > 0 && --self->writer.corks == 0 && pnl_writable_proceed(self) < 0))
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *writable_drain(pnl_stream *self, PyObject *Py_UNUSED(ignored))
{
    return check_writer(self) < 0 ? NULL : pnl_writable_drain(self);
}

static PyObject *writable_set_default_encoding(pnl_stream *self, PyObject *encoding)
{
    if (check_writer(self) < 0 || check_encoding(encoding) < 0 ||
        pnl_discard(pnl_call_python("pynodeloop._encoding", "encode", "sO", "", encoding)) < 0)
        return NULL;
    Py_XSETREF(self->writer.encoding, Py_NewRef(encoding));
    return Py_NewRef(self);
}

static PyObject *object_or_none(PyObject *object)
{
    return Py_NewRef(object ? object : Py_None);
}

static PyObject *flow_of(const pnl_stream *self)
{
    return self->reader.flow == PNL_UNDECIDED ? Py_NewRef(Py_None)
                                              : PyBool_FromLong(self->reader.flow == PNL_FLOWING);
}

/* clang-format off */
#define STREAM_PROPERTIES(X)                                                                       \
    X(destroyed, PyBool_FromLong(self->destroyed), "Whether it has been destroyed.")               \
    X(closed, PyBool_FromLong(self->closed), "Whether it has released its resource.")              \
    X(errored, object_or_none(self->error), "The error that it failed with, or None.")             \
    X(_close_emitted, PyBool_FromLong(self->close_emitted), NULL)                                  \
    X(_error_emitted, PyBool_FromLong(self->error_emitted), NULL)                                  \
    X(_emits_close, PyBool_FromLong(self->emit_close), NULL)                                       \
    X(_closes_itself, PyBool_FromLong(self->auto_destroy && self->emit_close), NULL)

#define READABLE_PROPERTIES(X)                                                                     \
    X(readable, PyBool_FromLong(!self->reader.end_emitted && !self->destroyed && !self->error),    \
      "Whether read() may still give something.")                                                  \
    X(readable_ended, PyBool_FromLong(self->reader.end_emitted), "Whether 'end' was emitted.")     \
    X(readable_did_read, PyBool_FromLong(self->reader.did_read), "Whether 'data' was emitted.")    \
    X(readable_flowing, flow_of(self), "True, False, or None until something consumes it.")        \
    X(readable_length, PyLong_FromSsize_t(self->reader.length), "How much is buffered.")           \
    X(readable_high_water_mark, PyLong_FromSsize_t(self->reader.high_water_mark),                  \
      "How far it reads ahead.")                                                                   \
    X(readable_object_mode, PyBool_FromLong(self->reader.object_mode),                             \
      "Whether chunks are any objects.")                                                           \
    X(_is_read_out, PyBool_FromLong(self->reader.at_eof && self->reader.length == 0), NULL)        \
    X(readable_encoding, object_or_none(self->reader.encoding), "What set_encoding() set.")

#define WRITABLE_PROPERTIES(X)                                                                     \
    X(writable, PyBool_FromLong(pnl_writable_is_open(self)), "Whether write() may be called.")     \
    X(writable_ended, PyBool_FromLong(self->writer.ending), "Whether end() was called.")           \
    X(writable_finished, PyBool_FromLong(self->writer.finished), "Whether all was written.")       \
    X(writable_need_drain, PyBool_FromLong(self->writer.needs_drain && pnl_writable_is_open(self)),\
      "Whether 'drain' is to come.")                                                               \
    X(writable_length, PyLong_FromSsize_t(self->writer.length), "How much is waiting.")            \
    X(writable_high_water_mark, PyLong_FromSsize_t(self->writer.high_water_mark),                  \
      "The length at which write() returns False.")                                                \
    X(writable_object_mode, PyBool_FromLong(self->writer.object_mode),                             \
      "Whether chunks are any objects.")                                                           \
    X(writable_corked, PyLong_FromUnsignedLong(self->writer.corks), "How many corks hold it.")     \
    X(_is_written_out, PyBool_FromLong(self->writer.ended && self->writer.length == 0), NULL)      \
    X(_outlives_pipes, PyBool_FromLong(self->writer.outlives_pipes), NULL)
/* clang-format on */

#define GETTER(name, value, doc)                                                                   \
    static PyObject *get_##name(pnl_stream *self, void *Py_UNUSED(closure))                        \
    {                                                                                              \
        return value;                                                                              \
    }
#define PROPERTY(name, value, doc) {#name, (getter)get_##name, NULL, doc, NULL},

STREAM_PROPERTIES(GETTER)
READABLE_PROPERTIES(GETTER)
WRITABLE_PROPERTIES(GETTER)

static PyGetSetDef stream_properties[] = {STREAM_PROPERTIES(PROPERTY){0}};
static PyGetSetDef readable_properties[] = {READABLE_PROPERTIES(PROPERTY){0}};
static PyGetSetDef writable_properties[] = {WRITABLE_PROPERTIES(PROPERTY){0}};

static PyMethodDef stream_methods[] = {
    {"destroy", PNL_METHOD(stream_destroy), PNL_FASTCALL,
     "destroy($self, error=None)\n--\n\nClose it now, dropping what is buffered. Returns self."},
    {"_abandon", PNL_METHOD(stream_abandon), METH_VARARGS,
     "Say that nobody will read any more. If that destroys it, then with the error given."},
    {"__enter__", PNL_METHOD(stream_enter), METH_NOARGS, NULL},
    {"__exit__", PNL_METHOD(stream_exit), METH_VARARGS, NULL},
    {"__aenter__", PNL_METHOD(stream_aenter), METH_NOARGS, NULL},
    {"__aexit__", PNL_METHOD(stream_aexit), METH_VARARGS, NULL},
    {0},
};

static PyMethodDef readable_methods[] = {
    {"read", PNL_METHOD(readable_read), PNL_FASTCALL,
     "read($self, size=None)\n--\n\nTake from the buffer, or return None if there is too little."},
    {"push", PNL_METHOD(readable_push), PNL_FASTCALL,
     "push($self, chunk, encoding=None)\n--\n\n"
     "Supply a chunk, or the end with None, and say whether more is wanted."},
    {"unshift", PNL_METHOD(readable_unshift), PNL_FASTCALL,
     "unshift($self, chunk, encoding=None)\n--\n\nPut a chunk back, to be read next."},
    {"resume", PNL_METHOD(readable_resume), METH_NOARGS,
     "resume($self, /)\n--\n\nLet 'data' events flow. Returns self."},
    {"pause", PNL_METHOD(readable_pause), METH_NOARGS,
     "pause($self, /)\n--\n\nStop 'data' events. Returns self."},
    {"is_paused", PNL_METHOD(readable_is_paused), METH_NOARGS,
     "is_paused($self, /)\n--\n\nWhether it is paused."},
    {"set_encoding", PNL_METHOD(readable_set_encoding), METH_O,
     "set_encoding($self, encoding, /)\n--\n\nGive str chunks of whole characters. Returns self."},
    {"pipe", PNL_METHOD(readable_pipe), PNL_FASTCALL,
     "pipe($self, destination, end=True)\n--\n\n"
     "Write all that it reads to destination, at that one's pace. Returns destination."},
    {"_feed", PNL_METHOD(readable_feed), METH_O, "As pipe(), but it ends and closes nothing."},
    {"unpipe", PNL_METHOD(readable_unpipe), PNL_FASTCALL,
     "unpipe($self, destination=None)\n--\n\nUndo one pipe(), or all. Returns self."},
    {"iterator", PNL_METHOD(readable_iterator), PNL_FASTCALL,
     "iterator($self, destroy_on_return=True)\n--\n\n"
     "An iterator for `async for`. With False, leaving it early keeps the stream open."},
    {"from_", PNL_METHOD(readable_from), METH_VARARGS | METH_KEYWORDS | METH_STATIC,
     "from_(iterable, /, **options)\n--\n\nA Readable of the items of a plain or async iterable."},
    {0},
};

static PyMethodDef writable_methods[] = {
    {"write", PNL_METHOD(writable_write), PNL_FASTCALL,
     "write($self, chunk, encoding=None, callback=None)\n--\n\n"
     "Write a chunk. After False, wait for 'drain' before writing more."},
    {"end", PNL_METHOD(writable_end), PNL_FASTCALL,
     "end($self, chunk=None, encoding=None, callback=None)\n--\n\n"
     "Write a last chunk, if given, and finish. Returns self."},
    {"cork", PNL_METHOD(writable_cork), METH_NOARGS,
     "cork($self, /)\n--\n\nHold writes back until uncork() or end()."},
    {"uncork", PNL_METHOD(writable_uncork), METH_NOARGS,
     "uncork($self, /)\n--\n\nUndo one cork()."},
    {"drain", PNL_METHOD(writable_drain), METH_NOARGS,
     "drain($self, /)\n--\n\n"
     "A promise that there is room to write. It is rejected if the stream is closed first."},
    {"set_default_encoding", PNL_METHOD(writable_set_default_encoding), METH_O,
     "set_default_encoding($self, encoding, /)\n--\n\nHow str chunks become bytes. Returns self."},
    {0},
};

#define COMMON_SLOTS                                                                               \
    {Py_tp_dealloc, pnl_object_dealloc}, {Py_tp_traverse, pnl_stream_traverse},                    \
    {                                                                                              \
        Py_tp_clear, pnl_stream_clear                                                              \
    }

static int add_type(PyObject *module, const char *name, PyType_Slot *slots, void *bases,
                    PyTypeObject **type)
{
    PyType_Spec spec = {name, sizeof(pnl_stream), 0,
                        PNL_TYPE_FLAGS | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC, slots};
    return pnl_type_add(module, &spec, bases, type);
}

static PyType_Slot stream_slots[] = {
    {Py_tp_doc, "What every stream is: an EventEmitter that can be destroyed."},
    {Py_tp_new, pnl_user_stream_new},
    {Py_tp_init, pnl_user_stream_init},
    {Py_tp_methods, stream_methods},
    {Py_tp_getset, stream_properties},
    COMMON_SLOTS,
    PNL_COVERED_BY(pnl_stream, loop),
};

static PyType_Slot readable_slots[] = {
    {Py_tp_doc, "Readable(**options)\n--\n\nA source. Define _read(size), or pass read=."},
    {Py_tp_methods, readable_methods},
    {Py_tp_getset, readable_properties},
    {Py_am_aiter, readable_aiter},
    COMMON_SLOTS,
    {0},
};

static PyType_Slot writable_slots[] = {
    {Py_tp_doc, "Writable(**options)\n--\n\n"
                "A destination. Define _write(chunk, encoding, done), or pass write=."},
    {Py_tp_methods, writable_methods},
    {Py_tp_getset, writable_properties},
    COMMON_SLOTS,
    {0},
};

static PyType_Slot duplex_slots[] = {
    {Py_tp_doc, "Duplex(**options)\n--\n\nA Readable and a Writable in one."}, COMMON_SLOTS, {0}};

static PyType_Slot transform_slots[] = {
    {Py_tp_doc, "Transform(**options)\n--\n\nA Duplex whose output comes from its input. "
                "Define _transform(chunk, encoding, done), or pass transform=."},
    COMMON_SLOTS,
    {0},
};

static PyType_Slot pass_through_slots[] = {
    {Py_tp_doc, "PassThrough(**options)\n--\n\nA Transform that changes nothing."},
    COMMON_SLOTS,
    {0},
};

int pnl_stream_setup(PyObject *module, pnl_state *state)
{
    if (add_type(module, "pynodeloop.stream.Stream", stream_slots, state->types.Emitter,
                 &state->types.Stream) < 0 ||
        add_type(module, "pynodeloop.stream.Readable", readable_slots, state->types.Stream,
                 &state->types.Readable) < 0 ||
        add_type(module, "pynodeloop.stream.Writable", writable_slots, state->types.Stream,
                 &state->types.Writable) < 0)
        return -1;
    PyObject *both = PyTuple_Pack(2, state->types.Readable, state->types.Writable);
    int status = both ? add_type(module, "pynodeloop.stream.Duplex", duplex_slots, both,
                                 &state->types.Duplex)
                      : -1;
    Py_XDECREF(both);
    if (status < 0 ||
        add_type(module, "pynodeloop.stream.Transform", transform_slots, state->types.Duplex,
                 &state->types.Transform) < 0 ||
        add_type(module, "pynodeloop.stream.PassThrough", pass_through_slots,
                 state->types.Transform, &state->types.PassThrough) < 0)
        return -1;
    return pnl_pipe_setup(module, state) < 0 ? -1 : pnl_iterator_stream_setup(module, state);
}
