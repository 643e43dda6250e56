/* File operations as pool jobs. One struct carries the arguments and the outcome of them all. */
#ifndef PNL_FS_H
#define PNL_FS_H

#include "core/job.h"

/* The position that means the descriptor's own. */
#define PNL_FS_HERE (-1)

typedef struct {
    PyObject *given; /* owned: a str or bytes, for errors */
    PyObject *bytes; /* owned: holds `text` */
    const char *text;
} pnl_fs_path;

typedef struct pnl_file pnl_file;

typedef struct {
    pnl_job job;

    pnl_fs_path path, destination;
    int fd;
    bool owns_fd;   /* it is closed when the job is freed */
    pnl_file *file; /* the file that `fd` is borrowed from, or NULL */
    int flags, mode;
    bool recursive, force, with_types, flush, has_offset;
    int64_t uid, gid;
    struct timespec times[2];
    int64_t position, offset, length;
    PyTypeObject *file_type;          /* owned: what `open` gives, or NULL for a descriptor */
    PyObject *codec;                  /* owned: see pnl_fs_decode */
    PyObject *buffer;                 /* owned: the user's buffer, or a sink's owner */
    PyObject *abort_link, *abort_end; /* owned */

    PyObject *object; /* owned: holds `data`, unless `memory` does */
    char *data;
    size_t size, done;
    void *memory; /* from malloc */
    uv_stat_t stat;
    int stage;
    bool crowded_out; /* its shortcut was not tried, so it has no mount to learn for the next */

    int error; /* an errno */
    const char *syscall;
    char *culprit; /* from malloc: the path that failed, where that is not `path` */
} pnl_fs_job;

typedef struct {
    pnl_job_kind kind;
    /* As pnl_job_kind's step. One that fails with EINTR is repeated, and any other failure ends
       the job. */
    bool (*step)(pnl_fs_job *);
    /* NULL for an operation without a value. */
    PyObject *(*value)(pnl_fs_job *);
    /* May be NULL. Tries the job on the loop's thread, without blocking; true if that finished it.
       Otherwise the steps go on from where it got to. */
    bool (*shortcut)(pnl_fs_job *);
} pnl_fs_operation;

/* The kinds of an operation that only looks, that changes something, and that stores data. */
/* clang-format off */
#define PNL_FS_KIND(name, rule, unheard)                                                           \
    {name, PNL_LANE_FILE, rule, pnl_fs_step, pnl_fs_result, pnl_fs_release, unheard}
/* clang-format on */
#define PNL_FS_QUERY(name) PNL_FS_KIND(name, PNL_EXIT_ABANDON, NULL)
#define PNL_FS_CHANGE(name) PNL_FS_KIND(name, PNL_EXIT_FINISH, NULL)
#define PNL_FS_STORE(name) PNL_FS_KIND(name, PNL_EXIT_FINISH, pnl_fs_unheard)

bool pnl_fs_step(pnl_job *job);
PyObject *pnl_fs_result(pnl_job *job);
void pnl_fs_release(pnl_job *job);
void pnl_fs_unheard(pnl_job *job);

/* Tells of a failed write that no loop is left to hear of, and turns an exit status of 0 into 1.
   It needs no GIL. `path` may be NULL. */
void pnl_fs_report_loss(const char *path, int error);

/* NULL with an exception set. */
pnl_fs_job *pnl_fs_job_new(pnl_loop *loop, const pnl_fs_operation *operation);

/* pnl_job_submit, after the shortcut where scheduling is "fair". */
int pnl_fs_submit(pnl_fs_job *job);

int pnl_fs_path_set(pnl_fs_path *path, PyObject *value, const char *argument);
void pnl_fs_path_copy(pnl_fs_path *path, const pnl_fs_path *source);
void pnl_fs_path_clear(pnl_fs_path *path);
/* `text` as a str, or as bytes where `model` was given as bytes. */
PyObject *pnl_fs_path_like(const pnl_fs_path *model, const char *text, size_t size);

/* Cancels the job when `signal` aborts, until the check, which raises if it has. */
int pnl_fs_abort_listen(pnl_fs_job *job, PyObject *signal);
int pnl_fs_abort_check(pnl_fs_job *job);

/* These record a failure, and return false so that a step can end with them. The first takes an
   errno; the second a system call's result, which may also be a success. */
bool pnl_fs_fail(pnl_fs_job *job, int error, const char *syscall);
bool pnl_fs_end(pnl_fs_job *job, int64_t status, const char *syscall);

/* Steps that several operations share. They are true on success. */
bool pnl_fs_open_path(pnl_fs_job *job);
bool pnl_fs_close_owned(pnl_fs_job *job);

/* Makes `bytes`, whose reference it takes, the `data`. NULL stands for the exception that is set.
 */
int pnl_fs_hold_bytes(pnl_fs_job *job, PyObject *bytes);
/* Resizes `memory`, and makes it the `data`. It records no failure. */
bool pnl_fs_reserve(pnl_fs_job *job, size_t size);

/* pread and pwrite, or read and write at PNL_FS_HERE. */
ssize_t pnl_fs_read_at(int fd, char *data, size_t size, int64_t position);
ssize_t pnl_fs_write_at(int fd, const char *data, size_t size, int64_t position);

/* A codec is NULL for bytes, None for UTF-8, or a Codec of pynodeloop._encoding. */
PyObject *pnl_fs_decode(PyObject *codec, const char *data, size_t size);

extern const pnl_fs_operation pnl_fs_read_file, pnl_fs_write_file, pnl_fs_copy_file, pnl_fs_open,
    pnl_fs_close, pnl_fs_read, pnl_fs_write, pnl_fs_stat, pnl_fs_lstat, pnl_fs_fstat,
    pnl_fs_readdir, pnl_fs_mkdir, pnl_fs_mkdtemp, pnl_fs_rm, pnl_fs_rmdir, pnl_fs_unlink,
    pnl_fs_rename, pnl_fs_link, pnl_fs_symlink, pnl_fs_readlink, pnl_fs_realpath, pnl_fs_access,
    pnl_fs_chmod, pnl_fs_fchmod, pnl_fs_chown, pnl_fs_fchown, pnl_fs_lchown, pnl_fs_utimes,
    pnl_fs_futimes, pnl_fs_lutimes, pnl_fs_truncate, pnl_fs_ftruncate, pnl_fs_fsync,
    pnl_fs_fdatasync;

#endif
