/* What the kernel can answer from its caches, asked on the loop's thread without blocking.

   Only local file systems qualify, since a remote one may wait for its server even to open a
   cached file. Asking a file system for its type may wait too, so the pool does that, and a mount
   qualifies from the first job that has visited it. Where the kernel is not Linux, or is older
   than 5.12, everything here declines and the pool does the work. */
#ifndef PNL_FS_CACHE_H
#define PNL_FS_CACHE_H

#include "base/compat.h"

#include <uv.h>

/* The most that one call reads on the loop's thread. */
#define PNL_FS_CACHE_LIMIT (256 * 1024)

typedef enum {
    PNL_MOUNT_NO_FILE = -1, /* the kernel remembers that the path names nothing */
    PNL_MOUNT_UNKNOWN,
    PNL_MOUNT_OTHER,
    PNL_MOUNT_DISK,
    PNL_MOUNT_MEMORY,
} pnl_mount_kind;

/* On a pool thread: learn the kind of mount that holds the file. A `path` of NULL means `fd`. */
void pnl_fs_cache_learn(int fd, const char *path, bool follow);

/* As stat or lstat, or as fstat where `path` is NULL. Gives PNL_MOUNT_DISK or _MEMORY on success.
 */
pnl_mount_kind pnl_fs_cache_stat(int fd, const char *path, bool follow, uv_stat_t *stat);

static inline bool pnl_mount_is_local(pnl_mount_kind kind)
{
    return kind >= PNL_MOUNT_DISK;
}

/* As pnl_fs_cache_stat of `fd`, which must also be a regular file that is read through the cache.
 */
pnl_mount_kind pnl_fs_cache_file(int fd, uv_stat_t *stat);

/* Opens a path, which pnl_fs_cache_stat has just shown to be a regular file, for reading, and
   updates the size in `stat`. -1 if it cannot. */
int pnl_fs_cache_open(const char *path, uv_stat_t *stat);

/* As pnl_fs_read_at, but only of what is cached: it may be short, and -1 says nothing of errors. */
ssize_t pnl_fs_cache_read(pnl_mount_kind kind, int fd, char *data, size_t size, int64_t position);

#endif
