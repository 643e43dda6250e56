/* What all file operations share. */
#include "io/fs.h"

#include "core/pool.h"
#include "io/fs_file.h"

#define LOOKUPS_PER_TURN 8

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

/* A shortcut by path takes more system calls than the pool does, to be sure that none can block.
   That beats waking a thread for a few jobs, but a crowd shares one wake-up. */
static bool is_crowded_out(const pnl_fs_job *job)
{
    static _Thread_local uint32_t turn, lookups;
    if (turn != job->job.loop->turn)
        lookups = 0;
    turn = job->job.loop->turn;
    return job->fd < 0 && ++lookups > LOOKUPS_PER_TURN;
}

int pnl_fs_submit(pnl_fs_job *job)
{
    const pnl_fs_operation *operation = operation_of(&job->job);
    if (operation == &pnl_fs_close && job->file != NULL) {
        pnl_file_close(job);
        return 0;
    }
    if (operation->shortcut != NULL && !job->job.finished && job->job.loop->open &&
        pnl_pool_is_fair()) {
        job->crowded_out = is_crowded_out(job);
        job->job.finished = !job->crowded_out && operation->shortcut(job);
    }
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
    PyObject *path = job->path.given == NULL && job->file ? job->file->path : job->path.given;
    if (job->culprit == NULL)
        return pnl_os_error_new(job->error, job->syscall, path, job->destination.given);
    PyObject *culprit = pnl_fs_path_like(&job->path, job->culprit, strlen(job->culprit));
    PyObject *error = culprit ? pnl_os_error_new(job->error, job->syscall, culprit, NULL) : NULL;
    Py_XDECREF(culprit);
    return error;
}

static PyObject *outcome(pnl_fs_job *job)
{
    const pnl_fs_operation *operation = operation_of(&job->job);
    if (pnl_fs_abort_check(job) < 0)
        return NULL;
    if (job->error == 0 && !job->job.cancelled)
        return operation->value ? operation->value(job) : Py_NewRef(Py_None);
    pnl_fs_fail(job, ECANCELED, operation->kind.name);
    pnl_raise(new_error(job));
    return NULL;
}

PyObject *pnl_fs_result(pnl_job *base)
{
    pnl_fs_job *job = (pnl_fs_job *)base;
    PyObject *value = outcome(job);
    /* Before the callback, which may resize its buffer or count on a descriptor being free. */
    pnl_fs_close_owned(job);
    Py_CLEAR(job->object);
    return value;
}

void pnl_fs_release(pnl_job *base)
{
    pnl_fs_job *job = (pnl_fs_job *)base;
    if (job->abort_link != NULL) {
        PyObject *raised = PyErr_GetRaisedException();
        pnl_fs_abort_check(job);
        PyErr_SetRaisedException(raised);
    }
    if (job->file != NULL)
        pnl_file_take_back(job);
    pnl_fs_close_owned(job);
    pnl_fs_path_clear(&job->path);
    pnl_fs_path_clear(&job->destination);
    Py_XDECREF(job->file_type);
    Py_XDECREF(job->codec);
    Py_XDECREF(job->buffer);
    Py_XDECREF(job->object);
    free(job->memory);
    free(job->culprit);
}

int pnl_fs_path_set(pnl_fs_path *path, PyObject *value, const char *argument)
{
    int fits = PyUnicode_Check(value) || PyBytes_Check(value)
                   ? 1
                   : pnl_has_attribute_named((PyObject *)Py_TYPE(value), "__fspath__");
    if (fits <= 0)
        return fits < 0 ? -1 : pnl_raise_type(argument, "a str, bytes or os.PathLike", value);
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

void pnl_fs_path_copy(pnl_fs_path *path, const pnl_fs_path *source)
{
    *path = (pnl_fs_path){Py_XNewRef(source->given), Py_XNewRef(source->bytes), source->text};
}

void pnl_fs_path_clear(pnl_fs_path *path)
{
    path->text = NULL;
    Py_CLEAR(path->given);
    Py_CLEAR(path->bytes);
}

PyObject *pnl_fs_path_like(const pnl_fs_path *model, const char *text, size_t size)
{
    return model->given && PyBytes_Check(model->given)
               ? PyBytes_FromStringAndSize(text, (Py_ssize_t)size)
               : PyUnicode_DecodeFSDefaultAndSize(text, (Py_ssize_t)size);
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

int pnl_fs_hold_bytes(pnl_fs_job *job, PyObject *bytes)
{
    if (bytes == NULL)
        return -1;
    job->data = PyBytes_AS_STRING(bytes);
    job->size = (size_t)PyBytes_GET_SIZE(bytes);
    Py_XSETREF(job->object, bytes);
    return 0;
}

bool pnl_fs_reserve(pnl_fs_job *job, size_t size)
{
    char *memory = realloc(job->memory, size);
    if (memory == NULL)
        return false;
    job->data = job->memory = memory;
    job->size = size;
    return true;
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
    return PyObject_CallMethod(codec, "decode", "y#", data ? data : "", (Py_ssize_t)size);
}
