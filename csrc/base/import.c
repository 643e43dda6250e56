#include "base/import.h"

/* An import statement takes a microsecond even for a module that is loaded. */
static PyObject *find_module(const char *text)
{
    PyObject *name = PyUnicode_FromString(text);
    PyObject *module = name ? PyImport_GetModule(name) : NULL;
    if (module == NULL && !PyErr_Occurred())
        module = PyImport_Import(name);
    Py_XDECREF(name);
    return module;
}

PyObject *pnl_call_python(const char *module, const char *function, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    PyObject *arguments = Py_VaBuildValue(format, values);
    va_end(values);
    PyObject *imported = arguments ? find_module(module) : NULL;
    /* Python's type cache would keep each fresh copy of the name. */
    PyObject *name = imported ? PyUnicode_InternFromString(function) : NULL;
    PyObject *callable = name ? PyObject_GetAttr(imported, name) : NULL;
    PyObject *result = callable ? PyObject_CallObject(callable, arguments) : NULL;
    Py_XDECREF(callable);
    Py_XDECREF(name);
    Py_XDECREF(imported);
    Py_XDECREF(arguments);
    return result;
}

PyObject *pnl_call_method(void *object, PyObject *name, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    PyObject *arguments = Py_VaBuildValue(format, values);
    va_end(values);
    PyObject *method = arguments ? PyObject_GetAttr(object, name) : NULL;
    PyObject *result = method ? PyObject_CallObject(method, arguments) : NULL;
    Py_XDECREF(method);
    Py_XDECREF(arguments);
    return result;
}
