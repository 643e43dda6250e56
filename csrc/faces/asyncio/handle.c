#include "faces/asyncio/handle.h"

static bool is_weakly_held(PyObject *object)
{
    return *(PyObject **)((char *)object + Py_TYPE(object)->tp_weaklistoffset) != NULL;
}

static bool is_shared(pnl_aio_handle *self)
{
    return is_weakly_held((PyObject *)self) || !pnl_is_unique(self);
}

/* Every caller does, but another thread's call_soon_threadsafe(). */
#if PNL_HAS_GIL
#define holds_lock(loop) true
#else
#define holds_lock(loop) (pnl_innermost_mutex() == &(loop)->core.lock)
#endif

static pnl_aio_handle *allocate(pnl_aio_loop *loop, PyTypeObject *type)
{
    pnl_aio_handle *self = type == loop->core.state->types.AsyncioHandle && holds_lock(loop)
                               ? pnl_spares_take(&loop->core.spare_ready)
                               : NULL;
    if (self == NULL && (self = PyObject_GC_New(pnl_aio_handle, type)) != NULL)
        memset(&self->args, 0, (size_t)type->tp_basicsize - sizeof(PyObject));
    return self;
}

pnl_aio_handle *pnl_aio_handle_new(pnl_aio_loop *loop, PyTypeObject *type, PyObject *const *args,
                                   Py_ssize_t count, PyObject *context)
{
    pnl_aio_handle *self = allocate(loop, type);
    if (self == NULL)
        return NULL;
    self->callback = Py_NewRef(args[0]);
    self->cancelled = Py_NewRef(Py_False);
    self->loop = Py_NewRef(loop);
    self->repr = Py_NewRef(Py_None);
    self->source_traceback = Py_NewRef(Py_None);
    self->context = pnl_given(context) ? Py_NewRef(context) : NULL;
    /* The check comes last, since allocating can run a finaliser that closes the loop. */
    if ((self->args = pnl_tuple_from(args + 1, count - 1)) == NULL ||
        (self->context == NULL && pnl_context_capture(&self->context) < 0) ||
        pnl_aio_check(loop) < 0)
        Py_CLEAR(self);
    return self;
}

pnl_aio_handle *pnl_aio_handle_parse(pnl_aio_loop *loop, PyTypeObject *type, const char *method,
                                     PNL_ARGUMENTS)
{
    PyObject *values[2] = {0};
    if (count > 0 && pnl_only_context_named(keywords)) {
        values[1] = args[count];
    } else if (count == 0 || keywords != NULL) {
        const pnl_signature signature = {method, 1, {"callback", "context"}};
        /* Only the callback is positional; the keywords' values follow the last argument. */
        PyObject *const *tail = count ? args + count - 1 : args;
        if (pnl_arguments_parse(&signature, tail, count > 0, keywords, values) < 0)
            return NULL;
    }
    PyObject *place = NULL;
    if (pnl_aio_debugs(loop) && !(place = PyObject_CallMethod((PyObject *)loop, "_vet", "Os",
                                                              count ? args[0] : values[0], method)))
        return NULL;
    pnl_aio_handle *self =
        pnl_aio_handle_new(loop, type, count ? args : values, Py_MAX(count, 1), values[1]);
    if (self != NULL && place != NULL)
        Py_SETREF(self->source_traceback, Py_NewRef(place));
    Py_XDECREF(place);
    return self;
}

void pnl_aio_handle_release(pnl_aio_handle *self)
{
    if (is_shared(self) && !PyObject_GC_IsTracked((PyObject *)self))
        PyObject_GC_Track(self);
    Py_DECREF(self);
}

static PyObject *get_context(pnl_aio_handle *self, void *Py_UNUSED(closure))
{
    if (self->context == NULL)
        self->context = PyContext_New();
    return Py_XNewRef(self->context);
}

static int set_context(pnl_aio_handle *self, PyObject *context, void *Py_UNUSED(closure))
{
    Py_XSETREF(self->context, Py_XNewRef(context));
    return 0;
}

/* asyncio's exception handler enters the handle's context itself, so it is called afterwards. */
static int call(pnl_loop *loop, PyObject *callback, PyObject *args)
{
    pnl_span span;
    pnl_span_begin(&span, callback);
    PyObject *result =
        PyObject_Vectorcall(callback, &PyTuple_GET_ITEM(args, 0), PyTuple_GET_SIZE(args), NULL);
    pnl_span_end(&span);
    if (result != NULL || pnl_is_exit(PyErr_Occurred()))
        return pnl_discard(result);
    Py_XSETREF(((pnl_aio_loop *)loop)->failure, PyErr_GetRaisedException());
    return 0;
}

static int report(pnl_loop *loop, PyObject *handle, PyObject *error)
{
    return pnl_discard(pnl_aio_call(loop, "_callback_failed", handle, error));
}

static int run_in_python(pnl_loop *loop, PyObject *handle, PyObject *Py_UNUSED(argument))
{
    return pnl_discard(
        PyObject_CallMethodOneArg((PyObject *)loop, loop->state->names._run_handle, handle));
}

static void run_foreign(pnl_loop *loop, PyObject *handle)
{
    pnl_invoke_only(loop, NULL, run_in_python, handle, NULL);
    Py_DECREF(handle);
}

static bool is_ordinary(const pnl_aio_handle *self)
{
    return self->cancelled == Py_False && self->callback != NULL && self->args != NULL &&
           PyTuple_CheckExact(self->args) &&
           (self->context == NULL || PyContext_CheckExact(self->context));
}

static void run_callback(pnl_aio_loop *loop, pnl_aio_handle *self)
{
    /* Whoever holds the handle may run it again, or ask what it left in its context. */
    if (self->context == NULL && !pnl_is_unique(self) && pnl_discard(get_context(self, NULL)) < 0) {
        pnl_report(&loop->core);
        return;
    }
    PyObject *callback = Py_NewRef(self->callback), *args = Py_NewRef(self->args);
    if (PNL_TRACING)
        pnl_trace_source("asyncio", false);
    pnl_invoke_only(&loop->core, self->context, call, callback, args);
    Py_DECREF(callback);
    Py_DECREF(args);
    PyObject *error = loop->failure;
    if (error != NULL) {
        loop->failure = NULL;
        pnl_invoke_only(&loop->core, NULL, report, (PyObject *)self, error);
        Py_DECREF(error);
    }
}

static void run(pnl_loop *core, PyObject *handle)
{
    pnl_aio_loop *loop = (pnl_aio_loop *)core;
    pnl_aio_handle *self = (pnl_aio_handle *)handle;
    if (is_ordinary(self) && !pnl_aio_debugs(loop))
        run_callback(loop, self);
    else if (self->cancelled != Py_True)
        pnl_invoke_only(core, NULL, run_in_python, handle, NULL);
    if (is_shared(self) || !core->open || !Py_IS_TYPE(self, core->state->types.AsyncioHandle)) {
        pnl_aio_handle_release(self);
        return;
    }
    PyObject_GC_UnTrack(self);
    pnl_aio_handle_clear(self);
    pnl_spares_put(&loop->core.spare_ready, self);
}

int pnl_aio_handle_queue_now(pnl_aio_loop *loop, PyObject *handle)
{
    pnl_state *state = loop->core.state;
    bool is_ours = Py_IS_TYPE(handle, state->types.AsyncioHandle) ||
                   Py_IS_TYPE(handle, state->types.AsyncioTimerHandle);
    pnl_aio_rouse(loop);
    return loop->core.open ? pnl_loop_add_ready(&loop->core, is_ours ? run : run_foreign, handle)
                           : 0;
}

void pnl_aio_handle_hand_over(pnl_aio_loop *loop, pnl_aio_handle *self)
{
    if (!loop->core.open) {
        pnl_aio_handle_release(self);
    } else if (pnl_aio_handle_queue_now(loop, (PyObject *)self) == 0) {
        Py_DECREF(self);
    } else {
        pnl_halt(&loop->core);
        pnl_aio_handle_release(self);
    }
}

PyObject *pnl_aio_handle_cancel(pnl_aio_handle *self, PyObject *Py_UNUSED(ignored))
{
    PNL_LOCK_OBJECT(self); /* as Python does to read the slots */
    if (self->cancelled == Py_True)
        Py_RETURN_NONE;
    Py_XSETREF(self->cancelled, Py_NewRef(Py_True));
    if (pnl_given(self->source_traceback)) { /* debug mode remembers what it was */
        PyObject *text = PyObject_Repr((PyObject *)self);
        if (text == NULL)
            return NULL;
        Py_XSETREF(self->repr, text);
    }
    Py_XSETREF(self->callback, Py_NewRef(Py_None));
    Py_XSETREF(self->args, Py_NewRef(Py_None));
    Py_RETURN_NONE;
}

int pnl_aio_handle_traverse(pnl_aio_handle *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->args);
    Py_VISIT(self->callback);
    Py_VISIT(self->context);
    Py_VISIT(self->loop);
    Py_VISIT(self->source_traceback);
    return 0;
}

int pnl_aio_handle_clear(pnl_aio_handle *self)
{
    Py_CLEAR(self->args);
    Py_CLEAR(self->callback);
    Py_CLEAR(self->cancelled);
    Py_CLEAR(self->context);
    Py_CLEAR(self->loop);
    Py_CLEAR(self->repr);
    Py_CLEAR(self->source_traceback);
    return 0;
}

static bool has_slots(PyObject *base, const PyMemberDef *slots)
{
    for (; slots->name != NULL; slots++) {
        PyObject *slot = PyObject_GetAttrString(base, slots->name);
        bool agrees = slot != NULL && Py_IS_TYPE(slot, &PyMemberDescr_Type) &&
                      pnl_member_offset(slot) == slots->offset;
        Py_XDECREF(slot);
        if (!agrees)
            return false;
    }
    return true;
}

int pnl_aio_handle_type_add(PyObject *module, PyType_Spec *spec, const char *name,
                            const PyMemberDef *slots, PyTypeObject **type)
{
    PyObject *base = pnl_aio_import("asyncio.events", name);
    if (base == NULL)
        return -1;
    int status = -1;
    if (has_slots(base, slots))
        status = pnl_type_add(module, spec, base, type);
    else
        PyErr_Format(PyExc_ImportError, "this Python's asyncio.%s has unknown slots", name);
    Py_DECREF(base);
    return status;
}

PyGetSetDef pnl_aio_handle_properties[] = {
    {"_context", (getter)get_context, (setter)set_context, NULL, NULL},
    {0},
};

static PyMethodDef methods[] = {
    {"cancel", PNL_METHOD(pnl_aio_handle_cancel), METH_NOARGS,
     "cancel($self, /)\n--\n\nCancel the callback, unless it has run."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_dealloc, pnl_object_dealloc},       {Py_tp_traverse, pnl_aio_handle_traverse},
    {Py_tp_clear, pnl_aio_handle_clear},       {Py_tp_methods, methods},
    {Py_tp_getset, pnl_aio_handle_properties}, PNL_COVERED_FOR_NOW_BY(pnl_aio_handle, loop),
};

/* Its base is mutable, so it cannot be immutable. */
static PyType_Spec spec = {
    .name = "pynodeloop._native.AsyncioHandle",
    .basicsize = sizeof(pnl_aio_handle),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_HAVE_GC,
    .slots = slots,
};

#define SLOT(field) {.name = "_" #field, .offset = offsetof(pnl_aio_handle, field)}

int pnl_aio_handle_setup(PyObject *module, pnl_state *state)
{
    static const PyMemberDef inherited[] = {
        SLOT(args), SLOT(callback), SLOT(cancelled),        SLOT(context),
        SLOT(loop), SLOT(repr),     SLOT(source_traceback), {0},
    };
    return pnl_aio_handle_type_add(module, &spec, "Handle", inherited, &state->types.AsyncioHandle);
}
