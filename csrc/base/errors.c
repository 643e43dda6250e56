#include "base/errors.h"

#include "base/import.h"

/* Takes the reference to `error`, and returns it or NULL. */
static PyObject *with_text(PyObject *error, const char *attribute, const char *text)
{
    if (error == NULL)
        return NULL;
    PyObject *value = PyUnicode_FromString(text);
    if (value == NULL || PyObject_SetAttrString(error, attribute, value) < 0)
        Py_CLEAR(error);
    Py_XDECREF(value);
    return error;
}

PyObject *pnl_error_new(PyObject *type, const char *code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    PyObject *message = PyUnicode_FromFormatV(format, arguments);
    va_end(arguments);
    if (message == NULL)
        return NULL;
    PyObject *error = PyObject_CallOneArg(type, message);
    Py_DECREF(message);
    return with_text(error, "code", code);
}

PyObject *pnl_os_error_new(int number, const char *syscall, PyObject *path, PyObject *destination)
{
    return pnl_call_python("pynodeloop._errors", "os_error", "isOO", number, syscall,
                           path ? path : Py_None, destination ? destination : Py_None);
}

int pnl_raise(PyObject *error)
{
    if (error != NULL) {
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
        Py_DECREF(error);
    }
    return -1;
}

int pnl_raise_errno(int number, const char *syscall)
{
    return pnl_raise(pnl_os_error_new(number, syscall, NULL, NULL));
}

int pnl_raise_type(const char *argument, const char *expected, PyObject *value)
{
    return pnl_raise(pnl_error_new(PyExc_TypeError, "ERR_INVALID_ARG_TYPE", "%s must be %s, not %s",
                                   argument, expected, Py_TYPE(value)->tp_name));
}

PyObject *pnl_next_outcome(PySendResult status, PyObject *result)
{
    if (status != PYGEN_RETURN || result != Py_None)
        return pnl_yield_or_stop(status, result);
    Py_DECREF(result);
    return NULL;
}

PyObject *pnl_yield_or_stop(PySendResult status, PyObject *result)
{
    if (status != PYGEN_RETURN)
        return result;
    /* From 3.12 every `await` of ours ends here, so this spares a call of the class. */
    PyTypeObject *type = (PyTypeObject *)PyExc_StopIteration;
    PyObject *args = PyTuple_Pack(1, result);
    PyObject *stop = args ? type->tp_new(type, args, NULL) : NULL;
    Py_XDECREF(args);
    if (stop == NULL) {
        Py_DECREF(result);
        return NULL;
    }
    ((PyStopIterationObject *)stop)->value = result;
    PyErr_SetRaisedException(stop);
    return NULL;
}

PyObject *pnl_throw(PyObject *Py_UNUSED(self), PyObject *args)
{
    PyObject *kind, *value = NULL, *traceback = Py_None;
    if (!PyArg_UnpackTuple(args, "throw", 1, 3, &kind, &value, &traceback))
        return NULL;
    if (PyExceptionInstance_Check(kind)) {
        value = kind;
        kind = (PyObject *)Py_TYPE(value);
    } else if (!PyExceptionClass_Check(kind)) {
        pnl_raise_type("error", "an exception", kind);
        return NULL;
    }
    if (PyTraceBack_Check(traceback))
        Py_INCREF(traceback);
    else
        traceback =
            value && PyExceptionInstance_Check(value) ? PyException_GetTraceback(value) : NULL;
    /* PyErr_SetObject would replace its context with whatever the thrower is handling. */
    PyErr_Restore(Py_NewRef(kind), Py_XNewRef(value), traceback);
    return NULL;
}

void pnl_wrap_stray_stop(void)
{
    if (!PyErr_ExceptionMatches(PyExc_StopIteration) &&
        !PyErr_ExceptionMatches(PyExc_StopAsyncIteration))
        return;
    PyObject *stop = PyErr_GetRaisedException();
    PyErr_Format(PyExc_RuntimeError, "reading raised %s", Py_TYPE(stop)->tp_name);
    PyObject *error = PyErr_GetRaisedException();
    PyException_SetCause(error, stop);
    PyErr_SetRaisedException(error);
}
