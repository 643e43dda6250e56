/* Waiting for a standard descriptor. libuv would make it non-blocking, and abort if the program
   closed it, so it sits in an epoll set of its own and libuv polls that. */
#include "core/handle.h"
#include "faces/node/stdio.h"

#include <sys/epoll.h>
#include <unistd.h>

struct pnl_stdio_watch {
    pnl_handle handle;
    uv_poll_t poll;
    pnl_deferred fired;
    pnl_stdio *owner;
    int set;
    int member; /* the descriptor in the set, or -1 */
};

static void run_fired(pnl_deferred *work)
{
    pnl_stdio *owner = PNL_CONTAINER(work, pnl_stdio_watch, fired)->owner;
    Py_INCREF(owner);
    owner->ready(owner);
    Py_DECREF(owner);
}

static void on_poll(uv_poll_t *poll, int Py_UNUSED(status), int Py_UNUSED(events))
{
    pnl_stdio_watch *self = PNL_CONTAINER(poll, pnl_stdio_watch, poll);
    pnl_defer(&self->handle.loop->polled, &self->fired, run_fired);
}

static void on_closing(pnl_handle *handle)
{
    pnl_stdio_watch *self = (pnl_stdio_watch *)handle;
    if (pnl_link_listed(&self->fired.link))
        pnl_link_remove(&self->fired.link);
    close(self->set);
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
    self->set = epoll_create1(EPOLL_CLOEXEC);
    if (self->set < 0)
        return -errno;
    int status = uv_poll_init(&self->handle.loop->uv, &self->poll, self->set);
    if (status < 0) {
        close(self->set);
        return status;
    }
    self->owner = (pnl_stdio *)Py_NewRef(owner);
    owner->watch = self;
    pnl_handle_open(&self->handle, &kinds[owner->descriptor], &self->poll);
    pnl_handle_set_active(&self->handle, true);
    return uv_poll_start(&self->poll, UV_READABLE, on_poll);
}

static int aim(pnl_stdio_watch *self, int descriptor, short event)
{
    if (self->member == descriptor)
        return 0;
    if (self->member >= 0 && epoll_ctl(self->set, EPOLL_CTL_DEL, self->member, NULL) < 0)
        return -errno;
    self->member = descriptor;
    struct epoll_event interest = {.events = event == POLLIN ? EPOLLIN : EPOLLOUT};
    return epoll_ctl(self->set, EPOLL_CTL_ADD, descriptor, &interest) < 0 ? -errno : 0;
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
