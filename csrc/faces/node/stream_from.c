/* Readable.from_ for a plain iterator. */
#include "faces/node/stream.h"

typedef struct {
    pnl_stream stream;
    PyObject *iterator;
} iterator_stream;

static int push_item(pnl_stream *stream, PyObject *item)
{
    if (item == Py_None)
        return pnl_chunk_refuse_none();
    if (stream->reader.object_mode)
        return pnl_readable_push(stream, item);
    PyObject *chunk = pnl_chunk_encode(item, NULL);
    int status = chunk ? pnl_readable_push(stream, chunk) : -1;
    Py_XDECREF(chunk);
    return status;
}

static int read_items(pnl_stream *stream, Py_ssize_t Py_UNUSED(size))
{
    int wanted = 1;
    while (wanted > 0) {
        /* From an endless native iterator to a native sink, nothing else would notice Ctrl-C. */
        if (PyErr_CheckSignals() < 0)
            return -1;
        PyObject *item = PyIter_Next(((iterator_stream *)stream)->iterator);
        if (item == NULL)
            return PyErr_Occurred() ? -1 : pnl_readable_push(stream, NULL);
        wanted = push_item(stream, item);
        Py_DECREF(item);
    }
    return wanted;
}

static int close_generator(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *error)
{
    pnl_stream *stream = (pnl_stream *)target;
    PyObject *generator = ((iterator_stream *)target)->iterator;
    if (pnl_discard(PyObject_CallMethodNoArgs(generator, PNL_NAME(stream, close))) < 0)
        return pnl_stream_end_raised(stream, pnl_stream_destroyed);
    return pnl_stream_destroyed(stream, error);
}

/* A tick later, since the generator itself may be what destroys the stream. Another iterator with a
   close(), such as a file, is its owner's to close. */
static int destroy(pnl_stream *stream, PyObject *error)
{
    if (PyGen_Check(((iterator_stream *)stream)->iterator))
        return pnl_tick(stream->loop, close_generator, stream, error);
    return pnl_stream_destroyed(stream, error);
}

static const pnl_stream_ops ops = {.read = read_items, .destroy = destroy};

static PyObject *stream_of_iterator(PyObject *module, PyObject *args, PyObject *options)
{
    PyObject *iterator;
    int object_mode;
    if (!PyArg_ParseTuple(args, "Op:stream_of_iterator", &iterator, &object_mode))
        return NULL;
    if (!PyIter_Check(iterator)) {
        pnl_raise_type("iterator", "an iterator", iterator);
        return NULL;
    }
    pnl_state *state = pnl_state_of(module);
    pnl_loop *loop = pnl_loop_current(state);
    iterator_stream *self =
        loop ? pnl_stream_new(loop, state->types.IteratorStream, &ops, PNL_READABLE) : NULL;
    if (self == NULL)
        return NULL;
    self->iterator = Py_NewRef(iterator);
    self->stream.reader.object_mode = object_mode;
    if (pnl_stream_configure(&self->stream, options) < 0)
        Py_CLEAR(self);
    return (PyObject *)self;
}

static int iterator_traverse(iterator_stream *self, visitproc visit, void *arg)
{
    Py_VISIT(self->iterator);
    return pnl_stream_traverse(&self->stream, visit, arg);
}

static int iterator_clear(iterator_stream *self)
{
    Py_CLEAR(self->iterator);
    return pnl_stream_clear(&self->stream);
}

static PyType_Slot slots[] = {
    {Py_tp_doc, "A Readable of an iterator's items."},
    {Py_tp_dealloc, pnl_object_dealloc},
    {Py_tp_traverse, iterator_traverse},
    {Py_tp_clear, iterator_clear},
    {0},
};

static PyType_Spec spec = {
    .name = "pynodeloop._native.IteratorStream",
    .basicsize = sizeof(iterator_stream),
    .flags = PNL_INTERNAL_TYPE_FLAGS | Py_TPFLAGS_HAVE_GC,
    .slots = slots,
};

static PyMethodDef functions[] = {
    {"stream_of_iterator", PNL_METHOD(stream_of_iterator), METH_VARARGS | METH_KEYWORDS,
     "stream_of_iterator(iterator, object_mode, /, **options)\n--\n\nA Readable of its items."},
    {0},
};

int pnl_iterator_stream_setup(PyObject *module, pnl_state *state)
{
    if (pnl_type_add(module, &spec, state->types.Readable, &state->types.IteratorStream) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
