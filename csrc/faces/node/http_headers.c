/* The headers of an outgoing message, while they can still be changed. */
#include "faces/node/http.h"

static PyObject *key_for(PyObject *name)
{
    pnl_http_span span;
    if (pnl_text_span(name, "a header's name", &span) < 0)
        return NULL;
    if (!pnl_http_is_token(span))
        return PyUnicode_DecodeLatin1(span.data, (Py_ssize_t)span.size, NULL);
    PyObject *key = PyUnicode_New((Py_ssize_t)span.size, 127);
    for (size_t i = 0; key != NULL && i < span.size; i++)
        PyUnicode_1BYTE_DATA(key)[i] = Py_TOLOWER(span.data[i]);
    return key;
}

static int check_line(void *Py_UNUSED(target), pnl_http_span name, pnl_http_span value)
{
    return pnl_http_field_check(name, value);
}

int pnl_headers_set(PyObject **fields, PyObject *name, PyObject *value)
{
    if (pnl_field_visit(name, value, check_line, NULL) < 0)
        return -1;
    if (*fields == NULL) {
        PyObject *empty = PyDict_New();
        if (empty == NULL)
            return -1;
        Py_XSETREF(*fields, empty);
    }
    PyObject *key = key_for(name), *entry = key ? PyTuple_Pack(2, name, value) : NULL;
    int status = entry ? PyDict_SetItem(*fields, key, entry) : -1;
    Py_XDECREF(entry);
    Py_XDECREF(key);
    return status;
}

PyObject *pnl_headers_get(PyObject *fields, PyObject *name)
{
    PyObject *key = key_for(name);
    PyObject *entry = key && fields ? PyDict_GetItemWithError(fields, key) : NULL;
    Py_XDECREF(key);
    if (entry != NULL)
        return PySequence_GetItem(entry, 1);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static int extend(PyObject *list, PyObject *value)
{
    if (PyList_Check(value) || PyTuple_Check(value))
        return PyList_SetSlice(list, PY_SSIZE_T_MAX, PY_SSIZE_T_MAX, value);
    return PyList_Append(list, value);
}

int pnl_headers_append(PyObject **fields, PyObject *name, PyObject *value)
{
    PyObject *earlier = pnl_headers_get(*fields, name);
    if (earlier == NULL)
        return -1;
    PyObject *values = earlier == Py_None ? Py_NewRef(value) : PyList_New(0);
    int status = -1;
    if (values != NULL &&
        (earlier == Py_None || (extend(values, earlier) == 0 && extend(values, value) == 0)))
        status = pnl_headers_set(fields, name, values);
    Py_XDECREF(values);
    Py_DECREF(earlier);
    return status;
}

int pnl_headers_remove(PyObject *fields, PyObject *name)
{
    PyObject *key = key_for(name);
    int status = key == NULL ? -1 : fields ? PyDict_Contains(fields, key) : 0;
    if (status > 0)
        status = PyDict_DelItem(fields, key);
    Py_XDECREF(key);
    return status;
}

static int copy_value(void *dict, PyObject *key, PyObject *entry)
{
    return PyDict_SetItem(dict, key, PyTuple_GET_ITEM(entry, 1));
}

PyObject *pnl_headers_to_dict(PyObject *fields)
{
    PyObject *dict = PyDict_New();
    if (dict != NULL && fields != NULL && pnl_pairs_visit(fields, copy_value, dict) < 0)
        Py_CLEAR(dict);
    return dict;
}

static int write_line(void *head, pnl_http_span name, pnl_http_span value)
{
    return pnl_http_head_add(head, name, value);
}

int pnl_headers_write_one(void *head, PyObject *name, PyObject *value)
{
    return pnl_field_visit(name, value, write_line, head);
}

static int write_entry(void *head, PyObject *Py_UNUSED(key), PyObject *entry)
{
    return pnl_headers_write_one(head, PyTuple_GET_ITEM(entry, 0), PyTuple_GET_ITEM(entry, 1));
}

int pnl_headers_write(PyObject *fields, pnl_http_head *head)
{
    return fields ? pnl_pairs_visit(fields, write_entry, head) : 0;
}

int pnl_headers_build(pnl_http_head *head, int status, PyObject *headers)
{
    if ((status == 0 || pnl_http_head_start(head, status, PNL_HTTP_LITERAL("")) == 0) &&
        pnl_pairs_visit(headers, pnl_headers_write_one, head) == 0)
        return 0;
    pnl_http_head_clear(head);
    return -1;
}
