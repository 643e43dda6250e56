/* Field lines to and from Python objects. Their text is Latin-1, as in Node. */
#include "faces/node/http.h"

#define NAME_CACHE_SIZE 256
#define LONGEST_CACHED_NAME 40

static PyObject *text_of(pnl_http_span span)
{
    return PyUnicode_DecodeLatin1(span.data, (Py_ssize_t)span.size, NULL);
}

static pnl_http_span span_of(PyObject *latin1)
{
    return (pnl_http_span){PyUnicode_DATA(latin1), (size_t)PyUnicode_GET_LENGTH(latin1)};
}

/* The same few names come with every request, so a recent one is reused, with its hash. */
static PyObject *lower_name(pnl_loop *loop, pnl_http_span name)
{
    size_t slot = (name.size * 31 + (name.data[0] | 32) * 7 + (name.data[name.size / 2] | 32) * 3 +
                   (name.data[name.size - 1] | 32) * 13) %
                  NAME_CACHE_SIZE;
    PyObject *cached = PyList_GET_ITEM(loop->header_names, slot);
    if (cached != Py_None && pnl_http_name_equals(span_of(cached), name))
        return Py_NewRef(cached);
    PyObject *lower = PyUnicode_New((Py_ssize_t)name.size, 127);
    if (lower == NULL)
        return NULL;
    for (size_t i = 0; i < name.size; i++)
        PyUnicode_1BYTE_DATA(lower)[i] = Py_TOLOWER(name.data[i]);
    if (name.size <= LONGEST_CACHED_NAME)
        PyList_SetItem(loop->header_names, (Py_ssize_t)slot, Py_NewRef(lower));
    return lower;
}

/* The value leaves the dict while it grows, since only then can it grow in place. */
static int join_value(PyObject *dict, PyObject *name, PyObject *earlier, PyObject *tail)
{
    PyObject *joined = Py_NewRef(earlier);
    if (tail == NULL || PyDict_SetItem(dict, name, Py_None) < 0)
        Py_CLEAR(joined);
    else
        PyUnicode_Append(&joined, tail);
    int status = joined ? PyDict_SetItem(dict, name, joined) : -1;
    Py_XDECREF(joined);
    Py_XDECREF(tail);
    return status;
}

static int add_distinct(PyObject *dict, PyObject *name, PyObject *value)
{
    PyObject *empty = PyList_New(0), *values = empty ? PyDict_SetDefault(dict, name, empty) : NULL;
    int status = values ? PyList_Append(values, value) : -1;
    Py_XDECREF(empty);
    return status;
}

static int add_joined(PyObject *dict, PyObject *name, PyObject *value)
{
    Py_ssize_t size = PyDict_GET_SIZE(dict);
    PyObject *earlier = PyDict_SetDefault(dict, name, value);
    bool is_first = PyDict_GET_SIZE(dict) > size;
    if (earlier == NULL || (is_first && PyUnicode_GET_LENGTH(name) != sizeof("set-cookie") - 1))
        return earlier ? 0 : -1;
    pnl_http_repeat rule = pnl_http_field_repeat_rule(span_of(name));
    if (rule == PNL_HTTP_REPEAT_LIST)
        return is_first && PyDict_DelItem(dict, name) < 0 ? -1 : add_distinct(dict, name, value);
    if (is_first || rule == PNL_HTTP_REPEAT_KEEP_FIRST)
        return 0;
    const char *format = rule == PNL_HTTP_REPEAT_JOIN_COMMA ? ", %U" : "; %U";
    return join_value(dict, name, earlier, PyUnicode_FromFormat(format, value));
}

static PyObject *gather(pnl_loop *loop, pnl_http_span lines,
                        int (*add)(PyObject *dict, PyObject *name, PyObject *value))
{
    if (loop->header_names == NULL) {
        PyObject *empty = Py_BuildValue("[O]", Py_None);
        PyObject *names = empty ? PySequence_Repeat(empty, NAME_CACHE_SIZE) : NULL;
        Py_XDECREF(empty);
        if (names == NULL)
            return NULL;
        Py_XSETREF(loop->header_names, names);
    }
    PyObject *dict = PyDict_New();
    for (pnl_http_field field; dict != NULL && pnl_http_field_next(&lines, &field);) {
        PyObject *name = lower_name(loop, field.name);
        PyObject *value = name ? text_of(field.value) : NULL;
        if (value == NULL || add(dict, name, value) < 0)
            Py_CLEAR(dict);
        Py_XDECREF(name);
        Py_XDECREF(value);
    }
    return dict;
}

PyObject *pnl_fields_to_dict(pnl_loop *loop, pnl_http_span lines)
{
    return gather(loop, lines, add_joined);
}

PyObject *pnl_fields_to_distinct(pnl_loop *loop, pnl_http_span lines)
{
    return gather(loop, lines, add_distinct);
}

static int append_text(PyObject *list, pnl_http_span span)
{
    PyObject *text = text_of(span);
    int status = text ? PyList_Append(list, text) : -1;
    Py_XDECREF(text);
    return status;
}

PyObject *pnl_fields_to_list(pnl_http_span lines)
{
    PyObject *list = PyList_New(0);
    for (pnl_http_field field; list != NULL && pnl_http_field_next(&lines, &field);) {
        if (append_text(list, field.name) < 0 || append_text(list, field.value) < 0)
            Py_CLEAR(list);
    }
    return list;
}

int pnl_text_span(PyObject *text, const char *argument, pnl_http_span *span)
{
    if (PyBytes_Check(text)) {
        *span = (pnl_http_span){PyBytes_AS_STRING(text), (size_t)PyBytes_GET_SIZE(text)};
        return 0;
    }
    *span = PNL_HTTP_LITERAL("");
    if (!PyUnicode_Check(text))
        return pnl_raise_type(argument, "a str", text);
    if (PyUnicode_KIND(text) != PyUnicode_1BYTE_KIND)
        return pnl_raise(pnl_error_new(PyExc_ValueError, "ERR_INVALID_CHAR",
                                       "%s has characters outside Latin-1: %.100R", argument,
                                       text));
    *span = span_of(text);
    return 0;
}

static int visit_value(pnl_http_span name, PyObject *value, pnl_field_visitor visit, void *target)
{
    int overflow;
    long number = PyLong_CheckExact(value) ? PyLong_AsLongAndOverflow(value, &overflow) : -1;
    if (number >= 0) {
        char digits[PNL_HTTP_DECIMAL_MAX];
        size_t size = pnl_http_decimal_format(digits, (uint64_t)number);
        return visit(target, name, (pnl_http_span){digits, size});
    }
    bool is_number = PyLong_Check(value) || PyFloat_Check(value);
    PyObject *text = is_number ? PyObject_Str(value) : Py_NewRef(value);
    pnl_http_span span;
    int status = text ? pnl_text_span(text, "a header's value", &span) : -1;
    if (status == 0)
        status = visit(target, name, span);
    Py_XDECREF(text);
    return status;
}

int pnl_field_visit(PyObject *name, PyObject *value, pnl_field_visitor visit, void *target)
{
    pnl_http_span span;
    if (pnl_text_span(name, "a header's name", &span) < 0)
        return -1;
    if (!PyList_Check(value) && !PyTuple_Check(value))
        return visit_value(span, value, visit, target);
    PNL_LOCK_IF_LIST(value);
    for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(value); i++) {
        PyObject *item = Py_NewRef(PySequence_Fast_GET_ITEM(value, i));
        int status = visit_value(span, item, visit, target);
        Py_DECREF(item);
        if (status < 0)
            return -1;
    }
    return 0;
}

static int visit_held(PyObject *name, PyObject *value, pnl_pair_visitor visit, void *target)
{
    Py_INCREF(name);
    Py_INCREF(value);
    int status = visit(target, name, value);
    Py_DECREF(name);
    Py_DECREF(value);
    return status;
}

static int visit_items(PyObject *items, pnl_pair_visitor visit, void *target)
{
    int status = 0;
    for (Py_ssize_t i = 0; status == 0 && i < PyTuple_GET_SIZE(items); i++) {
        PyObject *item = PyTuple_GET_ITEM(items, i);
        PNL_LOCK_IF_LIST(item);
        if ((PyTuple_Check(item) || PyList_Check(item)) && PySequence_Fast_GET_SIZE(item) == 2)
            status = visit_held(PySequence_Fast_GET_ITEM(item, 0),
                                PySequence_Fast_GET_ITEM(item, 1), visit, target);
        else if (++i < PyTuple_GET_SIZE(items))
            status = visit(target, item, PyTuple_GET_ITEM(items, i));
        else
            status = pnl_raise(pnl_error_new(PyExc_ValueError, "ERR_INVALID_ARG_VALUE",
                                             "headers has no value for %.100R", item));
    }
    return status;
}

int pnl_pairs_visit(PyObject *headers, pnl_pair_visitor visit, void *target)
{
    if (PyDict_CheckExact(headers)) {
        PyObject *name, *value;
        PNL_LOCK_OBJECT(headers);
        for (Py_ssize_t position = 0; PyDict_Next(headers, &position, &name, &value);) {
            if (visit_held(name, value, visit, target) < 0)
                return -1;
        }
        return 0;
    }
    bool is_list = PyList_Check(headers) || PyTuple_Check(headers);
    int fits = is_list ? 1 : pnl_has_attribute_named(headers, "items");
    if (fits <= 0)
        return fits < 0 ? -1 : pnl_raise_type("headers", "a mapping or a list", headers);
    PyObject *list = is_list ? Py_NewRef(headers) : PyMapping_Items(headers);
    PyObject *items = list ? PySequence_Tuple(list) : NULL;
    int status = items ? visit_items(items, visit, target) : -1;
    Py_XDECREF(items);
    Py_XDECREF(list);
    return status;
}
