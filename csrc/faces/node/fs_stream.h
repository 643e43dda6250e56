/* What ReadStream and WriteStream share: their options, and the life of their file. */
#ifndef PNL_FS_STREAM_H
#define PNL_FS_STREAM_H

#include "faces/node/stream.h"
#include "io/fs_file.h"

typedef struct {
    pnl_stream stream;
    pnl_fs_path path;
    pnl_file *file; /* owned; NULL until it is open */
    int flags, mode;
    int64_t start, end; /* -1 where not given */
    unsigned long long transferred;
    bool flush;
    bool closes_file; /* when it is destroyed */
    bool auto_close;
} pnl_file_stream;

int pnl_read_stream_setup(PyObject *module, pnl_state *state);
int pnl_write_stream_setup(PyObject *module, pnl_state *state);

/* A stream of `type` with its options applied, for the caller to construct unless it has a file. */
void *pnl_file_stream_new(PyTypeObject *type, const pnl_stream_ops *ops, pnl_sides side,
                          PyObject *args, PyObject *keywords);
int pnl_file_stream_init(PyObject *self, PyObject *args, PyObject *keywords);
int pnl_file_stream_traverse(pnl_file_stream *self, visitproc visit, void *arg);
int pnl_file_stream_clear(pnl_file_stream *self);

/* Submits a job, which may be NULL with an exception set, on the stream's file or else its path.
   The actions are passed the stream. */
int pnl_file_stream_submit(pnl_file_stream *self, pnl_fs_job *job, pnl_action on_value,
                           pnl_action on_error);

/* These are actions, for the end of the construct operation. The first is passed a pnl_file. */
int pnl_file_stream_opened(pnl_loop *loop, PyObject *self, PyObject *file);
int pnl_file_stream_not_opened(pnl_loop *loop, PyObject *self, PyObject *error);

int pnl_file_stream_destroy(pnl_stream *stream, PyObject *error);

extern PyGetSetDef pnl_file_stream_properties[];
extern PyMethodDef pnl_file_stream_methods[];

#endif
