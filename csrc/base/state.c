#include "base/state.h"

int pnl_type_add(PyObject *module, PyType_Spec *spec, void *bases, PyTypeObject **slot)
{
    if (pnl_guard_spec(spec) < 0)
        return -1;
    *slot = (PyTypeObject *)PyType_FromModuleAndSpec(module, spec, bases);
    return *slot && pnl_guard_type(*slot) == 0 ? PyModule_AddType(module, *slot) : -1;
}

int pnl_record_type_add(PyObject *module, PyStructSequence_Desc *fields, PyTypeObject **slot)
{
    *slot = PyStructSequence_NewType(fields);
    return *slot ? PyModule_AddType(module, *slot) : -1;
}

void pnl_object_dealloc(PyObject *object)
{
    PyObject_GC_UnTrack(object);
    /* The trashcan keeps a long chain of objects from overflowing the stack. */
    Py_TRASHCAN_BEGIN(object, pnl_object_dealloc);
    if (Py_TYPE(object)->tp_weaklistoffset != 0)
        PyObject_ClearWeakRefs(object);
    Py_TYPE(object)->tp_clear(object);
    pnl_object_free(object);
    Py_TRASHCAN_END;
}
