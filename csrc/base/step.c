#include "base/step.h"

#include "base/errors.h"

static PyObject *step_send(PyObject *self, PyObject *value)
{
    PyObject *result;
    PySendResult status = PyIter_Send(self, value, &result);
    return pnl_yield_or_stop(status, result);
}

static PyObject *step_throw(pnl_step *self, PyObject *args)
{
    Py_CLEAR(self->waiting);
    return pnl_throw((PyObject *)self, args);
}

static PyObject *step_close(pnl_step *self, PyObject *Py_UNUSED(ignored))
{
    Py_CLEAR(self->waiting);
    Py_RETURN_NONE;
}

PyMethodDef pnl_step_methods[] = {
    {"send", PNL_METHOD(step_send), METH_O, NULL},
    {"throw", PNL_METHOD(step_throw), METH_VARARGS, NULL},
    {"close", PNL_METHOD(step_close), METH_NOARGS, NULL},
    {0},
};
