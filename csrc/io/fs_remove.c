/* Removing a file or a tree. Each directory is opened from its parent's descriptor and never
   through a link, so one that is swapped for a link meanwhile cannot lead out of the tree. */
#include "io/fs.h"

#include <dirent.h>

typedef struct level {
    struct level *parent;
    DIR *directory;
    char name[];
} level;

static int descriptor_of(const level *place)
{
    return place ? dirfd(place->directory) : AT_FDCWD;
}

static char *full_path(const level *place, const char *name)
{
    size_t size = strlen(name) + 1, at = 0;
    for (const level *above = place; above != NULL; above = above->parent)
        at += strlen(above->name) + 1;
    char *path = malloc(at + size);
    if (path == NULL)
        return NULL;
    memcpy(path + at, name, size);
    for (; place != NULL; place = place->parent) {
        path[--at] = '/';
        at -= strlen(place->name);
        memcpy(path + at, place->name, strlen(place->name));
    }
    return path;
}

/* What somebody else has removed first is no failure. */
static void fail(pnl_fs_job *job, const level *place, const char *name, const char *syscall)
{
    if (errno == ENOENT || job->error != 0)
        return;
    pnl_fs_fail(job, errno, syscall);
    job->culprit = full_path(place, name);
}

/* These two return the level to go on with. */
static level *enter(pnl_fs_job *job, level *place, const char *name)
{
    size_t size = strlen(name) + 1;
    level *inner = malloc(sizeof(*inner) + size);
    int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    int fd = inner ? openat(descriptor_of(place), name, flags) : -1;
    if (fd >= 0 && (inner->directory = fdopendir(fd)) != NULL) {
        inner->parent = place;
        memcpy(inner->name, name, size);
        return inner;
    }
    fail(job, place, name, "scandir");
    if (fd >= 0)
        close(fd);
    free(inner);
    return place;
}

static level *leave(pnl_fs_job *job, level *place)
{
    level *parent = place->parent;
    closedir(place->directory);
    if (job->error == 0 && unlinkat(descriptor_of(parent), place->name, AT_REMOVEDIR) < 0)
        fail(job, parent, place->name, "rmdir");
    free(place);
    return parent;
}

static level *remove_entry(pnl_fs_job *job, level *place, const char *name)
{
    int parent = descriptor_of(place);
    if (unlinkat(parent, name, 0) == 0)
        return place;
    int error = errno;
    struct stat file;
    if (fstatat(parent, name, &file, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISDIR(file.st_mode)) {
        errno = error;
        fail(job, place, name, "unlink");
    } else if (unlinkat(parent, name, AT_REMOVEDIR) < 0) {
        /* Tried first, so that a directory which cannot go, such as a mount, keeps its files. */
        if (errno == ENOTEMPTY || errno == EEXIST)
            return enter(job, place, name);
        fail(job, place, name, "rmdir");
    }
    return place;
}

static bool is_dots(const char *name)
{
    return strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
}

static void remove_tree(pnl_fs_job *job, const char *root)
{
    level *place = remove_entry(job, NULL, root);
    while (place != NULL) {
        errno = 0;
        struct dirent *entry = job->error ? NULL : readdir(place->directory);
        if (entry == NULL && errno != 0)
            fail(job, place->parent, place->name, "scandir");
        if (entry == NULL)
            place = leave(job, place);
        else if (!is_dots(entry->d_name))
            place = remove_entry(job, place, entry->d_name);
    }
}

static bool remove_path(pnl_fs_job *job)
{
    struct stat file;
    if (lstat(job->path.text, &file) < 0)
        return !(job->force && errno == ENOENT) && pnl_fs_fail(job, errno, "lstat");
    if (S_ISDIR(file.st_mode) && !job->recursive)
        return pnl_fs_fail(job, EISDIR, "rm");
    size_t length = strlen(job->path.text);
    if (!pnl_fs_reserve(job, length + 1))
        return pnl_fs_fail(job, ENOMEM, "rm");
    /* A final slash would make the system follow a link. */
    char *root = memcpy(job->data, job->path.text, length + 1);
    while (length > 1 && root[length - 1] == '/')
        root[--length] = '\0';
    const char *slash = strrchr(root, '/');
    if (is_dots(slash ? slash + 1 : root))
        return pnl_fs_fail(job, EINVAL, "rm");
    remove_tree(job, root);
    return false;
}

const pnl_fs_operation pnl_fs_rm = {PNL_FS_CHANGE("rm"), remove_path, NULL, NULL};
