/* fs.WriteStream. */
#include "faces/node/fs_stream.h"
#include "io/fs_sink.h"

typedef struct {
    pnl_file_stream base;
    pnl_fs_sink sink;
    pnl_deferred rescue; /* listed, and holding the stream, while it has something to lose */
} write_stream;

static PyObject *queued_chunks(const pnl_writer *writer)
{
    PyObject *chunks = PyTuple_New((Py_ssize_t)writer->queue.count);
    for (Py_ssize_t i = 0; chunks != NULL && i < PyTuple_GET_SIZE(chunks); i++) {
        pnl_queued_write *write = pnl_ring_at(&writer->queue, (size_t)i, sizeof(*write));
        PyTuple_SET_ITEM(chunks, i, Py_NewRef(write->chunk));
    }
    return chunks;
}

static void rescue(pnl_deferred *work)
{
    write_stream *self = PNL_CONTAINER(work, write_stream, rescue);
    pnl_stream *stream = &self->base.stream;
    pnl_file *file = self->base.file;
    if (!stream->destroyed && stream->error == NULL && (file == NULL || file->fd >= 0)) {
        PyObject *rest = queued_chunks(&stream->writer);
        if (rest == NULL ||
            pnl_fs_sink_hand_over(&self->sink, stream->loop, (PyObject *)self, rest) < 0)
            PyErr_WriteUnraisable((PyObject *)self);
        Py_XDECREF(rest);
    }
    Py_DECREF(self);
}

static int admit(pnl_stream *stream, PyObject *Py_UNUSED(chunk), bool Py_UNUSED(last))
{
    if (pnl_writable_is_open(stream) &&
        pnl_defer(&stream->loop->at_close, &((write_stream *)stream)->rescue, rescue))
        Py_INCREF(stream);
    return 0;
}

/* The caller holds the stream. */
static void cancel_rescue(write_stream *self)
{
    if (pnl_link_listed(&self->rescue.link)) {
        pnl_link_remove(&self->rescue.link);
        Py_DECREF(self);
    }
}

static int submit_batch(write_stream *self, pnl_action on_value, pnl_action on_error)
{
    pnl_fs_job *job = pnl_fs_sink_job(&self->sink, self->base.stream.loop, (PyObject *)self);
    return pnl_file_stream_submit(&self->base, job, on_value, on_error);
}

static int on_opened(pnl_loop *loop, PyObject *target, PyObject *Py_UNUSED(value))
{
    write_stream *self = (write_stream *)target;
    PyObject *file = (PyObject *)pnl_file_new(loop, NULL, self->sink.fd, self->base.path.given);
    if (file == NULL)
        return pnl_stream_end_raised(&self->base.stream, pnl_stream_constructed);
    int status = pnl_file_stream_opened(loop, target, file);
    Py_DECREF(file);
    return status;
}

static int open_file(pnl_stream *stream)
{
    return submit_batch((write_stream *)stream, on_opened, pnl_file_stream_not_opened);
}

static int end_batch(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *error)
{
    write_stream *self = (write_stream *)target;
    self->base.transferred = self->sink.written;
    pnl_fs_sink_load(&self->sink, NULL);
    if (self->base.stream.writer.queue.count == 0)
        cancel_rescue(self);
    return pnl_writable_written(&self->base.stream, pnl_given(error) ? error : NULL);
}

static int write_chunks(pnl_stream *stream, PyObject *const *chunks, Py_ssize_t count)
{
    write_stream *self = (write_stream *)stream;
    PyObject *batch = pnl_tuple_from(chunks, count);
    if (batch == NULL)
        return -1;
    pnl_fs_sink_load(&self->sink, batch);
    return submit_batch(self, end_batch, end_batch);
}

static int end_flush(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *error)
{
    return pnl_writable_finalized((pnl_stream *)target, pnl_given(error) ? error : NULL);
}

static int flush_file(pnl_stream *stream)
{
    write_stream *self = (write_stream *)stream;
    cancel_rescue(self);
    if (!self->base.flush)
        return 1;
    return pnl_file_stream_submit(&self->base, pnl_fs_job_new(stream->loop, &pnl_fs_fsync),
                                  end_flush, end_flush);
}

static int destroy(pnl_stream *stream, PyObject *error)
{
    cancel_rescue((write_stream *)stream);
    return pnl_file_stream_destroy(stream, error);
}

static const pnl_stream_ops ops = {
    .construct = open_file,
    .write = write_chunks,
    .final = flush_file,
    .destroy = destroy,
    .admit = admit,
};

static PyObject *stream_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    write_stream *self = pnl_file_stream_new(type, &ops, PNL_WRITABLE, args, keywords);
    if (self == NULL)
        return NULL;
    pnl_file_stream *base = &self->base;
    base->stream.writer.batches = true;
    self->sink = (pnl_fs_sink){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .path = base->path.text,
        .fd = base->file ? base->file->fd : -1,
        .flags = base->flags,
        .mode = base->mode,
        .position = base->start,
    };
    if (base->file == NULL && pnl_stream_construct(&base->stream) < 0)
        Py_CLEAR(self);
    return (PyObject *)self;
}

static int stream_clear(write_stream *self)
{
    /* The loop closed before it heard that the file was open. */
    if (self->sink.path != NULL && self->sink.fd >= 0 && self->base.file == NULL)
        close(self->sink.fd);
    self->sink.path = NULL;
    pnl_fs_sink_load(&self->sink, NULL);
    return pnl_file_stream_clear(&self->base);
}

static PyMemberDef members[] = {
    {"bytes_written", T_ULONGLONG, offsetof(pnl_file_stream, transferred), READONLY,
     "How much has been written to the file."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "WriteStream(path=None, encoding=None, **options)\n--\n\nA file as a Writable."},
    {Py_tp_new, stream_new},
    {Py_tp_init, pnl_file_stream_init},
    {Py_tp_dealloc, pnl_object_dealloc},
    {Py_tp_traverse, pnl_file_stream_traverse},
    {Py_tp_clear, stream_clear},
    {Py_tp_methods, pnl_file_stream_methods},
    {Py_tp_getset, pnl_file_stream_properties},
    {Py_tp_members, members},
    {0},
};

static PyType_Spec spec = {
    .name = "pynodeloop.fs.WriteStream",
    .basicsize = sizeof(write_stream),
    .flags = PNL_TYPE_FLAGS | Py_TPFLAGS_HAVE_GC,
    .slots = slots,
};

int pnl_write_stream_setup(PyObject *module, pnl_state *state)
{
    return pnl_type_add(module, &spec, state->types.Writable, &state->types.WriteStream);
}
