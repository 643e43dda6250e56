/* Putting a guard on every way in from Python, so that no new method can be without one.

   CPython calls a C function with nothing to say which one it is. So each is replaced, in its own
   table, by one of many numbered stand-ins. Python sees the same built-in objects as ever. */
#include "base/guard.h"

#include "base/state.h"

#if !PNL_HAS_GIL

/* Every method and slot takes at most four words and gives one, all in registers. */
typedef void *(*function)(PyObject *, void *, void *, void *);

typedef struct {
    function original;
    int convention; /* the METH_ flags if `self` is a module or a type, and otherwise 0 */
} entry;

#define MOST_ENTRIES 1024
static entry entries[MOST_ENTRIES];
static size_t entry_count;

/* These are safe from any thread as they are, and must not wait for a busy loop. */
static const char *const unguarded[] = {
    "call_soon_threadsafe", "is_running", "time", "_is_inherited", "_thread_id", "__dict__",
};

static PyObject *first_argument(int convention, void *args, void *count)
{
    if (convention & METH_FASTCALL)
        return count != NULL ? *(PyObject **)args : NULL;
    if (convention & METH_VARARGS)
        return PyTuple_GET_SIZE(args) > 0 ? PyTuple_GET_ITEM(args, 0) : NULL;
    return convention & METH_O ? args : NULL;
}

static __attribute__((noinline)) void *call(PyObject *self, void *second, void *third, void *fourth,
                                            const entry *target)
{
    PNL_UNTIL_BLOCK_ENDS guard = {0};
    if (target->convention == 0)
        pnl_guard_enter(&guard, self);
    else
        pnl_guard_enter_call(&guard, self, first_argument(target->convention, second, third));
    return target->original(self, second, third, fourth);
}

/* clang-format off */
#define EIGHT(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define SIXTY_FOUR(X, n) EIGHT(X, n##0) EIGHT(X, n##1) EIGHT(X, n##2) EIGHT(X, n##3)               \
                         EIGHT(X, n##4) EIGHT(X, n##5) EIGHT(X, n##6) EIGHT(X, n##7)
#define HALF(X, n) SIXTY_FOUR(X, n##0) SIXTY_FOUR(X, n##1) SIXTY_FOUR(X, n##2) SIXTY_FOUR(X, n##3) \
                   SIXTY_FOUR(X, n##4) SIXTY_FOUR(X, n##5) SIXTY_FOUR(X, n##6) SIXTY_FOUR(X, n##7)
#define EACH_OCTAL_NUMBER(X) HALF(X, 00) HALF(X, 01)

#define DEFINE(n)                                                                                  \
    static void *guarded_##n(PyObject *self, void *second, void *third, void *fourth)              \
    {                                                                                              \
        return call(self, second, third, fourth, &entries[n]);                                     \
    }
#define NAME(n) guarded_##n,

EACH_OCTAL_NUMBER(DEFINE)
static const function stand_ins[MOST_ENTRIES] = {EACH_OCTAL_NUMBER(NAME)};
/* clang-format on */

static bool needs_guard(const char *name)
{
    for (size_t i = 0; i < Py_ARRAY_LENGTH(unguarded); i++) {
        if (strcmp(name, unguarded[i]) == 0)
            return false;
    }
    return true;
}

/* Types share tables, and a second import finds them done. */
static int replace(void *place, int convention)
{
    function original;
    memcpy(&original, place, sizeof(original));
    size_t i = 0;
    while (i < entry_count && stand_ins[i] != original &&
           (entries[i].original != original || entries[i].convention != convention))
        i++;
    if (i == MOST_ENTRIES) {
        PyErr_SetString(PyExc_SystemError, "the extension has more functions than stand-ins");
        return -1;
    }
    if (i == entry_count)
        entries[entry_count++] = (entry){original, convention};
    memcpy(place, &stand_ins[i], sizeof(original));
    return 0;
}

static int guard_methods(PyMethodDef *method)
{
    for (; method->ml_name != NULL; method++) {
        if (needs_guard(method->ml_name) && !(method->ml_flags & METH_STATIC) &&
            replace(&method->ml_meth, method->ml_flags & METH_CLASS ? method->ml_flags : 0) < 0)
            return -1;
    }
    return 0;
}

static PyObject *get_property(PyObject *self, void *closure)
{
    PyGetSetDef *original = closure;
    PNL_GUARD(self);
    return original->get(self, original->closure);
}

static int set_property(PyObject *self, PyObject *value, void *closure)
{
    PyGetSetDef *original = closure;
    PNL_GUARD(self);
    return original->set(self, value, original->closure);
}

/* Types are never freed without a GIL, so neither are these. */
static PyGetSetDef *new_property(PyGetSetDef model)
{
    PyGetSetDef *property = PyMem_RawMalloc(sizeof(model));
    if (property == NULL)
        return (PyGetSetDef *)PyErr_NoMemory();
    *property = model;
    return property;
}

static int guard_properties(PyGetSetDef *property)
{
    for (; property->name != NULL; property++) {
        if (!needs_guard(property->name) || property->get == get_property)
            continue;
        PyGetSetDef *original = new_property(*property);
        if (original == NULL)
            return -1;
        property->get = get_property;
        property->set = original->set ? set_property : NULL;
        property->closure = original;
    }
    return 0;
}

static int guard_slot(PyType_Slot *slot)
{
    switch (slot->slot) {
    case Py_tp_methods:
        return guard_methods(slot->pfunc);
    case Py_tp_getset:
        return guard_properties(slot->pfunc);
    case Py_tp_new:
        return replace(&slot->pfunc, METH_VARARGS);
    case Py_tp_init:
    case Py_tp_call:
    case Py_tp_repr:
    case Py_tp_iter:
    case Py_tp_iternext:
    case Py_am_aiter:
    case Py_am_anext:
    case Py_am_await:
    case Py_am_send:
        return slot->pfunc == (void *)PyObject_SelfIter ? 0 : replace(&slot->pfunc, 0);
    default:
        return 0;
    }
}

int pnl_guard_spec(PyType_Spec *spec)
{
    for (PyType_Slot *slot = spec->slots; slot->slot != 0; slot++) {
        if (guard_slot(slot) < 0)
            return -1;
    }
    return 0;
}

static PyObject *get_member(PyObject *self, void *member)
{
    PNL_GUARD(self);
    return PyMember_GetOne((const char *)self, member);
}

static int set_member(PyObject *self, PyObject *value, void *member)
{
    PNL_GUARD(self);
    return PyMember_SetOne((char *)self, member, value);
}

int pnl_guard_type(PyTypeObject *type)
{
    for (PyMemberDef *member = type->tp_members; member && member->name != NULL; member++) {
        if ((member->type != T_OBJECT && member->type != T_OBJECT_EX) || !needs_guard(member->name))
            continue;
        PyGetSetDef *property =
            new_property((PyGetSetDef){member->name, get_member, set_member, member->doc, member});
        PyObject *descriptor = property ? PyDescr_NewGetSet(type, property) : NULL;
        int status =
            descriptor ? PyDict_SetItemString(type->tp_dict, member->name, descriptor) : -1;
        Py_XDECREF(descriptor);
        if (status < 0)
            return -1;
    }
    PyType_Modified(type);
    return 0;
}

int pnl_guard_functions(PyObject *dict)
{
    PyObject *value;
    for (Py_ssize_t position = 0; PyDict_Next(dict, &position, NULL, &value);) {
        PyMethodDef *method = PyCFunction_Check(value) ? pnl_definition_of(value) : NULL;
        if (method != NULL && replace(&method->ml_meth, method->ml_flags) < 0)
            return -1;
    }
    return 0;
}

#endif
