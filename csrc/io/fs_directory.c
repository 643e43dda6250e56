/* Listing and making directories. */
#include "io/fs.h"
#include "io/fs_records.h"

/* A listing is a run of entries in the job's memory: a byte for the type, then the whole path and
   its null. It is also the queue of a recursive listing, with `offset` as its head. */
#define TYPE_SHIFT 12

static mode_t entry_type(const char *entry)
{
    return (mode_t)entry[0] << TYPE_SHIFT;
}

static size_t entry_size(const char *entry)
{
    return strlen(entry + 1) + 2;
}

static mode_t find_type(const char *path, uv_dirent_type_t type)
{
    static const mode_t types[] = {
        [UV_DIRENT_FILE] = S_IFREG,  [UV_DIRENT_DIR] = S_IFDIR,     [UV_DIRENT_LINK] = S_IFLNK,
        [UV_DIRENT_FIFO] = S_IFIFO,  [UV_DIRENT_SOCKET] = S_IFSOCK, [UV_DIRENT_CHAR] = S_IFCHR,
        [UV_DIRENT_BLOCK] = S_IFBLK,
    };
    struct stat file;
    if (type != UV_DIRENT_UNKNOWN)
        return types[type];
    return lstat(path, &file) == 0 ? file.st_mode & S_IFMT : 0;
}

/* How much of an entry's path names `directory`, which is not empty, and the slash after it. */
static size_t prefix_length(const char *directory)
{
    size_t length = strlen(directory);
    return length + (directory[length - 1] != '/');
}

static bool add_entry(pnl_fs_job *job, const char *directory, const uv_dirent_t *found)
{
    size_t prefix = prefix_length(directory), size = prefix + strlen(found->name) + 2;
    if (size > job->size - job->done && !pnl_fs_reserve(job, 2 * (job->size + size)))
        return false;
    char *entry = job->data + job->done, *path = entry + 1;
    memcpy(path, directory, prefix - 1);
    path[prefix - 1] = '/';
    memcpy(path + prefix, found->name, size - prefix - 1);
    entry[0] = (char)(find_type(path, found->type) >> TYPE_SHIFT);
    job->done += size;
    return true;
}

/* 0 or an errno. */
static int list_one(pnl_fs_job *job, const char *directory)
{
    uv_fs_t request = {0};
    uv_dirent_t found;
    int status = uv_fs_scandir(NULL, &request, directory, 0, NULL);
    while (status >= 0 && uv_fs_scandir_next(&request, &found) == 0)
        status = add_entry(job, directory, &found) ? 0 : UV_ENOMEM;
    uv_fs_req_cleanup(&request);
    return status < 0 ? -status : 0;
}

static bool list_next_subdirectory(pnl_fs_job *job)
{
    const char *entry;
    do {
        if ((size_t)job->offset == job->done)
            return false;
        entry = job->data + job->offset;
        job->offset += (int64_t)entry_size(entry);
    } while (entry_type(entry) != S_IFDIR);
    char *directory = strdup(entry + 1);
    int error = directory ? list_one(job, directory) : ENOMEM;
    if (error != 0 && error != ENOENT) {
        job->culprit = directory;
        return pnl_fs_fail(job, error, "scandir");
    }
    free(directory);
    return true;
}

static bool list(pnl_fs_job *job)
{
    if (job->done > 0)
        return list_next_subdirectory(job);
    int error = list_one(job, job->path.text);
    return error ? pnl_fs_fail(job, error, "scandir") : job->recursive && job->done > 0;
}

static PyObject *describe_entry(pnl_fs_job *job, const char *entry)
{
    const char *path = entry + 1, *relative = path + prefix_length(job->path.text);
    if (!job->with_types)
        return pnl_fs_path_like(&job->path, relative, strlen(relative));
    const char *name = strrchr(path, '/') + 1;
    PyObject *parent = name == relative
                           ? Py_NewRef(job->path.given)
                           : pnl_fs_path_like(&job->path, path, (size_t)(name - 1 - path));
    PyObject *text = parent ? pnl_fs_path_like(&job->path, name, strlen(name)) : NULL;
    PyObject *dirent =
        text ? pnl_dirent_new(job->job.loop->state, entry_type(entry), text, parent) : NULL;
    Py_XDECREF(text);
    Py_XDECREF(parent);
    return dirent;
}

static PyObject *listing(pnl_fs_job *job)
{
    PyObject *entries = PyList_New(0);
    for (size_t at = 0; entries != NULL && at < job->done; at += entry_size(job->data + at)) {
        PyObject *entry = describe_entry(job, job->data + at);
        if (entry == NULL || PyList_Append(entries, entry) < 0)
            Py_CLEAR(entries);
        Py_XDECREF(entry);
    }
    return entries;
}

const pnl_fs_operation pnl_fs_readdir = {PNL_FS_QUERY("readdir"), list, listing, NULL};

static bool is_directory(const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 && S_ISDIR(file.st_mode);
}

/* Cuts `path` short until its parent exists, then lets it grow back. `done` becomes the length of
   the first directory made. */
static bool make_parents(pnl_fs_job *job, char *path)
{
    size_t whole = strlen(path);
    bool climbing = true;
    for (;;) {
        int error = mkdir(path, (mode_t)job->mode) < 0 ? errno : 0;
        char *slash = strrchr(path, '/');
        if (error == ENOENT && climbing && slash != NULL && slash != path) {
            *slash = '\0';
            continue;
        }
        size_t length = strlen(path);
        if (error != 0 && !is_directory(path))
            return pnl_fs_fail(job, error == EEXIST && length < whole ? ENOTDIR : error, "mkdir");
        if (error == 0 && job->done == 0)
            job->done = length;
        if (length == whole)
            return false;
        path[length] = '/';
        climbing = false;
    }
}

static bool make_directory(pnl_fs_job *job)
{
    if (!job->recursive)
        return pnl_fs_end(job, mkdir(job->path.text, (mode_t)job->mode), "mkdir");
    size_t size = strlen(job->path.text) + 1;
    if (!pnl_fs_reserve(job, size))
        return pnl_fs_fail(job, ENOMEM, "mkdir");
    return make_parents(job, memcpy(job->data, job->path.text, size));
}

static PyObject *first_made(pnl_fs_job *job)
{
    while (job->done > 1 && job->path.text[job->done - 1] == '/')
        job->done--;
    return job->done ? pnl_fs_path_like(&job->path, job->path.text, job->done) : Py_NewRef(Py_None);
}

const pnl_fs_operation pnl_fs_mkdir = {PNL_FS_CHANGE("mkdir"), make_directory, first_made, NULL};
