/* What all file operations share. */
#include "io/fs.h"

#include "core/pool.h"

static const pnl_fs_operation *operation_of(const pnl_job *job)
{
    return (const pnl_fs_operation *)job->kind;
}

pnl_fs_job *pnl_fs_job_new(pnl_loop *loop, const pnl_fs_operation *operation)
{
    pnl_fs_job *job = pnl_job_new(loop, &operation->kind, sizeof(*job));
    if (job != NULL) {
        job->fd = -1;
        job->position = PNL_FS_HERE;
    }
    return job;
}

int pnl_fs_submit(pnl_fs_job *job)
{
    const pnl_fs_operation *operation = operation_of(&job->job);
    if (operation->shortcut != NULL && !job->job.finished && pnl_pool_is_fair())
        job->job.finished = operation->shortcut(job);
    return pnl_job_submit(&job->job);
}

bool pnl_fs_step(pnl_job *base)
{
    pnl_fs_job *job = (pnl_fs_job *)base;
    bool more = operation_of(base)->step(job);
    if (job->error != EINTR)
        return more && job->error == 0;
    job->error = 0;
    return true;
}

static PyObject *new_error(pnl_fs_job *job)
{
    if (job->culprit == NULL)
        return pnl_os_error_new(job->error, job->syscall, job->path.given, job->destination.given);
    PyObject *culprit = PyUnicode_DecodeFSDefault(job->culprit);
    PyObject *error = culprit ? pnl_os_error_new(job->error, job->syscall, culprit, NULL) : NULL;
    Py_XDECREF(culprit);
    return error;
}

PyObject *pnl_fs_result(pnl_job *base)
{
    pnl_fs_job *job = (pnl_fs_job *)base;
    if (job->error != 0) {
        /* Before the callback, which may count on the descriptor being free again. */
        pnl_fs_close_owned(job);
        pnl_raise(new_error(job));
        return NULL;
    }
    return operation_of(base)->value ? operation_of(base)->value(job) : Py_NewRef(Py_None);
}

void pnl_fs_release(pnl_job *base)
{
    pnl_fs_job *job = (pnl_fs_job *)base;
    pnl_fs_close_owned(job);
    pnl_fs_path_clear(&job->path);
    pnl_fs_path_clear(&job->destination);
    Py_XDECREF(job->codec);
    Py_XDECREF(job->object);
    free(job->memory);
    free(job->culprit);
}

int pnl_fs_path_set(pnl_fs_path *path, PyObject *value, const char *argument)
{
    if (!PyUnicode_Check(value) && !PyBytes_Check(value) &&
        !PyObject_HasAttrString((PyObject *)Py_TYPE(value), "__fspath__"))
        return pnl_raise_type(argument, "a str, bytes or os.PathLike", value);
    if ((path->given = PyOS_FSPath(value)) == NULL)
        return -1;
    path->bytes = PyBytes_Check(path->given) ? Py_NewRef(path->given)
                                             : PyUnicode_EncodeFSDefault(path->given);
    if (path->bytes == NULL)
        return -1;
    path->text = PyBytes_AS_STRING(path->bytes);
    if (strlen(path->text) == (size_t)PyBytes_GET_SIZE(path->bytes))
        return 0;
    return pnl_raise(pnl_error_new(PyExc_ValueError, "ERR_INVALID_ARG_VALUE",
                                   "%s must have no null byte: %R", argument, path->given));
}

void pnl_fs_path_clear(pnl_fs_path *path)
{
    path->text = NULL;
    Py_CLEAR(path->given);
    Py_CLEAR(path->bytes);
}

bool pnl_fs_fail(pnl_fs_job *job, int error, const char *syscall)
{
    if (job->error == 0) {
        job->error = error;
        job->syscall = syscall;
    }
    return false;
}

bool pnl_fs_end(pnl_fs_job *job, int64_t status, const char *syscall)
{
    return status < 0 && pnl_fs_fail(job, errno, syscall);
}

bool pnl_fs_open_path(pnl_fs_job *job)
{
    job->fd = open(job->path.text, job->flags | O_CLOEXEC, (mode_t)job->mode);
    job->owns_fd = job->fd >= 0;
    return job->owns_fd || pnl_fs_fail(job, errno, "open");
}

bool pnl_fs_close_owned(pnl_fs_job *job)
{
    if (!job->owns_fd)
        return true;
    job->owns_fd = false;
    /* An interrupted close has freed the descriptor all the same. */
    return close(job->fd) == 0 || errno == EINTR || pnl_fs_fail(job, errno, "close");
}

ssize_t pnl_fs_read_at(int fd, char *data, size_t size, int64_t position)
{
    return position == PNL_FS_HERE ? read(fd, data, size) : pread(fd, data, size, position);
}

ssize_t pnl_fs_write_at(int fd, const char *data, size_t size, int64_t position)
{
    return position == PNL_FS_HERE ? write(fd, data, size) : pwrite(fd, data, size, position);
}

PyObject *pnl_fs_decode(PyObject *codec, const char *data, size_t size)
{
    if (codec == NULL)
        return PyBytes_FromStringAndSize(data, (Py_ssize_t)size);
    if (codec == Py_None)
        return PyUnicode_DecodeUTF8(data, (Py_ssize_t)size, "replace");
    return PyObject_CallFunction(PyTuple_GET_ITEM(codec, 1), "y#", data ? data : "",
                                 (Py_ssize_t)size);
}
