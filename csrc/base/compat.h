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

/* The same by its text. PyObject_HasAttrString would swallow the exception. */
static inline int pnl_has_attribute_named(PyObject *object, const char *text)
{
    PyObject *name = PyUnicode_InternFromString(text);
    int found = name ? pnl_has_attribute(object, name) : -1;
    Py_XDECREF(name);
    return found;
}

/* A zeroed object that the collector has yet to be shown. No finaliser runs, even on 3.11. */
static inline void *pnl_alloc_untracked(PyTypeObject *type)
{
    bool collects = PY_VERSION_HEX < 0x030C0000 && PyGC_Disable();
    PyObject *object = type->tp_alloc(type, 0);
    if (collects)
        PyGC_Enable();
    if (object != NULL)
        PyObject_GC_UnTrack(object);
    return object;
}

/* Fields of CPython's structs for which its API has nothing, or nothing as quick. */
#define pnl_vectorcall_of(function) (((PyFunctionObject *)(function))->vectorcall)
#define pnl_definition_of(built_in) (((PyCFunctionObject *)(built_in))->m_ml)
#define pnl_member_offset(descriptor) (((PyMemberDescrObject *)(descriptor))->d_member->offset)
#define pnl_errno_of(os_error) (((PyOSErrorObject *)(os_error))->myerrno)
#define pnl_weakref_is_alive(reference) (((PyWeakReference *)(reference))->wr_object != Py_None)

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

/* On the free-threaded 3.13, which lacks what base/guard.h needs, the import turns the GIL on. */
#if defined(Py_GIL_DISABLED) && PY_VERSION_HEX >= 0x030E0000
#define PNL_HAS_GIL false
#define PNL_SLOT_NO_GIL {Py_mod_gil, Py_MOD_GIL_NOT_USED},

/* Between these two no other thread runs Python, as is always so for the holder of a GIL. */
PyAPI_FUNC(void) _PyEval_StopTheWorld(PyInterpreterState *);
PyAPI_FUNC(void) _PyEval_StartTheWorld(PyInterpreterState *);
#define pnl_world_stop() _PyEval_StopTheWorld(PyInterpreterState_Get())
#define pnl_world_start() _PyEval_StartTheWorld(PyInterpreterState_Get())

/* Whether the caller's is the only reference. */
#define pnl_is_unique(object) PyUnstable_Object_IsUniquelyReferenced((PyObject *)(object))
/* A new reference, or NULL with an exception set, though another thread is changing the list. */
#define pnl_list_item(list, index) PyList_GetItemRef(list, index)
/* The switch is the whole process's, and since 3.12 only running Python starts a collection. */
#define pnl_collector_pause() 0

#define pnl_mutex_of(object) (&((PyObject *)(object))->ob_mutex)
#define pnl_type_module(type) (((PyHeapTypeObject *)(type))->ht_module)
#define pnl_type_token(type) (((PyHeapTypeObject *)(type))->ht_token)

/* That of this thread's innermost critical section, or NULL. */
static inline PyMutex *pnl_innermost_mutex(void)
{
    uintptr_t tagged = PyThreadState_Get()->critical_section;
    return tagged == 0 || tagged & 3 ? NULL : ((PyCriticalSection *)tagged)->_cs_mutex;
}

/* For what every thread uses: nobody then writes to its count of references. */
static inline void pnl_make_immortal(void *object)
{
    if (_Py_IsOwnedByCurrentThread(object))
        Py_SET_REFCNT(object, PY_SSIZE_T_MAX);
}
#else
#define PNL_HAS_GIL true
#define PNL_SLOT_NO_GIL
#define pnl_world_stop() ((void)0)
#define pnl_world_start() ((void)0)
#define pnl_is_unique(object) (Py_REFCNT(object) == 1)
#define pnl_list_item(list, index) Py_NewRef(PyList_GET_ITEM(list, index))
#define pnl_collector_pause() PyGC_Disable()

static inline void pnl_make_immortal(void *Py_UNUSED(object))
{
}
#endif

/* For method tables, whose entries all have the one declared signature. */
#define PNL_METHOD(function) ((PyCFunction)(void (*)(void))(function))

#endif
