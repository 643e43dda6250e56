/* The operations that are about one system call each. libuv's are used in their synchronous form
   and without a loop, which involves neither its pool nor ours. */
#include "base/platform.h"
#include "io/fs.h"
#include "io/fs_cache.h"
#include "io/fs_records.h"

#define PATH job->path.text
#define DESTINATION job->destination.text

/* An operation that is `call`, which gives -1 and sets errno on failure, and has no value. */
#define PLAIN(name, kind, call)                                                                    \
    static bool run_##name(pnl_fs_job *job)                                                        \
    {                                                                                              \
        return pnl_fs_end(job, call, #name);                                                       \
    }                                                                                              \
    const pnl_fs_operation pnl_fs_##name = {PNL_FS_##kind(#name), run_##name, NULL, NULL}

PLAIN(access, QUERY, access(PATH, job->mode));
PLAIN(chmod, CHANGE, chmod(PATH, (mode_t)job->mode));
PLAIN(fchmod, CHANGE, fchmod(job->fd, (mode_t)job->mode));
PLAIN(chown, CHANGE, chown(PATH, job->uid, job->gid));
PLAIN(fchown, CHANGE, fchown(job->fd, job->uid, job->gid));
PLAIN(lchown, CHANGE, lchown(PATH, job->uid, job->gid));
PLAIN(utimes, CHANGE, utimensat(AT_FDCWD, PATH, job->times, 0));
PLAIN(futimes, CHANGE, futimens(job->fd, job->times));
PLAIN(lutimes, CHANGE, utimensat(AT_FDCWD, PATH, job->times, AT_SYMLINK_NOFOLLOW));
PLAIN(truncate, CHANGE, truncate(PATH, Py_MAX(job->length, 0)));
PLAIN(ftruncate, CHANGE, ftruncate(job->fd, Py_MAX(job->length, 0)));
PLAIN(fsync, CHANGE, fsync(job->fd));
PLAIN(fdatasync, CHANGE, fdatasync(job->fd));
PLAIN(link, CHANGE, link(PATH, DESTINATION));
PLAIN(symlink, CHANGE, symlink(PATH, DESTINATION));
PLAIN(rename, CHANGE, rename(PATH, DESTINATION));
PLAIN(unlink, CHANGE, unlink(PATH));
PLAIN(rmdir, CHANGE, rmdir(PATH));

static bool keep_stat(pnl_fs_job *job, uv_fs_t *request, int status, bool follow)
{
    job->stat = request->statbuf;
    uv_fs_req_cleanup(request);
    if (status < 0)
        return pnl_fs_fail(job, -status, job->job.kind->name);
    if (!job->crowded_out)
        pnl_fs_cache_learn(job->fd, PATH, follow);
    return false;
}

static bool run_stat(pnl_fs_job *job)
{
    uv_fs_t request = {0};
    return keep_stat(job, &request, uv_fs_stat(NULL, &request, PATH, NULL), true);
}

static bool run_lstat(pnl_fs_job *job)
{
    uv_fs_t request = {0};
    return keep_stat(job, &request, uv_fs_lstat(NULL, &request, PATH, NULL), false);
}

static bool run_fstat(pnl_fs_job *job)
{
    uv_fs_t request = {0};
    return keep_stat(job, &request, uv_fs_fstat(NULL, &request, job->fd, NULL), true);
}

static bool stat_cached(pnl_fs_job *job)
{
    bool follow = job->job.kind != &pnl_fs_lstat.kind;
    pnl_mount_kind mount = pnl_fs_cache_stat(job->fd, PATH, follow, &job->stat);
    if (mount == PNL_MOUNT_NO_FILE)
        pnl_fs_fail(job, ENOENT, job->job.kind->name);
    return mount == PNL_MOUNT_NO_FILE || pnl_mount_is_local(mount);
}

static PyObject *stats(pnl_fs_job *job)
{
    return pnl_stats_new(job->job.loop->state, &job->stat);
}

const pnl_fs_operation pnl_fs_stat = {PNL_FS_QUERY("stat"), run_stat, stats, stat_cached};
const pnl_fs_operation pnl_fs_lstat = {PNL_FS_QUERY("lstat"), run_lstat, stats, stat_cached};
const pnl_fs_operation pnl_fs_fstat = {PNL_FS_QUERY("fstat"), run_fstat, stats, stat_cached};

static bool run_readlink(pnl_fs_job *job)
{
    uv_fs_t request = {0};
    int status = uv_fs_readlink(NULL, &request, PATH, NULL);
    if (status == 0 && (job->memory = strdup(request.ptr)) == NULL)
        status = UV_ENOMEM;
    uv_fs_req_cleanup(&request);
    return status < 0 && pnl_fs_fail(job, -status, "readlink");
}

static bool run_realpath(pnl_fs_job *job)
{
    job->memory = realpath(PATH, NULL);
    return pnl_fs_end(job, job->memory ? 0 : -1, "realpath");
}

static bool run_mkdtemp(pnl_fs_job *job)
{
    if (!pnl_fs_reserve(job, strlen(PATH) + sizeof("XXXXXX")))
        return pnl_fs_fail(job, ENOMEM, "mkdtemp");
    snprintf(job->data, job->size, "%sXXXXXX", PATH);
    return pnl_fs_end(job, mkdtemp(job->data) ? 0 : -1, "mkdtemp");
}

static PyObject *found_path(pnl_fs_job *job)
{
    return pnl_fs_path_like(&job->path, job->memory, strlen(job->memory));
}

const pnl_fs_operation pnl_fs_readlink = {PNL_FS_QUERY("readlink"), run_readlink, found_path, NULL};
const pnl_fs_operation pnl_fs_realpath = {PNL_FS_QUERY("realpath"), run_realpath, found_path, NULL};
const pnl_fs_operation pnl_fs_mkdtemp = {PNL_FS_CHANGE("mkdtemp"), run_mkdtemp, found_path, NULL};
