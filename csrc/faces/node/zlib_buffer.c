/* gzip(), gunzip() and the like: a whole buffer in one trip to the pool. */
#include "base/buffer.h"
#include "faces/node/zlib_work.h"

typedef struct {
    pnl_job job;
    pnl_zlib_work work;
    size_t max_output;
} buffer_job;

static bool step(pnl_job *job)
{
    buffer_job *self = (buffer_job *)job;
    pnl_zlib_work_run(&self->work, self->max_output + 1, &job->cancelled);
    pnl_codec_close(&self->work.codec);
    return false;
}

static PyObject *result(pnl_job *job)
{
    buffer_job *self = (buffer_job *)job;
    if (self->work.output_size > self->max_output)
        pnl_raise(pnl_error_new(PyExc_ValueError, "ERR_BUFFER_TOO_LARGE",
                                "the output is longer than max_output_length, %zu bytes",
                                self->max_output));
    else if (self->work.codec.status != Z_OK)
        pnl_zlib_work_raise(&self->work);
    else
        return pnl_zlib_work_collect(&self->work);
    return NULL;
}

static void release(pnl_job *job)
{
    pnl_zlib_work_clear(&((buffer_job *)job)->work);
}

static const pnl_job_kind kind = {
    .name = "zlib",
    .lane = PNL_LANE_COMPUTE,
    .at_exit = PNL_EXIT_JOIN,
    .step = step,
    .result = result,
    .release = release,
};

static int prepare(buffer_job *self, PyObject *settings, PyObject *data, int flush)
{
    PyObject *chunk = pnl_bytes_from(data, "data");
    int status = chunk ? pnl_zlib_work_add(&self->work, chunk, flush) : -1;
    Py_XDECREF(chunk);
    return status < 0 ? -1 : pnl_zlib_work_init(&self->work, settings);
}

static PyObject *zlib_buffer(PyObject *module, PyObject *args)
{
    PyObject *settings, *data, *callback;
    Py_ssize_t max_output;
    int flush;
    if (!PyArg_ParseTuple(args, "O!OinO", &PyTuple_Type, &settings, &data, &flush, &max_output,
                          &callback))
        return NULL;
    pnl_loop *loop = pnl_loop_current(pnl_state_of(module));
    buffer_job *self = loop ? pnl_job_new(loop, &kind, sizeof(*self)) : NULL;
    if (self == NULL)
        return NULL;
    self->max_output = (size_t)Py_MAX(max_output, 0);
    if (prepare(self, settings, data, flush) == 0)
        return pnl_job_start(&self->job, callback, true);
    pnl_job_free(&self->job);
    return NULL;
}

static PyMethodDef functions[] = {
    {"zlib_buffer", zlib_buffer, METH_VARARGS,
     "zlib_buffer(settings, data, finish_flush, max_output_length, callback, /)\n--\n\n"
     "Compress or decompress all of data on the pool."},
    {0},
};

int pnl_zlib_setup(PyObject *module, pnl_state *state)
{
    return PyModule_AddFunctions(module, functions) < 0 ? -1 : pnl_zlib_stream_setup(module, state);
}
