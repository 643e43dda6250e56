#include "io/fs_cache.h"

#include "base/platform.h"
#include "io/fs.h"

#if PNL_LINUX && __has_include(<linux/openat2.h>)
#include <linux/openat2.h>
#endif

#ifdef RESOLVE_CACHED

#include <linux/magic.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <sys/vfs.h>

/* From Linux 6.8. Older kernels ignore it, and give an id that a later mount may reuse. */
#ifndef STATX_MNT_ID_UNIQUE
#define STATX_MNT_ID_UNIQUE 0x4000U
#endif

#define KIND_BITS 2

/* Each is a mount's key with its kind in the low bits. A collision costs a trip to the pool. */
static _Atomic uint64_t mounts[256];

static uint64_t key_of(const struct statx *file)
{
    uint64_t device = (uint64_t)file->stx_dev_major << 20 | file->stx_dev_minor;
    return (device << 30 ^ file->stx_mnt_id) << KIND_BITS;
}

static _Atomic uint64_t *slot_of(const struct statx *file)
{
    return &mounts[file->stx_mnt_id % Py_ARRAY_LENGTH(mounts)];
}

static pnl_mount_kind recall(const struct statx *file)
{
    uint64_t kind = *slot_of(file) ^ key_of(file);
    return kind >> KIND_BITS ? PNL_MOUNT_UNKNOWN : (pnl_mount_kind)kind;
}

static pnl_mount_kind classify(uint32_t magic)
{
    switch (magic) {
    case EXT4_SUPER_MAGIC:
    case XFS_SUPER_MAGIC:
    case BTRFS_SUPER_MAGIC:
    case F2FS_SUPER_MAGIC:
        return PNL_MOUNT_DISK;
    case TMPFS_MAGIC:
    case RAMFS_MAGIC:
        return PNL_MOUNT_MEMORY;
    default:
        return PNL_MOUNT_OTHER;
    }
}

static bool describe(int fd, const char *path, int flags, struct statx *file)
{
    return statx(fd, path, flags | AT_STATX_DONT_SYNC | AT_NO_AUTOMOUNT,
                 STATX_BASIC_STATS | STATX_BTIME | STATX_MNT_ID_UNIQUE, file) == 0;
}

static void learn_descriptor(int fd)
{
    struct statx file;
    struct statfs system;
    if (describe(fd, "", AT_EMPTY_PATH, &file) && recall(&file) == PNL_MOUNT_UNKNOWN &&
        fstatfs(fd, &system) == 0)
        *slot_of(&file) = key_of(&file) | classify((uint32_t)system.f_type);
}

void pnl_fs_cache_learn(int fd, const char *path, bool follow)
{
    struct statx file;
    if (path == NULL) {
        learn_descriptor(fd);
    } else if (describe(AT_FDCWD, path, follow ? 0 : AT_SYMLINK_NOFOLLOW, &file) &&
               recall(&file) == PNL_MOUNT_UNKNOWN &&
               (fd = open(path, O_PATH | O_CLOEXEC | (follow ? 0 : O_NOFOLLOW))) >= 0) {
        learn_descriptor(fd);
        close(fd);
    }
}

static int open_cached(const char *path, int flags)
{
    struct open_how how = {.flags = (unsigned)flags | O_CLOEXEC, .resolve = RESOLVE_CACHED};
    return (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how));
}

static uv_timespec_t convert_time(struct statx_timestamp time)
{
    return (uv_timespec_t){time.tv_sec, time.tv_nsec};
}

static uv_stat_t convert(const struct statx *file)
{
    return (uv_stat_t){
        .st_dev = makedev(file->stx_dev_major, file->stx_dev_minor),
        .st_mode = file->stx_mode,
        .st_nlink = file->stx_nlink,
        .st_uid = file->stx_uid,
        .st_gid = file->stx_gid,
        .st_rdev = makedev(file->stx_rdev_major, file->stx_rdev_minor),
        .st_ino = file->stx_ino,
        .st_size = file->stx_size,
        .st_blksize = file->stx_blksize,
        .st_blocks = file->stx_blocks,
        .st_atim = convert_time(file->stx_atime),
        .st_mtim = convert_time(file->stx_mtime),
        .st_ctim = convert_time(file->stx_ctime),
        .st_birthtim = convert_time(file->stx_btime),
    };
}

pnl_mount_kind pnl_fs_cache_stat(int fd, const char *path, bool follow, uv_stat_t *stat)
{
    /* O_PATH names the file without opening it, which a FIFO or a device would notice. */
    if (path != NULL && (fd = open_cached(path, O_PATH | (follow ? 0 : O_NOFOLLOW))) < 0)
        return errno == ENOENT ? PNL_MOUNT_NO_FILE : PNL_MOUNT_UNKNOWN;
    struct statx file;
    bool described = describe(fd, "", AT_EMPTY_PATH, &file);
    if (path != NULL)
        close(fd);
    if (!described)
        return PNL_MOUNT_UNKNOWN;
    *stat = convert(&file);
    return recall(&file);
}

pnl_mount_kind pnl_fs_cache_file(int fd, uv_stat_t *stat)
{
    pnl_mount_kind kind = pnl_fs_cache_stat(fd, NULL, true, stat);
    if (pnl_mount_is_local(kind) && (!S_ISREG(stat->st_mode) || fcntl(fd, F_GETFL) & O_DIRECT))
        return PNL_MOUNT_OTHER;
    return kind;
}

int pnl_fs_cache_open(const char *path, uv_stat_t *stat)
{
    /* The flags make it harmless if the path has been replaced since, or is under a lease. */
    int fd = open_cached(path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return -1;
    struct stat opened;
    if (fstat(fd, &opened) == 0 && S_ISREG(opened.st_mode) && opened.st_ino == stat->st_ino) {
        stat->st_size = (uint64_t)opened.st_size;
        return fd;
    }
    close(fd);
    return -1;
}

ssize_t pnl_fs_cache_read(pnl_mount_kind kind, int fd, char *data, size_t size, int64_t position)
{
    /* A file system in memory has no disk to wait for, and refuses RWF_NOWAIT. */
    struct iovec place = {data, size};
    return preadv2(fd, &place, 1, position, kind == PNL_MOUNT_MEMORY ? 0 : RWF_NOWAIT);
}

#else

void pnl_fs_cache_learn(int Py_UNUSED(fd), const char *Py_UNUSED(path), bool Py_UNUSED(follow))
{
}

pnl_mount_kind pnl_fs_cache_stat(int Py_UNUSED(fd), const char *Py_UNUSED(path),
                                 bool Py_UNUSED(follow), uv_stat_t *Py_UNUSED(stat))
{
    return PNL_MOUNT_UNKNOWN;
}

pnl_mount_kind pnl_fs_cache_file(int Py_UNUSED(fd), uv_stat_t *Py_UNUSED(stat))
{
    return PNL_MOUNT_UNKNOWN;
}

int pnl_fs_cache_open(const char *Py_UNUSED(path), uv_stat_t *Py_UNUSED(stat))
{
    return -1;
}

ssize_t pnl_fs_cache_read(pnl_mount_kind Py_UNUSED(kind), int Py_UNUSED(fd), char *Py_UNUSED(data),
                          size_t Py_UNUSED(size), int64_t Py_UNUSED(position))
{
    return -1;
}

#endif
