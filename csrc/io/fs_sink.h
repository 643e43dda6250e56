/* A file that is written in order, one batch of chunks after another.

   The progress is kept here rather than in the jobs. So when the loop closes, a last job can take
   over what is unwritten, wherever the one before it has got to. */
#ifndef PNL_FS_SINK_H
#define PNL_FS_SINK_H

#include "io/fs.h"

/* The loop's thread touches it only while it has no job. */
typedef struct {
    pthread_mutex_t lock; /* held by the job that is at work */
    const char *path;     /* opened first, if `fd` is -1 */
    int fd, flags, mode;
    int64_t position;
    PyObject *batch;  /* owned: NULL or a tuple of bytes */
    Py_ssize_t index; /* the next chunk */
    size_t offset;    /* in that chunk */
    uint64_t written;
    int error;
    const char *syscall;
} pnl_fs_sink;

/* Takes the reference to `batch`, which may be NULL. */
void pnl_fs_sink_load(pnl_fs_sink *sink, PyObject *batch);

/* A job that opens the file if need be, and writes the batch. It holds `owner`, which holds the
   sink. NULL with an exception set. */
pnl_fs_job *pnl_fs_sink_job(pnl_fs_sink *sink, pnl_loop *loop, PyObject *owner);

/* For a loop that is closing: has the pool finish the batch, and then write the tuple `rest`. */
int pnl_fs_sink_hand_over(pnl_fs_sink *sink, pnl_loop *loop, PyObject *owner, PyObject *rest);

#endif
