/* Python 3.11 keeps every Task in a WeakSet, whose two methods in Python are a third of the cost of
   a short Task. These do the same to the same set, and leave it to Python while it is iterated. */
#include "core/task.h"

/* The `self` of both is a tuple of the WeakSet's attributes, and for `add` the new `_remove`. */
enum { DATA, ITERATING, PENDING_REMOVALS, SLOW_REMOVE, SLOW_ADD, REMOVE };

#define PART(index) PyTuple_GET_ITEM(parts, index)

static PyObject *registry_remove(PyObject *parts, PyObject *reference)
{
    if (PySet_GET_SIZE(PART(ITERATING)) > 0)
        return PyObject_CallOneArg(PART(SLOW_REMOVE), reference);
    return PySet_Discard(PART(DATA), reference) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *registry_add(PyObject *parts, PyObject *task)
{
    if (PyList_GET_SIZE(PART(PENDING_REMOVALS)) > 0)
        return PyObject_CallOneArg(PART(SLOW_ADD), task);
    PyObject *reference = PyWeakref_NewRef(task, PART(REMOVE));
    int status = reference ? PySet_Add(PART(DATA), reference) : -1;
    Py_XDECREF(reference);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *weak_set_adder(PyObject *Py_UNUSED(module), PyObject *args)
{
    static PyMethodDef remove = {"_remove", registry_remove, METH_O, NULL};
    static PyMethodDef add = {"add", registry_add, METH_O, NULL};
    PyObject *data, *iterating, *pending, *slow_remove, *slow_add;
    if (!PyArg_ParseTuple(args, "O!O!O!OO", &PySet_Type, &data, &PySet_Type, &iterating,
                          &PyList_Type, &pending, &slow_remove, &slow_add))
        return NULL;
    PyObject *parts = Py_BuildValue("OOOOON", data, iterating, pending, slow_remove, slow_add,
                                    PyCFunction_New(&remove, args));
    PyObject *adder = parts ? PyCFunction_New(&add, parts) : NULL;
    Py_XDECREF(parts);
    return adder;
}

static PyMethodDef functions[] = {
    {"weak_set_adder", weak_set_adder, METH_VARARGS,
     "weak_set_adder(data, iterating, pending_removals, remove, add, /)\n--\n\n"
     "Return a faster add() for the WeakSet that has these attributes."},
    {0},
};

int pnl_task_registry_setup(PyObject *module, pnl_state *Py_UNUSED(state))
{
    return PyModule_AddFunctions(module, functions);
}
