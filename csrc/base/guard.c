/* Finding the lock that covers an object, and holding it. */
#include "base/guard.h"

#include "base/state.h"

#if !PNL_HAS_GIL

/* Python can put anything in some of the fields, even the object itself. */
#define MOST_STEPS 8

PyObject *(*pnl_guard_default)(PyObject *module);

/* 0 for an object that is not ours. */
static uintptr_t rule_of(PyObject *object)
{
    uintptr_t rule = 0;
    for (PyTypeObject *type = Py_TYPE(object); PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE);
         type = type->tp_base) {
        PyObject *module = pnl_type_module(type);
        if (module == NULL || PyModule_GetDef(module) != &pnl_module_definition)
            continue;
        if (pnl_type_token(type) != NULL)
            return (uintptr_t)pnl_type_token(type);
        rule = PNL_SELF;
    }
    return rule;
}

static pnl_cover cover_in(uintptr_t rule)
{
    return rule & ((1 << PNL_COVER_BITS) - 1);
}

static void *field_in(uintptr_t rule, PyObject *object)
{
    return (char *)object + (rule >> PNL_COVER_BITS);
}

/* A new reference, or NULL. A loop may be borrowed by the field, and be on its way out. */
static PyObject *follow(uintptr_t rule, PyObject *object)
{
    PyObject **field = field_in(rule, object);
    if (cover_in(rule) == PNL_FIELD)
        return Py_XNewRef(__atomic_load_n(field, __ATOMIC_ACQUIRE));
    PNL_LOCK_OBJECT(object);
    if (*field != NULL && cover_in(rule_of(*field)) == PNL_OWN_LOCK)
        return PyUnstable_TryIncRef(*field) ? *field : NULL;
    return Py_XNewRef(*field);
}

/* Returns a new reference to the object whose lock it is, and stores that one's rule. */
static PyObject *find_keeper(PyObject *object, uintptr_t *rule)
{
    Py_INCREF(object);
    for (int steps = 0; cover_in(*rule) == PNL_FIELD || cover_in(*rule) == PNL_FLEETING_FIELD;) {
        PyObject *next = ++steps < MOST_STEPS ? follow(*rule, object) : NULL;
        if (next != NULL && (*rule = rule_of(next)) != 0) {
            Py_SETREF(object, next);
        } else {
            Py_XDECREF(next);
            *rule = PNL_SELF;
        }
    }
    return object;
}

void pnl_guard_lock(pnl_guard *guard, PyMutex *mutex)
{
    if (mutex == NULL)
        return;
    if (PyMutex_IsLocked(mutex)) {
        if (pnl_innermost_mutex() == mutex)
            return;
        /* It may be ours, outside the section of a Task's step. CPython would spin before it let
           go of that one, which detaching does at once. */
        PyEval_RestoreThread(PyEval_SaveThread());
    }
    PyCriticalSection_BeginMutex(&guard->section, mutex);
    guard->entered = true;
}

void pnl_guard_enter(pnl_guard *guard, void *object)
{
    uintptr_t rule = rule_of(object);
    if (rule == 0 || cover_in(rule) == PNL_NOTHING)
        return;
    PyObject *keeper = guard->keeper = find_keeper(object, &rule);
    pnl_guard_lock(guard,
                   cover_in(rule) == PNL_OWN_LOCK ? field_in(rule, keeper) : pnl_mutex_of(keeper));
}

void pnl_guard_enter_call(pnl_guard *guard, PyObject *module_or_type, PyObject *argument)
{
    uintptr_t rule = argument ? rule_of(argument) : 0;
    PyObject *keeper = rule ? find_keeper(argument, &rule) : NULL;
    PyObject *module =
        PyType_Check(module_or_type)
            ? PyType_GetModuleByDef((PyTypeObject *)module_or_type, &pnl_module_definition)
            : module_or_type;
    PyObject *loop = cover_in(rule) == PNL_OWN_LOCK ? keeper : pnl_guard_default(module);
    if (loop != NULL)
        pnl_guard_enter(guard, loop);
    Py_XDECREF(keeper);
}

void pnl_guard_leave(pnl_guard *guard)
{
    if (guard->entered)
        PyCriticalSection_End(&guard->section);
    Py_XDECREF(guard->keeper);
}

#endif
