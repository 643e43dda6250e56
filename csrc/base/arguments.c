#include "base/arguments.h"

#include "base/errors.h"

static int find_keyword(const pnl_signature *signature, PyObject *keyword)
{
    for (int i = 0; signature->names[i] != NULL; i++) {
        if (PyUnicode_CompareWithASCIIString(keyword, signature->names[i]) == 0)
            return i;
    }
    return -1;
}

int pnl_arguments_parse(const pnl_signature *signature, PNL_ARGUMENTS, PyObject **values)
{
    for (Py_ssize_t i = 0; i < count; i++) {
        if (signature->names[i] == NULL) {
            PyErr_Format(PyExc_TypeError, "%s() takes at most %zd arguments (%zd given)",
                         signature->function, i, count);
            return -1;
        }
        values[i] = args[i];
    }
    unsigned seen = (1u << count) - 1;
    for (Py_ssize_t i = 0; keywords != NULL && i < PyTuple_GET_SIZE(keywords); i++) {
        PyObject *keyword = PyTuple_GET_ITEM(keywords, i);
        int index = find_keyword(signature, keyword);
        if (index < count) {
            PyErr_Format(PyExc_TypeError, "%s() got %s argument %R", signature->function,
                         index < 0 ? "an unexpected keyword" : "multiple values for", keyword);
            return -1;
        }
        values[index] = args[count + i];
        seen |= 1u << index;
    }
    for (int i = 0; i < signature->required; i++) {
        if (!(seen & 1u << i)) {
            PyErr_Format(PyExc_TypeError, "%s() is missing its argument '%s'", signature->function,
                         signature->names[i]);
            return -1;
        }
    }
    return 0;
}

PyObject *pnl_tuple_from(PyObject *const *items, Py_ssize_t count)
{
    PyObject *tuple = PyTuple_New(count);
    for (Py_ssize_t i = 0; tuple != NULL && i < count; i++)
        PyTuple_SET_ITEM(tuple, i, Py_NewRef(items[i]));
    return tuple;
}

int pnl_size_parse(PyObject *value, const char *argument, Py_ssize_t *size)
{
    if (!PyIndex_Check(value))
        return pnl_raise_type(argument, "an int", value);
    *size = PyNumber_AsSsize_t(value, NULL);
    if (*size >= 0)
        return 0;
    if (PyErr_Occurred())
        return -1;
    return pnl_raise(pnl_error_new(PyExc_ValueError, "ERR_OUT_OF_RANGE",
                                   "%s must be 0 or more, not %R", argument, value));
}
