/* Waiting for a standard descriptor, which is the program's and may block. */
#include "base/poll_set.h"
#include "core/handle.h"
#include "faces/node/stdio.h"

struct pnl_stdio_watch {
    pnl_handle handle;
    pnl_poll_set set;
    pnl_deferred fired;
    pnl_stdio *owner;
    int member; /* the descriptor in the set, or -1 */
};

static void run_fired(pnl_deferred *work)
{
    pnl_stdio *owner = PNL_CONTAINER(work, pnl_stdio_watch, fired)->owner;
    Py_INCREF(owner);
    owner->ready(owner);
    Py_DECREF(owner);
}

static void on_ready(pnl_poll_set *set)
{
    pnl_stdio_watch *self = PNL_CONTAINER(set, pnl_stdio_watch, set);
    pnl_defer(&self->handle.loop->polled, &self->fired, run_fired);
}

static void on_closing(pnl_handle *handle)
{
    pnl_stdio_watch *self = (pnl_stdio_watch *)handle;
    if (pnl_link_listed(&self->fired.link))
        pnl_link_remove(&self->fired.link);
    pnl_poll_set_release(&self->set);
    self->owner->watch = NULL;
}

static void on_closed(pnl_handle *handle)
{
    pnl_stdio_watch *self = (pnl_stdio_watch *)handle;
    if (!handle->loop->open)
        self->owner->ready(self->owner);
    Py_CLEAR(self->owner);
}

static const pnl_handle_kind kinds[] = {
    {"stdin", on_closing, on_closed},
    {"stdout", on_closing, on_closed},
    {"stderr", on_closing, on_closed},
};

/* 0, or a libuv error. */
static int start(pnl_stdio_watch *self, pnl_stdio *owner)
{
    self->member = -1;
    int status = pnl_poll_set_open(&self->set, &self->handle.loop->uv);
    if (status < 0)
        return status;
    self->owner = (pnl_stdio *)Py_NewRef(owner);
    owner->watch = self;
    pnl_handle_open(&self->handle, &kinds[owner->descriptor], &self->set.uv);
    pnl_handle_set_active(&self->handle, true);
    return pnl_poll_set_start(&self->set, on_ready);
}

static int aim(pnl_stdio_watch *self, int descriptor, short event)
{
    if (self->member == descriptor)
        return 0;
    int status = self->member >= 0 ? pnl_poll_set_watch(&self->set, self->member, 0, true) : 0;
    if (status < 0)
        return status;
    self->member = descriptor;
    uint32_t events = event == POLLIN ? PNL_POLL_READ : PNL_POLL_WRITE;
    return pnl_poll_set_watch(&self->set, descriptor, events, false);
}

int pnl_stdio_wait(pnl_stdio *owner, int descriptor, short event)
{
    pnl_loop *loop = owner->stream.loop;
    int status = 0;
    if (owner->watch == NULL) {
        pnl_stdio_watch *self = pnl_handle_new(loop, loop->state->types.StdioWatch, owner->origin);
        if (self == NULL)
            return -1;
        status = start(self, owner);
        Py_DECREF(self);
    }
    if (status == 0 && (status = aim(owner->watch, descriptor, event)) == 0)
        return 0;
    pnl_stdio_stop_waiting(owner);
    return pnl_raise(pnl_stdio_error(owner, -status));
}

void pnl_stdio_stop_waiting(pnl_stdio *owner)
{
    if (owner->watch != NULL)
        pnl_handle_close(&owner->watch->handle);
}

void pnl_stdio_set_referenced(pnl_stdio *owner, bool referenced)
{
    if (owner->watch != NULL)
        pnl_handle_set_referenced(&owner->watch->handle, referenced);
}

static PyType_Slot slots[] = {{0}};

static PyType_Spec spec = {
    .name = "pynodeloop._native.StdioWatch",
    .basicsize = sizeof(pnl_stdio_watch),
    .flags = PNL_INTERNAL_TYPE_FLAGS,
    .slots = slots,
};

int pnl_stdio_watch_setup(PyObject *module, pnl_state *state)
{
    return pnl_type_add(module, &spec, state->types.Handle, &state->types.StdioWatch);
}
