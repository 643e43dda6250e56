#include "io/fs_sink.h"

#include "core/pool.h"

#include <sys/uio.h>

void pnl_fs_sink_load(pnl_fs_sink *sink, PyObject *batch)
{
    sink->index = 0;
    sink->offset = 0;
    Py_XSETREF(sink->batch, batch);
}

static void note_failure(pnl_fs_sink *sink, const char *syscall)
{
    if (errno != EINTR) {
        sink->error = errno;
        sink->syscall = syscall;
    }
}

static size_t chunk_size(PyObject *batch, Py_ssize_t index)
{
    return (size_t)PyBytes_GET_SIZE(PyTuple_GET_ITEM(batch, index));
}

static void write_some(pnl_fs_sink *sink, PyObject *batch)
{
    struct iovec parts[IOV_MAX];
    int count = (int)Py_MIN(PyTuple_GET_SIZE(batch) - sink->index, IOV_MAX);
    for (int i = 0; i < count; i++) {
        size_t skipped = i == 0 ? sink->offset : 0;
        parts[i].iov_base = PyBytes_AS_STRING(PyTuple_GET_ITEM(batch, sink->index + i)) + skipped;
        parts[i].iov_len = chunk_size(batch, sink->index + i) - skipped;
    }
    ssize_t size = sink->position == PNL_FS_HERE ? writev(sink->fd, parts, count)
                                                 : pwritev(sink->fd, parts, count, sink->position);
    if (size < 0) {
        note_failure(sink, "write");
        return;
    }
    sink->written += (size_t)size;
    sink->offset += (size_t)size;
    if (sink->position != PNL_FS_HERE)
        sink->position += size;
    while (sink->index < PyTuple_GET_SIZE(batch) && sink->offset >= chunk_size(batch, sink->index))
        sink->offset -= chunk_size(batch, sink->index++);
}

static void write_all(pnl_fs_sink *sink, PyObject *batch)
{
    while (sink->error == 0 && sink->fd < 0) {
        if ((sink->fd = open(sink->path, sink->flags | O_CLOEXEC, (mode_t)sink->mode)) < 0)
            note_failure(sink, "open");
    }
    while (sink->error == 0 && batch != NULL && sink->index < PyTuple_GET_SIZE(batch))
        write_some(sink, batch);
}

static bool write_batch(pnl_fs_job *job)
{
    pnl_fs_sink *sink = (pnl_fs_sink *)job->data;
    pthread_mutex_lock(&sink->lock);
    write_all(sink, sink->batch);
    pnl_fs_fail(job, sink->error, sink->syscall);
    pthread_mutex_unlock(&sink->lock);
    return false;
}

static bool write_rest(pnl_fs_job *job)
{
    pnl_fs_sink *sink = (pnl_fs_sink *)job->data;
    pthread_mutex_lock(&sink->lock);
    write_all(sink, sink->batch);
    sink->index = 0;
    write_all(sink, job->object);
    /* The job before this one may not have run yet, and must find nothing left to do. */
    sink->index = PY_SSIZE_T_MAX;
    /* No loop is left to take an error event. */
    if (sink->error != 0)
        pnl_fs_report_loss(sink->path, sink->error);
    pthread_mutex_unlock(&sink->lock);
    return false;
}

static const pnl_fs_operation batch_operation = {PNL_FS_CHANGE("write"), write_batch, NULL, NULL};
static const pnl_fs_operation rest_operation = {PNL_FS_CHANGE("write"), write_rest, NULL, NULL};

static pnl_fs_job *new_job(pnl_fs_sink *sink, pnl_loop *loop, PyObject *owner,
                           const pnl_fs_operation *operation)
{
    pnl_fs_job *job = pnl_fs_job_new(loop, operation);
    if (job != NULL) {
        job->buffer = Py_NewRef(owner);
        job->data = (char *)sink;
    }
    return job;
}

pnl_fs_job *pnl_fs_sink_job(pnl_fs_sink *sink, pnl_loop *loop, PyObject *owner)
{
    return new_job(sink, loop, owner, &batch_operation);
}

int pnl_fs_sink_hand_over(pnl_fs_sink *sink, pnl_loop *loop, PyObject *owner, PyObject *rest)
{
    pnl_fs_job *job = new_job(sink, loop, owner, &rest_operation);
    if (job == NULL)
        return -1;
    job->object = Py_NewRef(rest);
    Py_CLEAR(job->job.loop);
    if (pnl_pool_queue(&job->job) < 0) {
        write_rest(job);
        pnl_job_free(&job->job);
    }
    return 0;
}
