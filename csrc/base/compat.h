/* Python.h, and every difference between the supported versions of CPython. */
#ifndef PNL_COMPAT_H
#define PNL_COMPAT_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdbool.h>
#include <structmember.h>

#define PNL_HAS_EAGER_TASKS (PY_VERSION_HEX >= 0x030C0000)

#if PY_VERSION_HEX < 0x030C0000
static inline PyObject *PyErr_GetRaisedException(void)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    if (type == NULL)
        return NULL;
    PyErr_NormalizeException(&type, &value, &traceback);
    if (traceback != NULL)
        PyException_SetTraceback(value, traceback);
    Py_DECREF(type);
    Py_XDECREF(traceback);
    return value;
}

static inline void PyErr_SetRaisedException(PyObject *error)
{
    if (error == NULL)
        PyErr_Clear();
    else
        PyErr_Restore(Py_NewRef(Py_TYPE(error)), error, PyException_GetTraceback(error));
}

#define PNL_SLOT_ONE_INTERPRETER
/* Where a Python class with a __weakref__ slot keeps it: later, in front of the object. */
#define PNL_INLINE_WEAK_LIST PyObject *weak_list;
#else
#define PNL_INLINE_WEAK_LIST
#define PNL_SLOT_ONE_INTERPRETER                                                                   \
    {Py_mod_multiple_interpreters, Py_MOD_MULTIPLE_INTERPRETERS_NOT_SUPPORTED},
#endif

#if PY_VERSION_HEX < 0x030D0000
#define PyObject_GetOptionalAttr _PyObject_LookupAttr
#define Py_IsFinalizing _Py_IsFinalizing
#endif

/* 1, 0, or -1 with an exception set. */
static inline int pnl_has_attribute(PyObject *object, PyObject *name)
{
    PyObject *value;
    int found = PyObject_GetOptionalAttr(object, name, &value);
    Py_XDECREF(value);
    return found;
}

/* An empty named tuple that may become part of a cycle. Older versions hide it from the collector.
 */
static inline PyObject *pnl_record_new(PyTypeObject *type)
{
    PyObject *record = PyStructSequence_New(type);
    if (record != NULL && !PyObject_GC_IsTracked(record))
        PyObject_GC_Track(record);
    return record;
}

/* Borrowed; NULL in a thread that has never used a context variable. */
static inline PyObject *pnl_context_current(void)
{
    return PyThreadState_Get()->context;
}

/* Whether the interpreter has no other thread that could want the GIL. It may change at once. */
static inline bool pnl_thread_is_alone(void)
{
    const volatile PyThreadState *thread = PyThreadState_Get();
    return thread->prev == NULL && thread->next == NULL;
}

/* Whether another thread is running Python, or holding the GIL in C. It may change at once. */
static inline bool pnl_thread_is_attached(const volatile PyThreadState *thread)
{
#if PY_VERSION_HEX < 0x030C0000
    return _PyThreadState_UncheckedGet() == thread;
#elif PY_VERSION_HEX < 0x030D0000
    return thread->_status.active;
#else
    return thread->state == 1; /* _Py_THREAD_ATTACHED */
#endif
}

/* Between these two no other thread runs Python, as is always so for the holder of a GIL. */
#ifdef Py_GIL_DISABLED
PyAPI_FUNC(void) _PyEval_StopTheWorld(PyInterpreterState *);
PyAPI_FUNC(void) _PyEval_StartTheWorld(PyInterpreterState *);
#define PNL_HAS_GIL false
#define pnl_world_stop() _PyEval_StopTheWorld(PyInterpreterState_Get())
#define pnl_world_start() _PyEval_StartTheWorld(PyInterpreterState_Get())
#else
#define PNL_HAS_GIL true
#define pnl_world_stop() ((void)0)
#define pnl_world_start() ((void)0)
#endif

/* For method tables, whose entries all have the one declared signature. */
#define PNL_METHOD(function) ((PyCFunction)(void (*)(void))(function))

#endif
