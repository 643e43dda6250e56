#include "faces/node/fs_parameters.h"

#include "base/arguments.h"
#include "base/buffer.h"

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

int pnl_fs_take_fd(pnl_fs_job *job, PyObject *value, const char *name)
{
    return parse_int(value, name, INT_MAX, &job->fd);
}

int pnl_fs_take_path_or_fd(pnl_fs_job *job, PyObject *value, const char *name)
{
    return PyLong_Check(value) ? pnl_fs_take_fd(job, value, name)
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

static int take_mode(pnl_fs_job *job, PyObject *value, const char *name)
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
    return value == Py_None ? 0 : take_mode(job, value, name);
}

int pnl_fs_take_flush(pnl_fs_job *job, PyObject *value, const char *name)
{
    return parse_switch(value, name, &job->flush);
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
    job->codec = PyObject_CallOneArg(job->job.loop->state->hooks.find_codec, value);
    return job->codec ? 0 : -1;
}

/* Comes after the encoding. */
int pnl_fs_take_data(pnl_fs_job *job, PyObject *value, const char *name)
{
    value = PyUnicode_Check(value) && pnl_given(job->codec)
                ? PyObject_CallOneArg(PyTuple_GET_ITEM(job->codec, 0), value)
                : Py_NewRef(value);
    job->object = value ? pnl_bytes_from(value, name) : NULL;
    Py_XDECREF(value);
    if (job->object == NULL)
        return -1;
    job->data = PyBytes_AS_STRING(job->object);
    job->size = (size_t)PyBytes_GET_SIZE(job->object);
    return 0;
}
