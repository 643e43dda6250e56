#include "io/fs_watch.h"

#include "core/handle.h"
#include "io/fs.h"

typedef struct {
    pnl_handle handle;
    uv_fs_event_t uv;
    PyObject *callback, *context;
} watch;

typedef struct {
    pnl_deferred work;
    watch *source; /* owned */
    int events, status;
    char name[];
} change;

static int call_back(pnl_loop *Py_UNUSED(loop), PyObject *callback, PyObject *arguments)
{
    return pnl_discard(PyObject_Call(callback, arguments, NULL));
}

static PyObject *describe(const change *self)
{
    PyObject *error = self->status < 0 ? pnl_os_error_new(-self->status, "watch", NULL, NULL)
                                       : Py_NewRef(Py_None);
    if (error == NULL)
        return NULL;
    return Py_BuildValue("NyOO", error, self->name, self->events & UV_RENAME ? Py_True : Py_False,
                         self->events & UV_CHANGE ? Py_True : Py_False);
}

/* What was seen before a close is still delivered: a directory that is moved has its last changes
   to tell. */
static void deliver(pnl_deferred *work)
{
    change *self = PNL_CONTAINER(work, change, work);
    watch *source = self->source;
    pnl_loop *loop = source->handle.loop;
    if (loop->open && source->callback != NULL) {
        PyObject *arguments = describe(self);
        if (arguments == NULL)
            pnl_report(loop);
        else
            pnl_invoke(loop, source->context, call_back, source->callback, arguments);
        Py_XDECREF(arguments);
    }
    Py_DECREF(source);
    PyMem_Free(self);
}

static void on_event(uv_fs_event_t *uv, const char *name, int events, int status)
{
    watch *source = uv->data;
    pnl_loop *loop = source->handle.loop;
    pnl_loop_attach(loop);
    name = name ? name : "";
    size_t size = strlen(name) + 1;
    change *self = PyMem_Calloc(1, sizeof(*self) + size);
    if (self == NULL) {
        PyErr_NoMemory();
        pnl_halt(loop);
        return;
    }
    self->source = (watch *)Py_NewRef(source);
    self->events = events;
    self->status = status;
    memcpy(self->name, name, size);
    pnl_defer(&loop->polled, &self->work, deliver);
}

static void on_closed(pnl_handle *handle)
{
    Py_CLEAR(((watch *)handle)->callback);
    Py_CLEAR(((watch *)handle)->context);
}

static const pnl_handle_kind kind = {.name = "FSWatcher", .closed = on_closed};

static int start(watch *self, const char *path, PyObject *shown, PyObject *callback)
{
    pnl_fill_standard_descriptors();
    int status = uv_fs_event_init(&self->handle.loop->uv, &self->uv);
    if (status == 0) {
        pnl_handle_open(&self->handle, &kind, &self->uv);
        status = uv_fs_event_start(&self->uv, on_event, path, 0);
    }
    if (status < 0)
        return pnl_raise(pnl_os_error_new(-status, "watch", shown, NULL));
    self->callback = Py_NewRef(callback);
    pnl_handle_set_active(&self->handle, true);
    return pnl_context_capture(&self->context);
}

static PyObject *fs_watch(PyObject *module, PyObject *args)
{
    const char *path;
    PyObject *shown, *callback, *origin;
    if (!PyArg_ParseTuple(args, "yOOO", &path, &shown, &callback, &origin))
        return NULL;
    pnl_state *state = pnl_state_of(module);
    pnl_loop *loop = pnl_loop_current(state);
    watch *self = loop ? pnl_handle_new(loop, state->types.Watch, origin) : NULL;
    if (self != NULL && start(self, path, shown, callback) < 0) {
        pnl_handle_close(&self->handle);
        Py_CLEAR(self);
    }
    return (PyObject *)self;
}

static PyMethodDef functions[] = {
    {"fs_watch", fs_watch, METH_VARARGS,
     "fs_watch(path, shown, callback, origin, /)\n--\n\n"
     "Call callback(error, name, renamed, changed) until the returned handle is closed."},
    {0},
};

static PyType_Slot slots[] = {{0}};

static PyType_Spec spec = {
    .name = "pynodeloop._native.Watch",
    .basicsize = sizeof(watch),
    .flags = PNL_INTERNAL_TYPE_FLAGS,
    .slots = slots,
};

int pnl_fs_watch_setup(PyObject *module, pnl_state *state)
{
    if (pnl_type_add(module, &spec, state->types.Handle, &state->types.Watch) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
