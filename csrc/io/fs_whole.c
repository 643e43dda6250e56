/* Reading and writing a whole file, by its path or from a descriptor's position. */
#include "base/buffer.h"
#include "io/fs.h"
#include "io/fs_cache.h"

/* As in Node. Between two pieces a job can be cancelled. */
#define PIECE_SIZE (512 * 1024)
#define FIRST_GUESS (16 * 1024)

enum { OPEN, MEASURE, TRANSFER, FLUSH, CLOSE };

static bool go_to(pnl_fs_job *job, int stage)
{
    job->stage = stage;
    return stage != CLOSE || job->owns_fd;
}

/* Needs the GIL. Makes the result itself the place to read into. */
static bool reserve_bytes(pnl_fs_job *job, size_t size)
{
    if (pnl_fs_hold_bytes(job, pnl_bytes_to_fill(size)) == 0)
        return true;
    PyErr_Clear();
    return false;
}

/* Copying a small file costs less than waiting for the GIL. */
static bool reserve_on_pool(pnl_fs_job *job, size_t size)
{
    if (size <= PIECE_SIZE)
        return pnl_fs_reserve(job, size ? size : FIRST_GUESS);
    if (!pnl_job_attach())
        return false;
    bool reserved = reserve_bytes(job, size);
    pnl_job_detach();
    return reserved;
}

static bool measure(pnl_fs_job *job)
{
    struct stat file;
    if (fstat(job->fd, &file) < 0)
        return pnl_fs_fail(job, errno, "fstat");
    job->stat.st_size = S_ISREG(file.st_mode) ? (uint64_t)file.st_size : 0;
    if (job->stat.st_size > PY_SSIZE_T_MAX || !reserve_on_pool(job, job->stat.st_size))
        return pnl_fs_fail(job, ENOMEM, "read");
    if (!job->crowded_out)
        pnl_fs_cache_learn(job->fd, NULL, true);
    return go_to(job, TRANSFER);
}

/* A size of 0 may be no size at all, as in /proc, so such a file is read until it ends. */
static bool read_piece(pnl_fs_job *job)
{
    if (job->done == job->size && !pnl_fs_reserve(job, job->size * 2))
        return pnl_fs_fail(job, ENOMEM, "read");
    ssize_t count = read(job->fd, job->data + job->done, Py_MIN(job->size - job->done, PIECE_SIZE));
    if (count < 0)
        return pnl_fs_fail(job, errno, "read");
    job->done += (size_t)count;
    return go_to(job, count == 0 || job->done == job->stat.st_size ? CLOSE : TRANSFER);
}

static bool read_file(pnl_fs_job *job)
{
    if (job->stage == OPEN && job->fd < 0)
        return pnl_fs_open_path(job) && go_to(job, MEASURE);
    if (job->stage <= MEASURE)
        return measure(job);
    if (job->stage == TRANSFER)
        return read_piece(job);
    pnl_fs_close_owned(job);
    return false;
}

static bool is_small(const uv_stat_t *file)
{
    return S_ISREG(file->st_mode) && file->st_size <= PNL_FS_CACHE_LIMIT;
}

static bool read_cached_file(pnl_fs_job *job)
{
    if (job->fd >= 0 || job->flags != O_RDONLY)
        return false;
    pnl_mount_kind mount = pnl_fs_cache_stat(-1, job->path.text, true, &job->stat);
    if (!pnl_mount_is_local(mount) || !is_small(&job->stat))
        return false;
    job->fd = pnl_fs_cache_open(job->path.text, &job->stat);
    job->owns_fd = job->fd >= 0;
    bool whole = job->owns_fd && is_small(&job->stat) && reserve_bytes(job, job->stat.st_size) &&
                 pnl_fs_cache_read(mount, job->fd, job->data, job->size, 0) == (ssize_t)job->size;
    /* After a short read the pool starts afresh: a burst of jobs that waited in its queue with
       their files open would run out of descriptors. */
    pnl_fs_close_owned(job);
    job->fd = -1;
    if (whole)
        job->done = job->size;
    else
        Py_CLEAR(job->object);
    return whole;
}

static PyObject *contents(pnl_fs_job *job)
{
    if (job->object == NULL || job->codec != NULL)
        return pnl_fs_decode(job->codec, job->data, job->done);
    return _PyBytes_Resize(&job->object, (Py_ssize_t)job->done) < 0 ? NULL : Py_NewRef(job->object);
}

const pnl_fs_operation pnl_fs_read_file = {PNL_FS_QUERY("read_file"), read_file, contents,
                                           read_cached_file};

static bool write_piece(pnl_fs_job *job)
{
    size_t size = Py_MIN(job->size - job->done, 16 * PIECE_SIZE);
    ssize_t count = size ? write(job->fd, job->data + job->done, size) : 0;
    if (count < 0)
        return pnl_fs_fail(job, errno, "write");
    job->done += (size_t)count;
    return go_to(job, job->done < job->size ? TRANSFER : job->flush ? FLUSH : CLOSE);
}

static bool write_file(pnl_fs_job *job)
{
    if (job->stage == OPEN && job->fd < 0)
        return pnl_fs_open_path(job) && go_to(job, TRANSFER);
    if (job->stage <= TRANSFER)
        return write_piece(job);
    if (job->stage == FLUSH)
        return fsync(job->fd) < 0 ? pnl_fs_fail(job, errno, "fsync") : go_to(job, CLOSE);
    pnl_fs_close_owned(job);
    return false;
}

const pnl_fs_operation pnl_fs_write_file = {PNL_FS_STORE("write_file"), write_file, NULL, NULL};
