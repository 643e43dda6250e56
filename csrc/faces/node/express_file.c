/* Opening a file to serve, in one trip to the pool, without ever leaving a root.

   Each part of the path is opened from the directory before it and may not be a link, so nothing
   that changes meanwhile can lead outside. A path with links is first resolved, and is then opened
   in the same way if it still lies within the root. */
#include "base/platform.h"
#include "faces/node/express.h"
#include "io/fs_cache.h"
#include "io/fs_file.h"

#ifndef O_PATH
#define O_PATH O_RDONLY
#endif

/* A file up to this size is read in the same trip. */
#define SMALL_FILE 65536

static int close_keeping_errno(int fd, int result)
{
    int error = errno;
    close(fd);
    errno = error;
    return result;
}

static int fail_with(int error)
{
    errno = error;
    return -1;
}

/* Devices and FIFOs notice being opened, so they are looked at first. */
static int open_last(int directory, const char *name)
{
    struct stat file;
    if (fstatat(directory, name, &file, AT_SYMLINK_NOFOLLOW) < 0)
        return -1;
    if (!S_ISREG(file.st_mode))
        return fail_with(S_ISDIR(file.st_mode) ? EISDIR : S_ISLNK(file.st_mode) ? ELOOP : ENOENT);
    return openat(directory, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

static int open_without_links(const char *root, const char *path)
{
    int directory = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    while (directory >= 0) {
        path += strspn(path, "/");
        size_t size = strcspn(path, "/");
        char name[NAME_MAX + 1] = ".";
        if (size > NAME_MAX)
            return close_keeping_errno(directory, fail_with(ENAMETOOLONG));
        if (size > 0) { /* an empty part is the directory itself */
            memcpy(name, path, size);
            name[size] = '\0';
        }
        if (strcmp(name, "..") == 0)
            return close_keeping_errno(directory, fail_with(ENOENT));
        path += size;
        if (*path == '\0')
            return close_keeping_errno(directory, open_last(directory, name));
        directory = close_keeping_errno(
            directory, openat(directory, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    }
    return -1;
}

static int open_through_links(const char *root, const char *path)
{
    char joined[PATH_MAX], real_root[PATH_MAX], real[PATH_MAX];
    if (snprintf(joined, sizeof(joined), "%s/%s", root, path) >= (int)sizeof(joined))
        return fail_with(ENAMETOOLONG);
    if (realpath(root, real_root) == NULL || realpath(joined, real) == NULL)
        return -1;
    size_t size = strcmp(real_root, "/") == 0 ? 0 : strlen(real_root);
    if (strncmp(real, real_root, size) != 0 || (real[size] != '/' && real[size] != '\0'))
        return fail_with(ENOENT);
    return open_without_links(real_root, real + size);
}

static bool read_whole(pnl_fs_job *job)
{
    if (!pnl_fs_reserve(job, job->stat.st_size + 1))
        return pnl_fs_fail(job, ENOMEM, "read");
    for (ssize_t count = 1; count != 0 && job->done < job->stat.st_size;) {
        count = read(job->fd, job->data + job->done, job->stat.st_size - job->done);
        if (count < 0 && errno != EINTR)
            return pnl_fs_fail(job, errno, "read");
        job->done += (size_t)Py_MAX(count, 0);
    }
    job->stat.st_size = job->done;
    pnl_fs_close_owned(job);
    return false;
}

/* `destination` is the root. */
static bool open_file(pnl_fs_job *job)
{
    pnl_fs_close_owned(job); /* of an attempt that was interrupted */
    job->fd = open_without_links(job->destination.text, job->path.text);
    if (job->fd < 0 && (errno == ELOOP || errno == ENOTDIR))
        job->fd = open_through_links(job->destination.text, job->path.text);
    job->owns_fd = job->fd >= 0;
    struct stat file;
    if (job->fd < 0 || fstat(job->fd, &file) < 0)
        return pnl_fs_fail(job, errno, "open");
    if (!S_ISREG(file.st_mode))
        return pnl_fs_fail(job, ENOENT, "open");
    job->stat.st_size = (uint64_t)file.st_size;
    job->times[0] = PNL_MODIFIED(file);
    if (file.st_size <= SMALL_FILE)
        return read_whole(job);
    pnl_fs_cache_learn(job->fd, NULL, true);
    return false;
}

static PyObject *take_content(pnl_fs_job *job)
{
    if (!job->owns_fd)
        return PyBytes_FromStringAndSize(job->data, (Py_ssize_t)job->done);
    pnl_file *file = pnl_file_new(job->job.loop, NULL, job->fd, job->path.given);
    if (file != NULL) {
        file->owns_fd = true;
        job->owns_fd = false;
    }
    return (PyObject *)file;
}

static PyObject *opened_file(pnl_fs_job *job)
{
    double modified = (double)job->times[0].tv_sec * 1e3 + (double)job->times[0].tv_nsec / 1e6;
    return Py_BuildValue("NKd", take_content(job), (unsigned long long)job->stat.st_size, modified);
}

static const pnl_fs_operation operation = {PNL_FS_QUERY("send_file"), open_file, opened_file, NULL};

PyObject *pnl_express_open(PyObject *module, PyObject *args)
{
    PyObject *root, *path, *callback, *result = NULL;
    if (!PyArg_UnpackTuple(args, "express_open", 3, 3, &root, &path, &callback))
        return NULL;
    pnl_loop *loop = pnl_loop_current(pnl_state_of(module));
    pnl_fs_job *job = loop ? pnl_fs_job_new(loop, &operation) : NULL;
    if (job == NULL)
        return NULL;
    if (pnl_fs_path_set(&job->destination, root, "root") == 0 &&
        pnl_fs_path_set(&job->path, path, "path") == 0)
        result = pnl_completion_init(&job->job.completion, loop, callback, true);
    if (result == NULL)
        pnl_job_free(&job->job);
    else if (pnl_fs_submit(job) < 0)
        Py_CLEAR(result);
    return result;
}
