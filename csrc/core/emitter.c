/* Adding, removing and calling listeners. */
#include "core/emitter.h"

#include "base/errors.h"

#define DEFAULT_MAX_LISTENERS 10

/* The entry of a listener that was added by once(). */
typedef struct {
    PyObject_HEAD
    PyObject *listener;
    bool fired;
} once;

void *pnl_emitter_new(pnl_state *state, PyTypeObject *type)
{
    pnl_emitter *emitter = (pnl_emitter *)type->tp_alloc(type, 0);
    if (emitter != NULL) {
        emitter->state = state;
        emitter->max_listeners = DEFAULT_MAX_LISTENERS;
    }
    return emitter;
}

int pnl_emitter_traverse(pnl_emitter *emitter, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(emitter));
    Py_VISIT(emitter->events);
    Py_VISIT(emitter->dict);
    return 0;
}

int pnl_emitter_clear(pnl_emitter *emitter)
{
    Py_CLEAR(emitter->events);
    Py_CLEAR(emitter->dict);
    return 0;
}

PyObject *pnl_listener_unwrap(pnl_state *state, PyObject *entry)
{
    return Py_IS_TYPE(entry, state->types.Once) ? ((once *)entry)->listener : entry;
}

/* As pnl_listeners_of, but a new reference: the list does not change while that is held. */
static inline PyObject *snapshot(pnl_emitter *emitter, PyObject *event)
{
    if (emitter->events == NULL)
        return NULL;
    PNL_LOCK_OBJECT(emitter);
    return Py_XNewRef(pnl_listeners_of(emitter, event));
}

/* A new reference to the event's list, which no emit() is walking. */
static PyObject *list_to_change(pnl_emitter *emitter, PyObject *event)
{
    if (emitter->events == NULL) {
        PyObject *events = PyDict_New();
        if (events == NULL)
            return NULL;
        Py_XSETREF(emitter->events, events);
    }
    PyObject *old = pnl_listeners_of(emitter, event);
    if (old == NULL ? PyErr_Occurred() != NULL : pnl_is_unique(old))
        return Py_XNewRef(old);
    Py_XINCREF(old);
    /* Not PySequence_List, which leaks on 3.12 when memory runs out. */
    PyObject *list = old ? PyList_GetSlice(old, 0, PY_SSIZE_T_MAX) : PyList_New(0);
    if (list != NULL && PyDict_SetItem(emitter->events, event, list) < 0)
        Py_CLEAR(list);
    Py_XDECREF(old);
    return list;
}

static int announce(pnl_emitter *emitter, PyObject *news, PyObject *event, PyObject *listener)
{
    PyObject *args[] = {event, listener};
    return pnl_emit(emitter, news, args, 2) < 0 ? -1 : 0;
}

static int tell_subtype(pnl_emitter *emitter, PyObject *event, bool added)
{
    return emitter->listeners_changed ? emitter->listeners_changed(emitter, event, added) : 0;
}

static int warn_if_leaking(pnl_emitter *emitter, PyObject *event, Py_ssize_t count)
{
    if (emitter->max_listeners == 0 || count <= emitter->max_listeners || emitter->warned)
        return 0;
    emitter->warned = true;
    return pnl_discard(PyObject_CallFunction(emitter->state->hooks.warn_of_listeners, "OOn",
                                             emitter, event, count));
}

static PyObject *once_new(pnl_state *state, PyObject *listener)
{
    once *entry = (once *)PyType_GenericAlloc(state->types.Once, 0);
    if (entry != NULL)
        entry->listener = Py_NewRef(listener);
    return (PyObject *)entry;
}

/* Returns how many listeners the event then has, or -1. */
static Py_ssize_t insert_entry(pnl_emitter *emitter, PyObject *event, PyObject *entry, bool first)
{
    PNL_LOCK_OBJECT(emitter);
    PyObject *list = list_to_change(emitter, event);
    int status = list ? PyList_Insert(list, first ? 0 : PY_SSIZE_T_MAX, entry) : -1;
    Py_ssize_t count = status == 0 ? PyList_GET_SIZE(list) : -1;
    Py_XDECREF(list);
    return count;
}

/* Or -1. What once() added is there but once, and leaves from the front as emit() goes. */
static Py_ssize_t last_index(pnl_state *state, PyObject *list, PyObject *entry)
{
    Py_ssize_t size = PyList_GET_SIZE(list), index = size - 1;
    if (size > 0 && PyList_GET_ITEM(list, 0) == entry && Py_IS_TYPE(entry, state->types.Once))
        return 0;
    while (index >= 0 && PyList_GET_ITEM(list, index) != entry)
        index--;
    return index;
}

/* Whether two listeners differ, as far as can be told without asking them. */
static bool plainly_differ(PyObject *a, PyObject *b)
{
    if (PyMethod_Check(a) && PyMethod_Check(b))
        return PyMethod_GET_SELF(a) != PyMethod_GET_SELF(b);
    return a != b && PyFunction_Check(a) && PyFunction_Check(b);
}

int pnl_emitter_add(void *object, PyObject *event, PyObject *listener, pnl_listen_flags flags)
{
    pnl_emitter *emitter = object;
    if (!PyCallable_Check(listener))
        return pnl_raise_type("listener", "callable", listener);
    if (announce(emitter, emitter->state->names.newListener, event, listener) < 0)
        return -1;
    PyObject *entry = flags & PNL_ONCE ? once_new(emitter->state, listener) : Py_NewRef(listener);
    Py_ssize_t count = entry ? insert_entry(emitter, event, entry, flags & PNL_PREPEND) : -1;
    Py_XDECREF(entry);
    if (count < 0 || tell_subtype(emitter, event, true) < 0)
        return -1;
    return warn_if_leaking(emitter, event, count);
}

/* 1 if it was there, 0 if not, or -1. */
static int delete_entry(pnl_emitter *emitter, PyObject *event, PyObject *entry)
{
    PNL_LOCK_OBJECT(emitter);
    PyObject *list = list_to_change(emitter, event);
    if (list == NULL)
        return -1;
    Py_ssize_t index = last_index(emitter->state, list, entry);
    int status = index < 0 ? 0 : PyList_SetSlice(list, index, index + 1, NULL);
    if (status == 0 && PyList_GET_SIZE(list) == 0)
        status = PyDict_DelItem(emitter->events, event);
    Py_DECREF(list);
    return status < 0 ? -1 : index >= 0;
}

/* The caller holds `entry`. */
static int remove_entry(pnl_emitter *emitter, PyObject *event, PyObject *entry)
{
    int found = delete_entry(emitter, event, entry);
    if (found <= 0)
        return found;
    if (announce(emitter, emitter->state->names.removeListener, event,
                 pnl_listener_unwrap(emitter->state, entry)) < 0)
        return -1;
    return tell_subtype(emitter, event, false);
}

int pnl_emitter_remove(void *object, PyObject *event, PyObject *listener)
{
    pnl_emitter *emitter = object;
    PyObject *list = snapshot(emitter, event), *entry = NULL;
    if (list == NULL)
        return PyErr_Occurred() ? -1 : 0;
    /* By equality, since each look-up of a method makes a new object. */
    int found = 0;
    for (Py_ssize_t i = PyList_GET_SIZE(list) - 1; found == 0 && i >= 0; i--) {
        if (i < PyList_GET_SIZE(list) &&
            plainly_differ(pnl_listener_unwrap(emitter->state, PyList_GET_ITEM(list, i)), listener))
            continue;
        Py_XSETREF(entry, PySequence_GetItem(list, i));
        found = entry ? PyObject_RichCompareBool(pnl_listener_unwrap(emitter->state, entry),
                                                 listener, Py_EQ)
                      : -1;
    }
    Py_DECREF(list);
    int status = found > 0 ? remove_entry(emitter, event, entry) : found;
    Py_XDECREF(entry);
    return status;
}

static int remove_event(pnl_emitter *emitter, PyObject *event)
{
    PyObject *list = snapshot(emitter, event);
    if (list == NULL)
        return PyErr_Occurred() ? -1 : 0;
    int status = 0;
    for (Py_ssize_t i = PyList_GET_SIZE(list) - 1; status == 0 && i >= 0; i--) {
        PyObject *entry = PySequence_GetItem(list, i);
        status = entry ? remove_entry(emitter, event, entry) : -1;
        Py_XDECREF(entry);
    }
    Py_DECREF(list);
    return status;
}

int pnl_emitter_remove_all(void *object, PyObject *event)
{
    pnl_emitter *emitter = object;
    if (event != NULL)
        return remove_event(emitter, event);
    if (emitter->events == NULL)
        return 0;
    PyObject *events = PyDict_Keys(emitter->events), *last = emitter->state->names.removeListener;
    int status = events ? 0 : -1;
    for (Py_ssize_t i = 0; status == 0 && i < PyList_GET_SIZE(events); i++) {
        if (!pnl_is_name(PyList_GET_ITEM(events, i), last))
            status = remove_event(emitter, PyList_GET_ITEM(events, i));
    }
    Py_XDECREF(events);
    return status < 0 ? -1 : remove_event(emitter, last);
}

static bool take_only_turn(once *entry)
{
    PNL_LOCK_OBJECT(entry);
    bool is_first = !entry->fired;
    entry->fired = true;
    return is_first;
}

static int call_entry(pnl_emitter *emitter, PyObject *event, PyObject *entry, PyObject *const *args,
                      Py_ssize_t count)
{
    if (Py_IS_TYPE(entry, emitter->state->types.Once)) {
        once *wrapper = (once *)entry;
        if (!take_only_turn(wrapper))
            return 0;
        if (remove_entry(emitter, event, entry) < 0)
            return -1;
        entry = wrapper->listener;
    }
    return pnl_callback_run(emitter->state, entry, args, count);
}

int pnl_emit(void *object, PyObject *event, PyObject *const *args, Py_ssize_t count)
{
    pnl_emitter *emitter = object;
    PyObject *list = snapshot(emitter, event);
    if (list == NULL) {
        if (emitter->events != NULL && PyErr_Occurred())
            return -1;
        if (pnl_is_name(event, emitter->state->names.error))
            return pnl_raise_reason(emitter->state, count > 0 ? args[0] : Py_None);
        return 0;
    }
    int status = 0;
    for (Py_ssize_t i = 0; status == 0 && i < PyList_GET_SIZE(list); i++) {
        PyObject *entry = pnl_list_item(list, i);
        status = entry ? call_entry(emitter, event, entry, args, count) : -1;
        Py_XDECREF(entry);
    }
    Py_DECREF(list);
    return status < 0 ? -1 : 1;
}

static int once_traverse(once *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->listener);
    return 0;
}

static int once_clear(once *self)
{
    Py_CLEAR(self->listener);
    return 0;
}

static PyType_Slot slots[] = {
    {Py_tp_dealloc, pnl_object_dealloc},
    {Py_tp_traverse, once_traverse},
    {Py_tp_clear, once_clear},
    {0},
};

static PyType_Spec spec = {
    .name = "pynodeloop._native.Once",
    .basicsize = sizeof(once),
    .flags = PNL_INTERNAL_TYPE_FLAGS | Py_TPFLAGS_HAVE_GC,
    .slots = slots,
};

int pnl_once_setup(PyObject *module, pnl_state *state)
{
    return pnl_type_add(module, &spec, NULL, &state->types.Once);
}
