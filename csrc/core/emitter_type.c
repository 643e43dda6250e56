/* EventEmitter as Python sees it. */
#include "base/arguments.h"
#include "base/errors.h"
#include "core/emitter.h"

static PyObject *emitter_new(PyTypeObject *type, PyObject *Py_UNUSED(args), PyObject *Py_UNUSED(kw))
{
    pnl_state *state = pnl_state_of_type(type);
    return state ? pnl_emitter_new(state, type) : NULL;
}

/* `bound` is (emitter, event, flags). */
static PyObject *decorate(PyObject *bound, PyObject *listener)
{
    PNL_GUARD(PyTuple_GET_ITEM(bound, 0));
    pnl_listen_flags flags = (pnl_listen_flags)PyLong_AsLong(PyTuple_GET_ITEM(bound, 2));
    if (pnl_emitter_add(PyTuple_GET_ITEM(bound, 0), PyTuple_GET_ITEM(bound, 1), listener, flags) <
        0)
        return NULL;
    return Py_NewRef(listener);
}

static PyMethodDef decorator = {"listen", decorate, METH_O, "Add the function as a listener."};

static PyObject *add(pnl_emitter *self, PNL_ARGUMENTS, const char *name, pnl_listen_flags flags)
{
    const pnl_signature signature = {name, 1, {"event", "listener"}};
    PyObject *values[2] = {0};
    if (pnl_arguments_parse(&signature, args, count, keywords, values) < 0)
        return NULL;
    if (values[1] != NULL)
        return pnl_emitter_add(self, values[0], values[1], flags) < 0 ? NULL : Py_NewRef(self);
    PyObject *bound = Py_BuildValue("OOi", self, values[0], flags);
    PyObject *function = bound ? PyCFunction_New(&decorator, bound) : NULL;
    Py_XDECREF(bound);
    return function;
}

static PyObject *emitter_on(pnl_emitter *self, PNL_ARGUMENTS)
{
    return add(self, args, count, keywords, "on", PNL_APPEND);
}

static PyObject *emitter_once(pnl_emitter *self, PNL_ARGUMENTS)
{
    return add(self, args, count, keywords, "once", PNL_ONCE);
}

static PyObject *emitter_prepend(pnl_emitter *self, PNL_ARGUMENTS)
{
    return add(self, args, count, keywords, "prepend_listener", PNL_PREPEND);
}

static PyObject *emitter_prepend_once(pnl_emitter *self, PNL_ARGUMENTS)
{
    return add(self, args, count, keywords, "prepend_once_listener", PNL_PREPEND | PNL_ONCE);
}

static PyObject *emitter_off(pnl_emitter *self, PNL_ARGUMENTS)
{
    static const pnl_signature signature = {"off", 2, {"event", "listener"}};
    PyObject *values[2];
    if (pnl_arguments_parse(&signature, args, count, keywords, values) < 0 ||
        pnl_emitter_remove(self, values[0], values[1]) < 0)
        return NULL;
    return Py_NewRef(self);
}

static PyObject *emitter_remove_all(pnl_emitter *self, PNL_ARGUMENTS)
{
    static const pnl_signature signature = {"remove_all_listeners", 0, {"event"}};
    PyObject *event = NULL;
    if (pnl_arguments_parse(&signature, args, count, keywords, &event) < 0 ||
        pnl_emitter_remove_all(self, pnl_given(event) ? event : NULL) < 0)
        return NULL;
    return Py_NewRef(self);
}

static PyObject *emitter_emit(pnl_emitter *self, PyObject *const *args, Py_ssize_t count)
{
    if (count == 0) {
        PyErr_SetString(PyExc_TypeError, "emit() is missing its argument 'event'");
        return NULL;
    }
    int heard = pnl_emit(self, args[0], args + 1, count - 1);
    return heard < 0 ? NULL : Py_NewRef(heard ? Py_True : Py_False);
}

static PyObject *emitter_listeners(pnl_emitter *self, PyObject *event)
{
    PNL_LOCK_OBJECT(self);
    PyObject *entries = Py_XNewRef(pnl_listeners_of(self, event));
    if (entries == NULL)
        return PyErr_Occurred() ? NULL : PyList_New(0);
    PyObject *listeners = PyList_GetSlice(entries, 0, PY_SSIZE_T_MAX);
    for (Py_ssize_t i = 0; listeners != NULL && i < PyList_GET_SIZE(listeners); i++) {
        PyObject *listener = pnl_listener_unwrap(self->state, PyList_GET_ITEM(listeners, i));
        PyList_SetItem(listeners, i, Py_NewRef(listener));
    }
    Py_DECREF(entries);
    return listeners;
}

static PyObject *emitter_listener_count(pnl_emitter *self, PyObject *event)
{
    PNL_LOCK_OBJECT(self);
    PyObject *entries = pnl_listeners_of(self, event);
    return PyErr_Occurred() ? NULL : PyLong_FromSsize_t(entries ? PyList_GET_SIZE(entries) : 0);
}

static PyObject *emitter_event_names(pnl_emitter *self, PyObject *Py_UNUSED(ignored))
{
    PNL_LOCK_OBJECT(self);
    return self->events ? PyDict_Keys(self->events) : PyList_New(0);
}

static PyObject *emitter_set_max(pnl_emitter *self, PyObject *value)
{
    Py_ssize_t most;
    if (pnl_size_parse(value, "count", &most) < 0)
        return NULL;
    self->max_listeners = (int)Py_MIN(most, INT_MAX);
    return Py_NewRef(self);
}

static PyObject *emitter_get_max(pnl_emitter *self, PyObject *Py_UNUSED(ignored))
{
    return PyLong_FromLong(self->max_listeners);
}

static PyMethodDef methods[] = {
    {"on", PNL_METHOD(emitter_on), PNL_FASTCALL,
     "on($self, event, listener=...)\n--\n\n"
     "Add a listener and return self. Without one, return a decorator."},
    {"add_listener", PNL_METHOD(emitter_on), PNL_FASTCALL,
     "add_listener($self, event, listener=...)\n--\n\nThe same as on()."},
    {"once", PNL_METHOD(emitter_once), PNL_FASTCALL,
     "once($self, event, listener=...)\n--\n\nAs on(), for the next emit only."},
    {"prepend_listener", PNL_METHOD(emitter_prepend), PNL_FASTCALL,
     "prepend_listener($self, event, listener=...)\n--\n\nAs on(), ahead of the others."},
    {"prepend_once_listener", PNL_METHOD(emitter_prepend_once), PNL_FASTCALL,
     "prepend_once_listener($self, event, listener=...)\n--\n\nAs once(), ahead of the others."},
    {"off", PNL_METHOD(emitter_off), PNL_FASTCALL,
     "off($self, event, listener)\n--\n\nRemove the listener's last registration. Returns self."},
    {"remove_listener", PNL_METHOD(emitter_off), PNL_FASTCALL,
     "remove_listener($self, event, listener)\n--\n\nThe same as off()."},
    {"remove_all_listeners", PNL_METHOD(emitter_remove_all), PNL_FASTCALL,
     "remove_all_listeners($self, event=None)\n--\n\nRemove the listeners of one event, or of all. "
     "Returns self."},
    {"emit", PNL_METHOD(emitter_emit), METH_FASTCALL,
     "emit($self, event, /, *args)\n--\n\n"
     "Call the listeners in order, and say whether there were any. An unheard 'error' raises."},
    {"listeners", PNL_METHOD(emitter_listeners), METH_O,
     "listeners($self, event, /)\n--\n\nA list of the event's listeners."},
    {"listener_count", PNL_METHOD(emitter_listener_count), METH_O,
     "listener_count($self, event, /)\n--\n\nHow many listeners the event has."},
    {"event_names", PNL_METHOD(emitter_event_names), METH_NOARGS,
     "event_names($self, /)\n--\n\nA list of the events that have listeners."},
    {"set_max_listeners", PNL_METHOD(emitter_set_max), METH_O,
     "set_max_listeners($self, count, /)\n--\n\n"
     "Warn of a leak when an event has more listeners; 0 never warns. Returns self."},
    {"get_max_listeners", PNL_METHOD(emitter_get_max), METH_NOARGS,
     "get_max_listeners($self, /)\n--\n\nThe limit of set_max_listeners(), at first 10."},
    {0},
};

static PyMemberDef members[] = {
    {"__dictoffset__", T_PYSSIZET, offsetof(pnl_emitter, dict), READONLY, NULL},
    {"__weaklistoffset__", T_PYSSIZET, offsetof(pnl_emitter, weak_references), READONLY, NULL},
    {0},
};

static PyGetSetDef properties[] = {
    {"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict, NULL, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "EventEmitter()\n--\n\nCalls listeners, in the order added, for named events."},
    {Py_tp_new, emitter_new},
    {Py_tp_dealloc, pnl_object_dealloc},
    {Py_tp_traverse, pnl_emitter_traverse},
    {Py_tp_clear, pnl_emitter_clear},
    {Py_tp_methods, methods},
    {Py_tp_members, members},
    {Py_tp_getset, properties},
    PNL_LOCKS_ITSELF,
};

static PyType_Spec spec = {
    .name = "pynodeloop.events.EventEmitter",
    .basicsize = sizeof(pnl_emitter),
    .flags = PNL_TYPE_FLAGS | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .slots = slots,
};

int pnl_emitter_setup(PyObject *module, pnl_state *state)
{
    if (pnl_once_setup(module, state) < 0)
        return -1;
    return pnl_type_add(module, &spec, NULL, &state->types.Emitter);
}
