/* Opening and closing a file, and reading and writing a part of it. */
#include "io/fs_cache.h"
#include "io/fs_file.h"

static bool open_file(pnl_fs_job *job)
{
    if (pnl_fs_open_path(job))
        pnl_fs_cache_learn(job->fd, NULL, true);
    return false;
}

static bool open_cached(pnl_fs_job *job)
{
    if (job->flags != O_RDONLY ||
        !pnl_mount_is_local(pnl_fs_cache_stat(-1, job->path.text, true, &job->stat)) ||
        !S_ISREG(job->stat.st_mode))
        return false;
    job->fd = pnl_fs_cache_open(job->path.text, &job->stat);
    if (job->fd >= 0 && fcntl(job->fd, F_SETFL, 0) < 0) {
        close(job->fd);
        job->fd = -1;
    }
    job->owns_fd = job->fd >= 0;
    return job->owns_fd;
}

static PyObject *opened_file(pnl_fs_job *job)
{
    PyObject *result = job->file_type ? (PyObject *)pnl_file_new(job->job.loop, job->file_type,
                                                                 job->fd, job->path.given)
                                      : PyLong_FromLong(job->fd);
    if (result != NULL && job->file_type != NULL)
        ((pnl_file *)result)->owns_fd = true;
    job->owns_fd = result == NULL;
    return result;
}

const pnl_fs_operation pnl_fs_open = {PNL_FS_QUERY("open"), open_file, opened_file, open_cached};

static bool close_file(pnl_fs_job *job)
{
    job->owns_fd = true;
    pnl_fs_close_owned(job);
    return false;
}

/* Closing can wait for the disk if the file was written, or if it has lost its last name. */
static bool close_unchanged(pnl_fs_job *job)
{
    if (!pnl_mount_is_local(pnl_fs_cache_file(job->fd, &job->stat)) || job->stat.st_nlink == 0 ||
        (fcntl(job->fd, F_GETFL) & O_ACCMODE) != O_RDONLY)
        return false;
    close_file(job);
    return true;
}

const pnl_fs_operation pnl_fs_close = {PNL_FS_CHANGE("close"), close_file, NULL, close_unchanged};

static int64_t next_position(const pnl_fs_job *job)
{
    return job->position == PNL_FS_HERE ? PNL_FS_HERE : job->position + (int64_t)job->done;
}

static bool read_part(pnl_fs_job *job)
{
    ssize_t count =
        pnl_fs_read_at(job->fd, job->data + job->done, job->size - job->done, next_position(job));
    if (count < 0)
        return pnl_fs_fail(job, errno, "read");
    job->done += (size_t)count;
    pnl_fs_cache_learn(job->fd, NULL, true);
    return false;
}

static pnl_mount_kind find_mount(pnl_fs_job *job)
{
    if (job->file == NULL)
        return pnl_fs_cache_file(job->fd, &job->stat);
    if (job->file->mount == PNL_MOUNT_UNKNOWN)
        job->file->mount = pnl_fs_cache_file(job->fd, &job->stat);
    return job->file->mount;
}

static bool is_at_end(pnl_fs_job *job)
{
    struct stat file;
    int64_t reached =
        job->position == PNL_FS_HERE ? lseek(job->fd, 0, SEEK_CUR) : next_position(job);
    return fstat(job->fd, &file) == 0 && reached >= file.st_size;
}

static bool read_cached(pnl_fs_job *job)
{
    pnl_mount_kind mount = job->size <= PNL_FS_CACHE_LIMIT ? find_mount(job) : PNL_MOUNT_OTHER;
    if (!pnl_mount_is_local(mount))
        return false;
    ssize_t count = pnl_fs_cache_read(mount, job->fd, job->data, job->size, job->position);
    if (count < 0)
        return false;
    job->done = (size_t)count;
    return job->done == job->size || is_at_end(job);
}

static PyObject *transfer_result(pnl_fs_job *job, PyTypeObject *type, PyObject *buffer)
{
    PyObject *count = PyLong_FromSize_t(job->done);
    PyObject *result = count ? pnl_record_new(type) : NULL;
    if (result == NULL) {
        Py_XDECREF(count);
        return NULL;
    }
    PyStructSequence_SetItem(result, 0, count);
    PyStructSequence_SetItem(result, 1, Py_NewRef(buffer));
    return result;
}

/* Without a buffer of the user's, the job has read into bytes of its own. */
static PyObject *read_result(pnl_fs_job *job)
{
    if (job->buffer == NULL && _PyBytes_Resize(&job->object, (Py_ssize_t)job->done) < 0)
        return NULL;
    return transfer_result(job, job->job.loop->state->types.ReadResult,
                           job->buffer ? job->buffer : job->object);
}

const pnl_fs_operation pnl_fs_read = {PNL_FS_QUERY("read"), read_part, read_result, read_cached};

static bool write_part(pnl_fs_job *job)
{
    ssize_t count =
        pnl_fs_write_at(job->fd, job->data + job->done, job->size - job->done, next_position(job));
    if (count < 0)
        return pnl_fs_fail(job, errno, "write");
    job->done += (size_t)count;
    return job->done < job->size;
}

static PyObject *write_result(pnl_fs_job *job)
{
    return transfer_result(job, job->job.loop->state->types.WriteResult, job->buffer);
}

const pnl_fs_operation pnl_fs_write = {PNL_FS_STORE("write"), write_part, write_result, NULL};
