/* Zlib: a Transform that works on the pool. A trip gives at most one chunk of output, and none
   starts while the readable side is full, so one write may stand for any amount of output. */
#include "faces/node/stream.h"
#include "faces/node/zlib_work.h"

/* deflate owes no output before a flush, so small writes wait until they are worth a trip. */
#define WORTH_A_TRIP (64 * 1024)
/* What holding a chunk costs, besides its bytes. */
#define CHUNK_OVERHEAD 16

typedef struct {
    pnl_stream stream;
    pnl_zlib_work work;
    pnl_job *job; /* the trip under way, or NULL */
    size_t chunk_size, gathered;
    uint64_t bytes_written; /* work.consumed, as of the last trip */
    int write_flush, finish_flush;
    bool waits_for_room;
} zlib_stream;

typedef struct {
    pnl_job job;
    zlib_stream *owner; /* owned, so that the codec outlives the trip */
} trip;

static int proceed(zlib_stream *self);

static bool trip_step(pnl_job *job)
{
    zlib_stream *self = ((trip *)job)->owner;
    pnl_zlib_work_run(&self->work, self->chunk_size, &job->cancelled);
    return false;
}

static PyObject *trip_result(pnl_job *job)
{
    return pnl_zlib_work_collect(&((trip *)job)->owner->work);
}

static void trip_release(pnl_job *job)
{
    zlib_stream *self = ((trip *)job)->owner;
    PNL_GUARD(self); /* any thread may free the jobs of a closed loop */
    if (self->job == job)
        self->job = NULL;
    Py_DECREF(self);
}

static const pnl_job_kind trip_kind = {
    .name = "zlib",
    .lane = PNL_LANE_COMPUTE,
    .at_exit = PNL_EXIT_JOIN,
    .step = trip_step,
    .result = trip_result,
    .release = trip_release,
};

/* Ends the write or the final operation, whichever is in progress. */
static int end_operation(pnl_stream *stream, PyObject *error)
{
    if (stream->writer.writing)
        return pnl_writable_written(stream, error);
    return pnl_writable_finalized(stream, error);
}

static int release_codec(zlib_stream *self)
{
    pnl_zlib_work_clear(&self->work);
    return pnl_stream_destroyed(&self->stream, self->stream.error);
}

/* The write that the destruction interrupted must end too, or its callbacks would never run. */
static int abort_operation(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *Py_UNUSED(unused))
{
    pnl_stream *stream = (pnl_stream *)target;
    return release_codec((zlib_stream *)stream) < 0 ? -1 : pnl_writable_cancel(stream);
}

static int trip_failed(pnl_loop *loop, PyObject *target, PyObject *error)
{
    zlib_stream *self = (zlib_stream *)target;
    self->job = NULL;
    if (self->stream.destroyed)
        return abort_operation(loop, target, NULL);
    return end_operation(&self->stream, error);
}

static int push_output(zlib_stream *self, PyObject *output)
{
    pnl_stream *stream = &self->stream;
    bool is_last =
        self->work.codec.has_excess || (stream->writer.finalizing && self->work.input.count == 0 &&
                                        self->work.codec.status == Z_OK);
    /* A listener's exception is the program's, and must not stall the stream. */
    if (PyBytes_GET_SIZE(output) > 0 && pnl_readable_push(stream, output) < 0)
        pnl_report(stream->loop);
    return is_last && !stream->destroyed ? pnl_readable_push(stream, NULL) : 0;
}

static int trip_done(pnl_loop *loop, PyObject *target, PyObject *output)
{
    zlib_stream *self = (zlib_stream *)target;
    pnl_stream *stream = &self->stream;
    self->bytes_written = self->work.consumed;
    if (!stream->destroyed && push_output(self, output) < 0)
        pnl_report(loop);
    self->job = NULL; /* only now, so that a listener's destroy() leaves the rest to us */
    if (stream->destroyed)
        return abort_operation(loop, target, NULL);
    if (self->work.codec.status == Z_OK && self->work.input.count == 0)
        return end_operation(stream, NULL);
    int status = self->work.codec.status == Z_OK ? proceed(self) : pnl_zlib_work_raise(&self->work);
    return status < 0 ? pnl_stream_end_raised(stream, end_operation) : 0;
}

static int start_trip(zlib_stream *self)
{
    trip *next = pnl_job_new(self->stream.loop, &trip_kind, sizeof(*next));
    if (next == NULL)
        return -1;
    next->owner = (zlib_stream *)Py_NewRef(self);
    if (pnl_completion_init_native(&next->job.completion, self, trip_done, trip_failed) < 0) {
        pnl_job_free(&next->job);
        return -1;
    }
    self->gathered = 0;
    self->job = &next->job;
    return pnl_job_submit(&next->job);
}

static int proceed(zlib_stream *self)
{
    const pnl_reader *reader = &self->stream.reader;
    self->waits_for_room = !reader->fetching && !reader->at_eof && reader->length > 0 &&
                           reader->length >= reader->high_water_mark;
    return self->waits_for_room ? 0 : start_trip(self);
}

static int zlib_read(pnl_stream *stream, Py_ssize_t Py_UNUSED(size))
{
    zlib_stream *self = (zlib_stream *)stream;
    if (self->waits_for_room && proceed(self) < 0)
        return pnl_stream_end_raised(stream, end_operation);
    return 0;
}

/* A chunk that is an int comes from flush(), which so takes its turn among the writes. */
static int zlib_write(pnl_stream *stream, PyObject *const *chunks, Py_ssize_t count)
{
    zlib_stream *self = (zlib_stream *)stream;
    bool is_due = !self->work.codec.compresses;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *chunk = PyBytes_Check(chunks[i]) ? chunks[i] : NULL;
        int flush = chunk ? self->write_flush : (int)PyLong_AsLong(chunks[i]);
        if (pnl_zlib_work_add(&self->work, chunk, flush) < 0)
            return -1;
        self->gathered += CHUNK_OVERHEAD + (chunk ? (size_t)PyBytes_GET_SIZE(chunk) : 0);
        is_due |= flush != Z_NO_FLUSH;
    }
    if (is_due || self->gathered >= WORTH_A_TRIP)
        return proceed(self);
    return pnl_writable_written(stream, NULL);
}

static int zlib_final(pnl_stream *stream)
{
    zlib_stream *self = (zlib_stream *)stream;
    return pnl_zlib_work_add(&self->work, NULL, self->finish_flush) < 0 ? -1 : proceed(self);
}

static int zlib_destroy(pnl_stream *stream, PyObject *Py_UNUSED(error))
{
    zlib_stream *self = (zlib_stream *)stream;
    if (self->job != NULL) {
        self->job->cancelled = true;
        return 0;
    }
    if (!self->waits_for_room)
        return release_codec(self);
    self->waits_for_room = false;
    return pnl_tick(stream->loop, abort_operation, self, NULL);
}

static const pnl_stream_ops ops = {
    .read = zlib_read,
    .write = zlib_write,
    .final = zlib_final,
    .destroy = zlib_destroy,
};

static PyObject *parse_flush_kind(PyObject *value)
{
    Py_ssize_t kind = Z_FULL_FLUSH;
    if (pnl_given(value) && pnl_size_parse(value, "kind", &kind) < 0)
        return NULL;
    if (kind <= Z_BLOCK)
        return PyLong_FromSsize_t(kind);
    pnl_raise(pnl_error_new(PyExc_ValueError, "ERR_OUT_OF_RANGE",
                            "kind must be from 0 to %d, not %R", Z_BLOCK, value));
    return NULL;
}

static int report_flushed(pnl_loop *loop, PyObject *callback, PyObject *Py_UNUSED(unused))
{
    return pnl_callback_run_error_first(loop->state, callback, NULL, NULL);
}

static int request_flush(pnl_stream *stream, PyObject *kind, PyObject *callback)
{
    if (!stream->writer.ending && !stream->destroyed)
        return pnl_writable_write(stream, kind, callback);
    if (callback == NULL)
        return 0;
    /* The end flushes everything, so there is only that to wait for. */
    if (stream->writer.finished)
        return pnl_tick(stream->loop, report_flushed, callback, NULL);
    return pnl_writable_end(stream, NULL, callback);
}

static PyObject *zlib_flush(pnl_stream *self, PNL_ARGUMENTS)
{
    static const pnl_signature signature = {"flush", 0, {"kind", "callback"}};
    PyObject *values[2] = {0};
    if (pnl_arguments_parse(&signature, args, count, keywords, values) < 0)
        return NULL;
    bool callback_is_first = count == 1 && values[1] == NULL && PyCallable_Check(values[0]);
    PyObject *callback = callback_is_first ? values[0] : pnl_given(values[1]) ? values[1] : NULL;
    if (callback != NULL && pnl_callback_check(callback, "callback", 1, "(err)") < 0)
        return NULL;
    PyObject *kind = parse_flush_kind(callback_is_first ? NULL : values[0]);
    int status = kind && pnl_loop_check(self->loop) == 0 ? request_flush(self, kind, callback) : -1;
    Py_XDECREF(kind);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *get_bytes_written(zlib_stream *self, void *Py_UNUSED(closure))
{
    return PyLong_FromUnsignedLongLong(self->bytes_written);
}

static int zlib_clear(zlib_stream *self)
{
    pnl_zlib_work_clear(&self->work);
    return pnl_stream_clear(&self->stream);
}

static PyObject *create(PyObject *module, PyObject *args)
{
    pnl_state *state = pnl_state_of(module);
    PyObject *settings, *options;
    int write_flush, finish_flush, chunk_size;
    if (!PyArg_ParseTuple(args, "O!iiiO!", &PyTuple_Type, &settings, &write_flush, &finish_flush,
                          &chunk_size, &PyDict_Type, &options))
        return NULL;
    pnl_loop *loop = pnl_loop_current(state);
    zlib_stream *self = loop ? pnl_stream_new(loop, state->types.Zlib, &ops, PNL_DUPLEX) : NULL;
    if (self == NULL)
        return NULL;
    self->write_flush = write_flush;
    self->finish_flush = finish_flush;
    self->chunk_size = (size_t)Py_MAX(chunk_size, 1);
    self->stream.reader.in_call = false; /* as in any Transform, output need not wait for a read */
    self->stream.writer.batches = true;
    if (pnl_zlib_work_init(&self->work, settings) < 0 ||
        pnl_stream_configure(&self->stream, options) < 0)
        Py_CLEAR(self);
    return (PyObject *)self;
}

static PyMethodDef methods[] = {
    {"flush", PNL_METHOD(zlib_flush), PNL_FASTCALL,
     "flush($self, kind=None, callback=None)\n--\n\n"
     "Put out all that has been written so far, in a form that can be decompressed. "
     "The default kind is Z_FULL_FLUSH."},
    {0},
};

static PyGetSetDef properties[] = {
    {"bytes_written", (getter)get_bytes_written, NULL, "How much input zlib has taken.", NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "A Transform that compresses or decompresses, from create_gzip and the like."},
    {Py_tp_dealloc, pnl_object_dealloc},
    {Py_tp_traverse, pnl_stream_traverse},
    {Py_tp_clear, zlib_clear},
    {Py_tp_methods, methods},
    {Py_tp_getset, properties},
    {0},
};

static PyType_Spec spec = {
    .name = "pynodeloop.zlib.Zlib",
    .basicsize = sizeof(zlib_stream),
    .flags = PNL_INTERNAL_TYPE_FLAGS | Py_TPFLAGS_HAVE_GC,
    .slots = slots,
};

static PyMethodDef functions[] = {
    {"zlib_stream", create, METH_VARARGS,
     "zlib_stream(settings, flush, finish_flush, chunk_size, options, /)\n--\n\nMake a Zlib."},
    {0},
};

int pnl_zlib_stream_setup(PyObject *module, pnl_state *state)
{
    if (pnl_type_add(module, &spec, state->types.Transform, &state->types.Zlib) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
