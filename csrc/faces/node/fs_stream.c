#include "faces/node/fs_stream.h"

#include "base/import.h"
#include "faces/node/fs_parameters.h"

/* Moves an option, or None where it is missing, from the dict to a job that collects them. */
static int take(pnl_fs_job *job, PyObject *options, const char *name, pnl_fs_converter *convert)
{
    PyObject *value = PyObject_CallMethod(options, "pop", "sO", name, Py_None);
    int status = value ? convert(job, value, name) : -1;
    Py_XDECREF(value);
    return status;
}

static int take_fd(pnl_fs_job *job, PyObject *value, const char *name)
{
    return value == Py_None ? 0 : pnl_fs_take_fd(job, value, name);
}

static int take_path(pnl_fs_job *job, PyObject *value, const char *name)
{
    return value == Py_None && job->fd >= 0 ? 0 : pnl_fs_take_path(job, value, name);
}

static int take_auto_close(pnl_fs_job *job, PyObject *value, const char *name)
{
    return pnl_fs_take_force(job, value == Py_None ? Py_True : value, name);
}

static int collect_options(pnl_fs_job *job, PyObject *options, bool reads)
{
    if (take(job, options, "fd", take_fd) < 0 || take(job, options, "path", take_path) < 0 ||
        take(job, options, "flags", reads ? pnl_fs_take_read_flags : pnl_fs_take_write_flags) < 0 ||
        take(job, options, "mode", pnl_fs_take_file_mode) < 0 ||
        take(job, options, "auto_close", take_auto_close) < 0 ||
        take(job, options, "start", pnl_fs_take_offset) < 0)
        return -1;
    if (!reads)
        return take(job, options, "flush", pnl_fs_take_flush);
    if (take(job, options, "end", pnl_fs_take_length) < 0)
        return -1;
    if (job->length < 0 || job->offset <= job->length)
        return 0;
    return pnl_raise(pnl_error_new(PyExc_ValueError, "ERR_OUT_OF_RANGE",
                                   "start must be at most end, which is %lld, not %lld",
                                   (long long)job->length, (long long)job->offset));
}

static int keep_options(pnl_file_stream *self, pnl_fs_job *job)
{
    pnl_fs_path_copy(&self->path, &job->path);
    self->flags = job->flags;
    self->mode = job->mode;
    self->start = job->has_offset ? job->offset : PNL_FS_HERE;
    self->end = job->length;
    self->flush = job->flush;
    self->auto_close = self->stream.auto_destroy = job->force;
    self->closes_file = job->force || job->fd < 0;
    if (job->fd < 0)
        return 0;
    self->file = job->file ? (pnl_file *)Py_NewRef(job->file)
                           : pnl_file_new(self->stream.loop, NULL, job->fd, job->path.given);
    return self->file ? 0 : -1;
}

static int configure(pnl_file_stream *self, PyObject *options)
{
    pnl_fs_job *job = pnl_fs_job_new(self->stream.loop, &pnl_fs_open);
    if (job == NULL)
        return -1;
    bool reads = self->stream.reader.exists;
    int status = collect_options(job, options, reads) < 0 ? -1 : keep_options(self, job);
    pnl_job_free(&job->job);
    return status < 0 ? -1 : pnl_stream_configure(&self->stream, options);
}

/* All the arguments by name. A writer's `encoding` is what Writable calls `default_encoding`. */
static PyObject *gather(PyObject *args, PyObject *keywords, pnl_sides side)
{
    PyObject *path = NULL, *encoding = NULL;
    if (!PyArg_UnpackTuple(args, "a file stream", 0, 2, &path, &encoding))
        return NULL;
    PyObject *options = keywords ? PyDict_Copy(keywords) : PyDict_New();
    if (options == NULL || (path && PyDict_SetItemString(options, "path", path) < 0) ||
        (encoding && PyDict_SetItemString(options, "encoding", encoding) < 0))
        Py_CLEAR(options);
    encoding = options && side == PNL_WRITABLE ? PyDict_GetItemString(options, "encoding") : NULL;
    if (pnl_given(encoding) && (PyDict_SetItemString(options, "default_encoding", encoding) < 0 ||
                                PyDict_DelItemString(options, "encoding") < 0))
        Py_CLEAR(options);
    return options;
}

void *pnl_file_stream_new(PyTypeObject *type, const pnl_stream_ops *ops, pnl_sides side,
                          PyObject *args, PyObject *keywords)
{
    pnl_state *state = pnl_state_of_type(type);
    pnl_loop *loop = state ? pnl_loop_current(state) : NULL;
    PyObject *options = loop ? gather(args, keywords, side) : NULL;
    pnl_file_stream *self = options ? pnl_stream_new(loop, type, ops, side) : NULL;
    if (self != NULL && configure(self, options) < 0)
        Py_CLEAR(self);
    Py_XDECREF(options);
    return self;
}

int pnl_file_stream_init(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(args),
                         PyObject *Py_UNUSED(keywords))
{
    return 0;
}

int pnl_file_stream_traverse(pnl_file_stream *self, visitproc visit, void *arg)
{
    Py_VISIT(self->file);
    return pnl_stream_traverse(&self->stream, visit, arg);
}

int pnl_file_stream_clear(pnl_file_stream *self)
{
    pnl_fs_path_clear(&self->path);
    Py_CLEAR(self->file);
    return pnl_stream_clear(&self->stream);
}

int pnl_file_stream_submit(pnl_file_stream *self, pnl_fs_job *job, pnl_action on_value,
                           pnl_action on_error)
{
    if (job == NULL)
        return -1;
    if (self->file == NULL)
        pnl_fs_path_copy(&job->path, &self->path);
    if ((self->file != NULL && pnl_file_lend(self->file, job) < 0) ||
        pnl_completion_init_native(&job->job.completion, self, on_value, on_error) < 0) {
        pnl_job_free(&job->job);
        return -1;
    }
    return pnl_fs_submit(job);
}

int pnl_file_stream_opened(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *file)
{
    pnl_file_stream *self = (pnl_file_stream *)target;
    self->file = (pnl_file *)Py_NewRef(file);
    /* Without auto_close the program may close the descriptor by its number. */
    self->file->owns_fd = self->auto_close || self->stream.auto_destroy;
    if (pnl_stream_constructed(&self->stream, NULL) < 0)
        return -1;
    PyObject *fd = PyLong_FromLong(self->file->fd);
    int status = fd ? pnl_notify(self, PNL_NAME(self, open), fd) : -1;
    Py_XDECREF(fd);
    return status < 0 ? -1 : pnl_notify(self, PNL_NAME(self, ready), NULL);
}

int pnl_file_stream_not_opened(pnl_loop *Py_UNUSED(loop), PyObject *self, PyObject *error)
{
    return pnl_stream_constructed((pnl_stream *)self, error);
}

static int on_closed(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *Py_UNUSED(value))
{
    return pnl_stream_destroyed((pnl_stream *)target, ((pnl_stream *)target)->error);
}

static int on_close_failed(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *error)
{
    pnl_stream *stream = (pnl_stream *)target;
    return pnl_stream_destroyed(stream, stream->error ? stream->error : error);
}

int pnl_file_stream_destroy(pnl_stream *stream, PyObject *error)
{
    pnl_file_stream *self = (pnl_file_stream *)stream;
    if (self->file == NULL || self->file->fd < 0 || !self->closes_file)
        return pnl_stream_destroyed(stream, error);
    return pnl_file_stream_submit(self, pnl_fs_job_new(stream->loop, &pnl_fs_close), on_closed,
                                  on_close_failed);
}

static int start_closing(pnl_file_stream *self)
{
    pnl_stream *stream = &self->stream;
    self->closes_file = stream->auto_destroy = true;
    if (!stream->writer.exists || stream->writer.finished || stream->error != NULL)
        return pnl_stream_destroy(stream, NULL);
    return pnl_writable_is_open(stream) ? pnl_writable_end(stream, NULL, NULL) : 0;
}

static PyObject *stream_close(pnl_file_stream *self, PNL_ARGUMENTS)
{
    static const pnl_signature signature = {"close", 0, {"callback"}};
    pnl_stream *stream = &self->stream;
    PyObject *callback = NULL;
    if (pnl_arguments_parse(&signature, args, count, keywords, &callback) < 0 ||
        pnl_loop_check(stream->loop) < 0)
        return NULL;
    if (pnl_given(callback) &&
        pnl_discard(
            pnl_call_python("pynodeloop.fs._policy", "call_when_closed", "OO", self, callback)) < 0)
        return NULL;
    return start_closing(self) < 0 ? NULL : Py_NewRef(Py_None);
}

PyMethodDef pnl_file_stream_methods[] = {
    {"close", PNL_METHOD(stream_close), PNL_FASTCALL,
     "close($self, callback=None)\n--\n\n"
     "Close the file, after writing what is waiting, and then call callback(err)."},
    {0},
};

static PyObject *get_path(pnl_file_stream *self, void *Py_UNUSED(closure))
{
    return Py_NewRef(self->path.given ? self->path.given : Py_None);
}

static PyObject *get_fd(pnl_file_stream *self, void *Py_UNUSED(closure))
{
    return self->file && self->file->fd >= 0 ? PyLong_FromLong(self->file->fd) : Py_NewRef(Py_None);
}

static PyObject *get_pending(pnl_file_stream *self, void *Py_UNUSED(closure))
{
    return PyBool_FromLong(self->file == NULL || self->file->fd < 0);
}

PyGetSetDef pnl_file_stream_properties[] = {
    {"path", (getter)get_path, NULL, "The path that it was given, or None.", NULL},
    {"fd", (getter)get_fd, NULL, "The descriptor while the file is open, otherwise None.", NULL},
    {"pending", (getter)get_pending, NULL, "Whether the file is not open.", NULL},
    {0},
};
