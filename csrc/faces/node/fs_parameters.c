#include "faces/node/fs_parameters.h"

#include "base/arguments.h"
#include "base/buffer.h"
#include "base/import.h"
#include "io/fs_file.h"

#include <math.h>

#define DEFAULT_READ_SIZE 16384

static int parse_integer(PyObject *value, const char *name, int64_t least, int64_t most,
                         int64_t *result)
{
    if (!PyIndex_Check(value) || PyBool_Check(value))
        return pnl_raise_type(name, "an int", value);
    int overflow;
    *result = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (*result == -1 && PyErr_Occurred())
        return -1;
    if (!overflow && *result >= least && *result <= most)
        return 0;
    return pnl_raise(pnl_error_new(PyExc_ValueError, "ERR_OUT_OF_RANGE",
                                   "%s must be from %lld to %lld, not %R", name, (long long)least,
                                   (long long)most, value));
}

static int parse_int(PyObject *value, const char *name, int most, int *result)
{
    int64_t wide = 0;
    int status = parse_integer(value, name, 0, most, &wide);
    *result = (int)wide;
    return status;
}

static int parse_switch(PyObject *value, const char *name, bool *result)
{
    *result = value == Py_True;
    return value == Py_None || PyBool_Check(value) ? 0 : pnl_raise_type(name, "a bool", value);
}

static int refuse_value(const char *name, const char *expected, PyObject *value)
{
    return pnl_raise(pnl_error_new(PyExc_ValueError, "ERR_INVALID_ARG_VALUE",
                                   "%s must be %s, not %R", name, expected, value));
}

int pnl_fs_take_path(pnl_fs_job *job, PyObject *value, const char *name)
{
    return pnl_fs_path_set(&job->path, value, name);
}

int pnl_fs_take_destination(pnl_fs_job *job, PyObject *value, const char *name)
{
    return pnl_fs_path_set(&job->destination, value, name);
}

static bool is_file(const pnl_fs_job *job, PyObject *value)
{
    return PyObject_TypeCheck(value, job->job.loop->state->types.File);
}

int pnl_fs_take_fd(pnl_fs_job *job, PyObject *value, const char *name)
{
    if (is_file(job, value))
        return pnl_file_lend((pnl_file *)value, job);
    return PyIndex_Check(value) ? parse_int(value, name, INT_MAX, &job->fd)
                                : pnl_raise_type(name, "an int or a FileHandle", value);
}

int pnl_fs_take_path_or_fd(pnl_fs_job *job, PyObject *value, const char *name)
{
    return PyLong_Check(value) || is_file(job, value) ? pnl_fs_take_fd(job, value, name)
                                                      : pnl_fs_take_path(job, value, name);
}

#define REPLACE (O_CREAT | O_TRUNC)
#define APPEND (O_CREAT | O_APPEND)

static const struct {
    const char *name;
    int flags;
} flag_names[] = {
    {"r", O_RDONLY},
    {"r+", O_RDWR},
    {"rs", O_RDONLY | O_SYNC},
    {"rs+", O_RDWR | O_SYNC},
    {"w", REPLACE | O_WRONLY},
    {"w+", REPLACE | O_RDWR},
    {"wx", REPLACE | O_WRONLY | O_EXCL},
    {"wx+", REPLACE | O_RDWR | O_EXCL},
    {"a", APPEND | O_WRONLY},
    {"a+", APPEND | O_RDWR},
    {"ax", APPEND | O_WRONLY | O_EXCL},
    {"ax+", APPEND | O_RDWR | O_EXCL},
    {"as", APPEND | O_WRONLY | O_SYNC},
    {"as+", APPEND | O_RDWR | O_SYNC},
};

static int take_flags(pnl_fs_job *job, PyObject *value, const char *name, int fallback)
{
    job->flags = fallback;
    if (value == Py_None)
        return 0;
    if (!PyUnicode_Check(value))
        return PyIndex_Check(value) ? parse_int(value, name, INT_MAX, &job->flags)
                                    : pnl_raise_type(name, "a str or an int", value);
    for (size_t i = 0; i < Py_ARRAY_LENGTH(flag_names); i++) {
        if (PyUnicode_CompareWithASCIIString(value, flag_names[i].name) == 0) {
            job->flags = flag_names[i].flags;
            return 0;
        }
    }
    return refuse_value(name, "r, rs, w, wx, a, ax or as, with or without +", value);
}

int pnl_fs_take_read_flags(pnl_fs_job *job, PyObject *value, const char *name)
{
    return take_flags(job, value, name, O_RDONLY);
}

int pnl_fs_take_write_flags(pnl_fs_job *job, PyObject *value, const char *name)
{
    return take_flags(job, value, name, REPLACE | O_WRONLY);
}

int pnl_fs_take_append_flags(pnl_fs_job *job, PyObject *value, const char *name)
{
    return take_flags(job, value, name, APPEND | O_WRONLY);
}

int pnl_fs_take_mode(pnl_fs_job *job, PyObject *value, const char *name)
{
    if (!PyUnicode_Check(value))
        return parse_int(value, name, UINT16_MAX, &job->mode);
    PyObject *number = PyObject_CallFunction((PyObject *)&PyLong_Type, "Oi", value, 8);
    if (number == NULL) {
        PyErr_Clear();
        return refuse_value(name, "an int or a str of octal digits", value);
    }
    int status = parse_int(number, name, UINT16_MAX, &job->mode);
    Py_DECREF(number);
    return status;
}

int pnl_fs_take_file_mode(pnl_fs_job *job, PyObject *value, const char *name)
{
    job->mode = 0666;
    return value == Py_None ? 0 : pnl_fs_take_mode(job, value, name);
}

int pnl_fs_take_directory_mode(pnl_fs_job *job, PyObject *value, const char *name)
{
    job->mode = 0777;
    return value == Py_None ? 0 : pnl_fs_take_mode(job, value, name);
}

/* For access and copy_file, whose modes are three bits each. */
int pnl_fs_take_mode_bits(pnl_fs_job *job, PyObject *value, const char *name)
{
    return value == Py_None ? 0 : parse_int(value, name, 7, &job->mode);
}

#define SWITCH(field)                                                                              \
    int pnl_fs_take_##field(pnl_fs_job *job, PyObject *value, const char *name)                    \
    {                                                                                              \
        return parse_switch(value, name, &job->field);                                             \
    }

SWITCH(flush)
SWITCH(force)
SWITCH(recursive)
SWITCH(with_types)

/* -1 leaves an owner as it is. */
int pnl_fs_take_uid(pnl_fs_job *job, PyObject *value, const char *name)
{
    return parse_integer(value, name, -1, UINT32_MAX, &job->uid);
}

int pnl_fs_take_gid(pnl_fs_job *job, PyObject *value, const char *name)
{
    return parse_integer(value, name, -1, UINT32_MAX, &job->gid);
}

static int parse_time(PyObject *value, const char *name, struct timespec *time)
{
    int is_date = pnl_has_attribute_named(value, "timestamp");
    if (is_date < 0)
        return -1;
    if (!is_date && !PyFloat_Check(value) && !PyLong_Check(value))
        return pnl_raise_type(name, "a datetime or a number of seconds", value);
    PyObject *number = is_date ? PyObject_CallMethod(value, "timestamp", NULL) : Py_NewRef(value);
    double seconds = number ? PyFloat_AsDouble(number) : -1;
    Py_XDECREF(number);
    if (PyErr_Occurred())
        return -1;
    if (!(fabs(seconds) < 9e12))
        return refuse_value(name, "a time that a file can have", value);
    /* To the microsecond: for today's dates, what a float holds beyond that is noise. */
    int64_t microseconds = llround((seconds - floor(seconds)) * 1e6);
    time->tv_sec = (time_t)floor(seconds) + microseconds / 1000000;
    time->tv_nsec = microseconds % 1000000 * 1000;
    return 0;
}

int pnl_fs_take_atime(pnl_fs_job *job, PyObject *value, const char *name)
{
    return parse_time(value, name, &job->times[0]);
}

int pnl_fs_take_mtime(pnl_fs_job *job, PyObject *value, const char *name)
{
    return parse_time(value, name, &job->times[1]);
}

int pnl_fs_take_position(pnl_fs_job *job, PyObject *value, const char *name)
{
    return value == Py_None ? 0
                            : parse_integer(value, name, PNL_FS_HERE, INT64_MAX, &job->position);
}

int pnl_fs_take_offset(pnl_fs_job *job, PyObject *value, const char *name)
{
    job->has_offset = value != Py_None;
    return job->has_offset ? parse_integer(value, name, 0, INT64_MAX, &job->offset) : 0;
}

int pnl_fs_take_length(pnl_fs_job *job, PyObject *value, const char *name)
{
    job->length = -1;
    return value == Py_None ? 0 : parse_integer(value, name, 0, INT64_MAX, &job->length);
}

int pnl_fs_take_signal(pnl_fs_job *job, PyObject *value, const char *Py_UNUSED(name))
{
    return value == Py_None ? 0 : pnl_fs_abort_listen(job, value);
}

int pnl_fs_take_encoding(pnl_fs_job *job, PyObject *value, const char *name)
{
    if (value == Py_None)
        return 0;
    if (!PyUnicode_Check(value))
        return pnl_raise_type(name, "a str", value);
    if (PyUnicode_CompareWithASCIIString(value, "utf8") == 0 ||
        PyUnicode_CompareWithASCIIString(value, "utf-8") == 0) {
        job->codec = Py_NewRef(Py_None);
        return 0;
    }
    job->codec = pnl_call_python("pynodeloop._encoding", "find_codec", "(O)", value);
    return job->codec ? 0 : -1;
}

/* Comes after the encoding. */
int pnl_fs_take_data(pnl_fs_job *job, PyObject *value, const char *name)
{
    value = PyUnicode_Check(value) && pnl_given(job->codec)
                ? PyObject_CallMethod(job->codec, "encode", "(O)", value)
                : Py_NewRef(value);
    int status = value ? pnl_fs_hold_bytes(job, pnl_bytes_from(value, name)) : -1;
    Py_XDECREF(value);
    return status;
}

/* Points the job at the part of the user's buffer that its offset and length name. */
static int take_view(pnl_fs_job *job, PyObject *value, const char *name)
{
    job->buffer = Py_NewRef(value);
    if ((job->object = PyMemoryView_FromObject(value)) == NULL)
        return -1;
    Py_buffer *view = PyMemoryView_GET_BUFFER(job->object);
    if (!PyBuffer_IsContiguous(view, 'C'))
        return pnl_raise_type(name, "contiguous", value);
    if (job->offset > view->len || job->length > view->len - job->offset)
        return pnl_raise(pnl_error_new(PyExc_ValueError, "ERR_OUT_OF_RANGE",
                                       "offset and length must lie within the %zd bytes of %s",
                                       view->len, name));
    job->data = (char *)view->buf + job->offset;
    job->size = (size_t)(job->length < 0 ? view->len - job->offset : job->length);
    return 0;
}

int pnl_fs_take_read_buffer(pnl_fs_job *job, PyObject *value, const char *name)
{
    if (value == Py_None && job->offset == 0) {
        Py_ssize_t size = job->length < 0 ? DEFAULT_READ_SIZE : (Py_ssize_t)job->length;
        return pnl_fs_hold_bytes(job, PyBytes_FromStringAndSize(NULL, size));
    }
    if (PyObject_CheckBuffer(value) && take_view(job, value, name) < 0)
        return -1;
    if (job->object == NULL || PyMemoryView_GET_BUFFER(job->object)->readonly)
        return pnl_raise_type(name, "a writable buffer, such as a bytearray", value);
    return 0;
}

int pnl_fs_take_write_buffer(pnl_fs_job *job, PyObject *value, const char *name)
{
    if (!PyObject_CheckBuffer(value)) {
        job->buffer = Py_NewRef(value);
        if (pnl_fs_take_data(job, value, name) < 0)
            return -1;
        /* Node reads a number after a string as the position, so it must not pass for an offset. */
        if (job->has_offset || job->length >= 0)
            return pnl_raise(pnl_error_new(PyExc_TypeError, "ERR_INVALID_ARG_TYPE",
                                           "a str has no offset or length; name the position, as "
                                           "in position=0"));
        return 0;
    }
    if (take_view(job, value, name) < 0)
        return -1;
    if (PyBytes_Check(value))
        return 0;
    /* A copy, so that the caller may go on to change its buffer. */
    return pnl_fs_hold_bytes(job, PyBytes_FromStringAndSize(job->data, (Py_ssize_t)job->size));
}
