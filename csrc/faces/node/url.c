#include "faces/node/url.h"

#include "io/percent.h"

/* Takes what comes before the first `separator`, or else all, from `rest`. */
static pnl_http_span take_until(pnl_http_span *rest, char separator)
{
    const char *found = memchr(rest->data, separator, rest->size);
    pnl_http_span taken = {rest->data, found ? (size_t)(found - rest->data) : rest->size};
    size_t used = taken.size + (found != NULL);
    *rest = (pnl_http_span){rest->data + used, rest->size - used};
    return taken;
}

static int append_pair(PyObject *pairs, pnl_http_span item, unsigned flags)
{
    PyObject *name = pnl_percent_decode(take_until(&item, '='), flags);
    PyObject *value = name ? pnl_percent_decode(item, flags) : NULL;
    PyObject *pair = value ? PyTuple_Pack(2, name, value) : NULL;
    int status = pair ? PyList_Append(pairs, pair) : -1;
    Py_XDECREF(name);
    Py_XDECREF(value);
    Py_XDECREF(pair);
    return status;
}

static PyObject *query_pairs(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *data;
    Py_ssize_t size, limit = PY_SSIZE_T_MAX;
    int is_latin1 = false;
    if (!PyArg_ParseTuple(args, "y#|np", &data, &size, &limit, &is_latin1))
        return NULL;
    unsigned flags = PNL_PERCENT_PLUS | (is_latin1 ? PNL_PERCENT_LATIN1 : 0);
    PyObject *pairs = PyList_New(0);
    for (pnl_http_span rest = {data, (size_t)size}; pairs && rest.size > 0 && limit > 0; limit--) {
        pnl_http_span item = take_until(&rest, '&');
        if (item.size > 0 && append_pair(pairs, item, flags) < 0)
            Py_CLEAR(pairs);
    }
    return pairs;
}

static pnl_http_span trimmed(pnl_http_span text)
{
    while (text.size > 0 && Py_ISSPACE(text.data[0]))
        text = (pnl_http_span){text.data + 1, text.size - 1};
    while (text.size > 0 && Py_ISSPACE(text.data[text.size - 1]))
        text.size--;
    return text;
}

static PyObject *as_sent(pnl_http_span text)
{
    return PyUnicode_DecodeUTF8(text.data, (Py_ssize_t)text.size, NULL);
}

static PyObject *cookie_value(pnl_http_span text, PyObject *revive)
{
    if (text.size > 1 && text.data[0] == '"' && text.data[text.size - 1] == '"')
        text = (pnl_http_span){text.data + 1, text.size - 2};
    PyObject *value = pnl_percent_decode(text, PNL_PERCENT_STRICT);
    if (value == NULL && PyErr_ExceptionMatches(PyExc_ValueError)) {
        PyErr_Clear();
        return as_sent(text);
    }
    if (value != NULL && PyUnicode_GET_LENGTH(value) > 1 && PyUnicode_READ_CHAR(value, 0) == 'j' &&
        PyUnicode_READ_CHAR(value, 1) == ':')
        Py_SETREF(value, PyObject_CallOneArg(revive, value));
    return value;
}

static int add_cookie(PyObject *cookies, pnl_http_span item, PyObject *revive)
{
    if (memchr(item.data, '=', item.size) == NULL)
        return 0;
    PyObject *name = as_sent(trimmed(take_until(&item, '=')));
    PyObject *value = name ? cookie_value(trimmed(item), revive) : NULL;
    int status = value && PyDict_SetDefault(cookies, name, value) ? 0 : -1;
    Py_XDECREF(name);
    Py_XDECREF(value);
    return status;
}

static PyObject *read_cookies(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *data;
    Py_ssize_t size;
    PyObject *revive;
    if (!PyArg_ParseTuple(args, "s#O", &data, &size, &revive))
        return NULL;
    PyObject *cookies = PyDict_New();
    for (pnl_http_span rest = {data, (size_t)size}; cookies != NULL && rest.size > 0;) {
        if (add_cookie(cookies, take_until(&rest, ';'), revive) < 0)
            Py_CLEAR(cookies);
    }
    return cookies;
}

static PyObject *decode_component(PyObject *Py_UNUSED(module), PyObject *text)
{
    Py_ssize_t size;
    const char *data = PyUnicode_AsUTF8AndSize(text, &size);
    return data ? pnl_percent_decode((pnl_http_span){data, (size_t)size}, PNL_PERCENT_STRICT)
                : NULL;
}

static bool is_safe(char byte, const char *safe)
{
    return Py_ISALNUM(byte) || (byte > 0 && byte < 127 && strchr(safe, byte) != NULL);
}

static PyObject *percent_encode(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *data, *safe;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "s#s", &data, &size, &safe))
        return NULL;
    char *encoded = PyMem_Calloc((size_t)size, 3), *out = encoded;
    if (encoded == NULL)
        return PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < size; i++) {
        if (is_safe(data[i], safe)) {
            *out++ = data[i];
            continue;
        }
        *out++ = '%';
        *out++ = "0123456789ABCDEF"[(uint8_t)data[i] >> 4];
        *out++ = "0123456789ABCDEF"[data[i] & 15];
    }
    PyObject *text = PyUnicode_DecodeASCII(encoded, out - encoded, NULL);
    PyMem_Free(encoded);
    return text;
}

static PyMethodDef functions[] = {
    {"query_pairs", query_pairs, METH_VARARGS,
     "The decoded (name, value) of each item of a query, up to a limit, in UTF-8 or Latin-1."},
    {"read_cookies", read_cookies, METH_VARARGS,
     "read_cookies(header, revive, /)\n--\n\n"
     "The first value of each name, decoded if it can be. `revive` gets those that begin \"j:\"."},
    {"decode_component", decode_component, METH_O,
     "decode_component(text, /)\n--\n\n"
     "Undo percent-encoding. Raises ValueError for a broken escape, or what is not UTF-8."},
    {"percent_encode", percent_encode, METH_VARARGS,
     "percent_encode(text, safe, /)\n--\n\nEscape all but letters, digits and `safe`."},
    {0},
};

int pnl_url_setup(PyObject *module, pnl_state *Py_UNUSED(state))
{
    return PyModule_AddFunctions(module, functions);
}
