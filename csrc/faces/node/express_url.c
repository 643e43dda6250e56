/* The path within a request target, which a mount shortens and restores. */
#include "faces/node/express.h"

static Py_UCS4 char_at(PyObject *url, Py_ssize_t at)
{
    return at < PyUnicode_GET_LENGTH(url) ? PyUnicode_READ_CHAR(url, at) : '?';
}

static Py_ssize_t skip_until(PyObject *url, Py_ssize_t at, Py_UCS4 stop)
{
    for (Py_UCS4 c; (c = char_at(url, at)) != stop && c != '?' && c != '#';)
        at++;
    return at;
}

/* Past the scheme and authority of a target in absolute form. -1 with an exception set. */
static Py_ssize_t path_start(PyObject *url)
{
    if (!PyUnicode_Check(url))
        return pnl_raise_type("req.url", "a str", url);
    Py_ssize_t slash = skip_until(url, 0, '/');
    bool is_absolute = slash > 0 && char_at(url, slash - 1) == ':' && char_at(url, slash) == '/' &&
                       char_at(url, slash + 1) == '/';
    return is_absolute ? skip_until(url, slash + 2, '/') : 0;
}

PyObject *pnl_url_path(PyObject *url)
{
    Py_ssize_t start = path_start(url);
    if (start < 0)
        return NULL;
    Py_ssize_t end = skip_until(url, start, '?');
    return end > start ? PyUnicode_Substring(url, start, end) : PyUnicode_FromOrdinal('/');
}

PyObject *pnl_url_splice(PyObject *url, Py_ssize_t size, PyObject *text)
{
    Py_ssize_t start = path_start(url);
    if (start < 0)
        return NULL;
    PyObject *result = PyUnicode_Substring(url, 0, start);
    PyUnicode_Append(&result, text);
    if (result != NULL)
        PyUnicode_AppendAndDel(&result, PyUnicode_Substring(url, start + size, PY_SSIZE_T_MAX));
    return result;
}
