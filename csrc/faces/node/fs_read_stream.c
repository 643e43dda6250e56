/* fs.ReadStream. */
#include "faces/node/fs_stream.h"
#include "io/fs_cache.h"

static int open_file(pnl_stream *stream)
{
    pnl_file_stream *self = (pnl_file_stream *)stream;
    pnl_fs_job *job = pnl_fs_job_new(stream->loop, &pnl_fs_open);
    if (job != NULL) {
        job->flags = self->flags;
        job->mode = self->mode;
        job->file_type = (PyTypeObject *)Py_NewRef(stream->loop->state->types.File);
    }
    return pnl_file_stream_submit(self, job, pnl_file_stream_opened, pnl_file_stream_not_opened);
}

static int on_read(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *result)
{
    pnl_file_stream *self = (pnl_file_stream *)target;
    PyObject *chunk = PyTuple_GET_ITEM(result, 1);
    if (self->stream.destroyed)
        return 0;
    self->transferred += (size_t)PyBytes_GET_SIZE(chunk);
    return pnl_readable_push(&self->stream, PyBytes_GET_SIZE(chunk) ? chunk : NULL) < 0 ? -1 : 0;
}

static int on_read_failed(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *error)
{
    return pnl_stream_fail((pnl_stream *)target, error);
}

/* Larger chunks cost less for each byte. They go only where no Python code can see them, and not to
   a peer that is behind, since many slow ones would each hold theirs. */
static Py_ssize_t choose_size(pnl_stream *stream, Py_ssize_t asked)
{
    pnl_stream *destination = pnl_stream_sole_destination(stream);
    if (asked != PNL_HIGH_WATER_MARK || destination == NULL)
        return asked;
    bool is_file = Py_IS_TYPE(destination, stream->loop->state->types.WriteStream);
    return is_file || destination->writer.length == 0 ? PNL_FS_CACHE_LIMIT : asked;
}

static int read_chunk(pnl_stream *stream, Py_ssize_t size)
{
    pnl_file_stream *self = (pnl_file_stream *)stream;
    int64_t position = (int64_t)((unsigned long long)Py_MAX(self->start, 0) + self->transferred);
    size = Py_MAX(choose_size(stream, size), 1);
    if (self->end >= 0 && position > self->end)
        return pnl_readable_push(stream, NULL) < 0 ? -1 : 0;
    if (self->end >= 0 && self->end - position < size)
        size = (Py_ssize_t)(self->end - position + 1);
    pnl_fs_job *job = pnl_fs_job_new(stream->loop, &pnl_fs_read);
    if (job == NULL)
        return -1;
    job->position = self->start == PNL_FS_HERE ? PNL_FS_HERE : position;
    if (pnl_fs_hold_bytes(job, PyBytes_FromStringAndSize(NULL, size)) < 0) {
        pnl_job_free(&job->job);
        return -1;
    }
    return pnl_file_stream_submit(self, job, on_read, on_read_failed);
}

static const pnl_stream_ops ops = {
    .construct = open_file,
    .read = read_chunk,
    .destroy = pnl_file_stream_destroy,
};

static PyObject *stream_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    pnl_file_stream *self = pnl_file_stream_new(type, &ops, PNL_READABLE, args, keywords);
    if (self != NULL && self->file == NULL && pnl_stream_construct(&self->stream) < 0)
        Py_CLEAR(self);
    return (PyObject *)self;
}

static PyMemberDef members[] = {
    {"bytes_read", T_ULONGLONG, offsetof(pnl_file_stream, transferred), READONLY,
     "How much has been read from the file."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "ReadStream(path=None, encoding=None, **options)\n--\n\nA file as a Readable."},
    {Py_tp_new, stream_new},
    {Py_tp_init, pnl_file_stream_init},
    {Py_tp_dealloc, pnl_object_dealloc},
    {Py_tp_traverse, pnl_file_stream_traverse},
    {Py_tp_clear, pnl_file_stream_clear},
    {Py_tp_methods, pnl_file_stream_methods},
    {Py_tp_getset, pnl_file_stream_properties},
    {Py_tp_members, members},
    {0},
};

static PyType_Spec spec = {
    .name = "pynodeloop.fs.ReadStream",
    .basicsize = sizeof(pnl_file_stream),
    .flags = PNL_TYPE_FLAGS | Py_TPFLAGS_HAVE_GC,
    .slots = slots,
};

int pnl_read_stream_setup(PyObject *module, pnl_state *state)
{
    return pnl_type_add(module, &spec, state->types.Readable, &state->types.ReadStream);
}
