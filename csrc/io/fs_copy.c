/* Copying a file. Not by uv_fs_copyfile, which makes an empty copy of a file whose size reads as
   0, and destroys the destination when the source is a directory. */
#include "base/platform.h"
#include "io/fs.h"

#if PNL_LINUX
#include <linux/fs.h>
#include <sys/ioctl.h>
#endif

#define BUFFER_SIZE (256 * 1024)

/* These give 0, or -1 with errno set. */

static int copy_through(char *buffer, int source, int target)
{
    ssize_t size = 0, done = 0;
    for (;;) {
        bool reading = done == size;
        ssize_t count = reading ? read(source, buffer, BUFFER_SIZE)
                                : write(target, buffer + done, (size_t)(size - done));
        if (count < 0 && errno == EINTR)
            continue;
        if (count < 0 || (count == 0 && reading))
            return (int)count;
        size = reading ? count : size;
        done = reading ? 0 : done + count;
    }
}

static int clone_contents(int source, int target)
{
#ifdef FICLONE
    return ioctl(target, FICLONE, source);
#else
    (void)source, (void)target;
    errno = ENOTSUP;
    return -1;
#endif
}

static int copy_contents(pnl_fs_job *job, int target)
{
    if (job->mode & (UV_FS_COPYFILE_FICLONE | UV_FS_COPYFILE_FICLONE_FORCE)) {
        int status = clone_contents(job->fd, target);
        if (status == 0 || job->mode & UV_FS_COPYFILE_FICLONE_FORCE)
            return status;
    }
#if PNL_LINUX
    /* Whatever stops this, the plain copy goes on from there, and meets any real error again. */
    while (copy_file_range(job->fd, NULL, target, NULL, 1 << 30, 0) > 0) {
    }
#endif
    return pnl_fs_reserve(job, BUFFER_SIZE) ? copy_through(job->data, job->fd, target) : -1;
}

static int fill_target(pnl_fs_job *job, const struct stat *source, int target)
{
    struct stat old;
    if (fstat(target, &old) < 0)
        return -1;
    if (old.st_dev == source->st_dev && old.st_ino == source->st_ino)
        return 0;
    if (!S_ISREG(old.st_mode))
        return copy_contents(job, target);
    /* The mode comes first, so that private data never lies in a file that others may open. */
    if (fchmod(target, source->st_mode & 0777) < 0 || (old.st_size > 0 && ftruncate(target, 0) < 0))
        return -1;
    if (copy_contents(job, target) == 0)
        return 0;
    /* As in Node, a part of a copy is not left to pass for the whole. */
    int error = errno;
    unlink(job->destination.text);
    errno = error;
    return -1;
}

static bool copy_file(pnl_fs_job *job)
{
    struct stat source;
    if (job->fd < 0 && (job->fd = open(job->path.text, O_RDONLY | O_CLOEXEC)) < 0)
        return pnl_fs_fail(job, errno, "copyfile");
    job->owns_fd = true;
    if (fstat(job->fd, &source) < 0)
        return pnl_fs_fail(job, errno, "copyfile");
    if (S_ISDIR(source.st_mode))
        return pnl_fs_fail(job, EISDIR, "copyfile");
    int flags = O_WRONLY | O_CREAT | O_CLOEXEC | (job->mode & UV_FS_COPYFILE_EXCL ? O_EXCL : 0);
    int target = open(job->destination.text, flags, source.st_mode & 0777);
    if (target < 0)
        return pnl_fs_fail(job, errno, "copyfile");
    pnl_fs_end(job, fill_target(job, &source, target), "copyfile");
    if (close(target) < 0 && errno != EINTR)
        pnl_fs_fail(job, errno, "copyfile");
    pnl_fs_close_owned(job);
    return false;
}

const pnl_fs_operation pnl_fs_copy_file = {PNL_FS_STORE("copy_file"), copy_file, NULL, NULL};
