#include "core/handle.h"

#include "core/guest.h"

#include <unistd.h>

static void note_cell(pnl_handle *handle)
{
    long cell = handle->loop->guest.host ? pnl_cell_of(handle->loop, pnl_context_current()) : 0;
    if (cell != 0)
        handle->cell = cell;
}

void *pnl_handle_new(pnl_loop *loop, PyTypeObject *type, PyObject *origin)
{
    pnl_handle *handle = pnl_alloc_untracked(type);
    if (handle == NULL)
        return NULL;
    handle->loop = (pnl_loop *)Py_NewRef(loop);
    handle->referenced = true;
    handle->origin =
        origin ? Py_NewRef(origin) : PyObject_CallNoArgs(loop->state->hooks.find_caller);
    if (handle->origin == NULL || pnl_loop_check(loop) < 0)
        Py_CLEAR(handle);
    return handle;
}

void pnl_handle_open(pnl_handle *handle, const pnl_handle_kind *kind, void *uv)
{
    handle->kind = kind;
    handle->uv = uv;
    handle->uv->data = Py_NewRef(handle);
    handle->open = true;
    note_cell(handle);
    pnl_list_append(&handle->loop->handles, &handle->link);
}

int pnl_handle_open_poll(pnl_handle *handle, const pnl_handle_kind *kind, uv_poll_t *uv,
                         int descriptor)
{
    if (descriptor < 0)
        return -errno;
    int status = uv_poll_init(&handle->loop->uv, uv, descriptor);
    if (status < 0)
        close(descriptor);
    else
        pnl_handle_open(handle, kind, uv);
    return status;
}

static bool keeps_alive(const pnl_handle *handle)
{
    return handle->active && handle->referenced;
}

void pnl_handle_set_active(pnl_handle *handle, bool active)
{
    if (active && !handle->active)
        note_cell(handle);
    handle->loop->alive -= keeps_alive(handle);
    handle->active = active && handle->open;
    handle->loop->alive += keeps_alive(handle);
}

void pnl_handle_set_referenced(pnl_handle *handle, bool referenced)
{
    if (referenced && !handle->referenced)
        note_cell(handle);
    handle->loop->alive -= keeps_alive(handle);
    handle->referenced = referenced;
    handle->loop->alive += keeps_alive(handle);
}

static void on_uv_closed(uv_handle_t *uv)
{
    pnl_handle *handle = uv->data;
    pnl_loop_attach(handle->loop);
    handle->loop->alive--;
    Py_DECREF(handle);
}

static void run_closed(pnl_deferred *work)
{
    pnl_handle *handle = PNL_CONTAINER(work, pnl_handle, close_work);
    if (handle->kind->closed != NULL)
        handle->kind->closed(handle);
    Py_DECREF(handle);
}

void pnl_handle_close(pnl_handle *handle)
{
    if (!handle->open)
        return;
    pnl_handle_set_active(handle, false);
    handle->open = false;
    PyObject_GC_Track(handle); /* until now the loop has held it */
    pnl_link_remove(&handle->link);
    handle->loop->alive++;
    uv_close(handle->uv, on_uv_closed);
    if (handle->kind->closing != NULL)
        handle->kind->closing(handle);
    /* libuv's callback waits for the next poll; Node's close phase is in this turn. */
    Py_INCREF(handle);
    pnl_defer(&handle->loop->closing, &handle->close_work, run_closed);
}

void pnl_handles_close(pnl_loop *loop)
{
    while (!pnl_list_empty(&loop->handles))
        pnl_handle_close(PNL_CONTAINER(loop->handles.next, pnl_handle, link));
}

int pnl_holders_add(PyObject *holders, const char *kind, PyObject *origin, bool referenced)
{
    PyObject *row =
        Py_BuildValue("sOO", kind, origin ? origin : Py_None, referenced ? Py_True : Py_False);
    int status = row ? PyList_Append(holders, row) : -1;
    Py_XDECREF(row);
    return status;
}

int pnl_handles_list(pnl_loop *loop, PyObject *holders)
{
    PNL_LIST_EACH (link, &loop->handles) {
        pnl_handle *handle = PNL_CONTAINER(link, pnl_handle, link);
        if (pnl_holders_add(holders, handle->kind->name, handle->origin, keeps_alive(handle)) < 0)
            return -1;
    }
    return 0;
}

bool pnl_handles_serve(pnl_loop *loop, long cell)
{
    PNL_LIST_EACH (link, &loop->handles) {
        pnl_handle *handle = PNL_CONTAINER(link, pnl_handle, link);
        if (handle->cell == cell && keeps_alive(handle))
            return true;
    }
    return false;
}

/* A closed loop may still lead to a closed handle, through its exception handler for one. */
static int handle_traverse(pnl_handle *handle, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(handle));
    Py_VISIT(handle->loop);
    return 0;
}

static void handle_dealloc(pnl_handle *handle)
{
    PyObject_GC_UnTrack(handle);
    Py_XDECREF(handle->origin);
    Py_XDECREF(handle->loop);
    pnl_object_free(handle);
}

static PyObject *handle_close(pnl_handle *handle, PyObject *Py_UNUSED(ignored))
{
    if (handle->open && pnl_loop_check(handle->loop) < 0)
        return NULL;
    pnl_handle_close(handle);
    Py_RETURN_NONE;
}

static PyObject *handle_set_referenced(pnl_handle *handle, PyObject *referenced)
{
    if (handle->open && pnl_loop_check(handle->loop) < 0)
        return NULL;
    pnl_handle_set_referenced(handle, referenced == Py_True);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"close", PNL_METHOD(handle_close), METH_NOARGS, "Close it, unless it is closed already."},
    {"set_referenced", PNL_METHOD(handle_set_referenced), METH_O,
     "Choose whether it keeps the loop alive."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_dealloc, handle_dealloc},
    {Py_tp_traverse, handle_traverse},
    {Py_tp_methods, methods},
    PNL_COVERED_BY(pnl_handle, loop),
};

static PyType_Spec spec = {
    .name = "pynodeloop._native.Handle",
    .basicsize = sizeof(pnl_handle),
    .flags = PNL_INTERNAL_TYPE_FLAGS | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .slots = slots,
};

int pnl_handle_setup(PyObject *module, pnl_state *state)
{
    return pnl_type_add(module, &spec, NULL, &state->types.Handle);
}
