/* An open file that jobs borrow. Its descriptor is closed only after the last of them has ended,
   so that none can reach another file that has been given the same number. */
#ifndef PNL_FS_FILE_H
#define PNL_FS_FILE_H

#include "io/fs.h"
#include "io/fs_cache.h"

struct pnl_file {
    PyObject_HEAD
    pnl_loop *loop;       /* owned */
    PyObject *path;       /* owned: for errors; may be NULL */
    int fd;               /* -1 from when a close is asked for */
    bool owns_fd;         /* it is closed when this is freed */
    pnl_mount_kind mount; /* as pnl_fs_cache_file last gave it */
    Py_ssize_t borrowers;
    pnl_fs_job *closing; /* waits for the borrowers */
};

int pnl_file_setup(PyObject *module, pnl_state *state);

/* A file that does not own `fd` yet. `type` is a subclass of File or NULL; `path` may be NULL. */
pnl_file *pnl_file_new(pnl_loop *loop, PyTypeObject *type, int fd, PyObject *path);

/* Gives the job the descriptor until it is freed. -1 with an exception set if it is closed. */
int pnl_file_lend(pnl_file *file, pnl_fs_job *job);
void pnl_file_take_back(pnl_fs_job *job);

/* For a job of pnl_fs_close that has borrowed a file: submits it once it is the only one. */
void pnl_file_close(pnl_fs_job *job);

#endif
