/* A listening socket, with our own accept loop. uv_listen accepts before it asks, takes one
   connection a turn from libuv 1.45 on, and drops connections when descriptors run out. */
#include "io/service.h"

#include "base/platform.h"

#include <unistd.h>

#define ACCEPTS_IN_A_TURN 128
#define ACCEPTS_AT_SHUTDOWN 65536 /* more than any queue holds */
#define REST PNL_MILLISECOND
#define RETRY_DELAY (50 * PNL_MILLISECOND)

typedef struct {
    pnl_handle handle;
    uv_poll_t uv;
    pnl_service *service;
    pnl_timer retry;
    pnl_share share;
    pnl_link resting;
    int descriptor;
    bool starved; /* the shortage has been reported, and has not ended */
} listener;

static void on_readable(uv_poll_t *uv, int status, int events);

static int tell_failure(pnl_loop *Py_UNUSED(loop), PyObject *server, PyObject *error)
{
    return pnl_discard(PyObject_CallMethod(server, "_accept_failed", "(O)", error));
}

/* The connections wait in the kernel's queue meanwhile. */
static void back_off(listener *self, int error)
{
    pnl_loop *loop = self->handle.loop;
    bool is_news = !self->starved;
    self->starved = true;
    pnl_share_stand_aside(&self->share, true);
    if (pnl_timer_arm(&loop->timers, &self->retry, pnl_loop_now(loop), RETRY_DELAY) < 0) {
        pnl_report(loop);
        return;
    }
    uv_poll_stop(&self->uv);
    PyObject *cause = is_news ? pnl_os_error_new(error, "accept", NULL, NULL) : NULL;
    if (cause != NULL)
        pnl_invoke(loop, NULL, tell_failure, self->service->server, cause);
    else if (is_news)
        pnl_report(loop);
    Py_XDECREF(cause);
}

static void stop_waiting(listener *self)
{
    pnl_timer_disarm(&self->handle.loop->timers, &self->retry);
    if (pnl_link_listed(&self->resting))
        pnl_link_remove(&self->resting);
}

static void on_retry(pnl_timer *timer)
{
    listener *self = PNL_CONTAINER(timer, listener, retry);
    stop_waiting(self);
    int status = uv_poll_start(&self->uv, UV_READABLE, on_readable);
    if (status < 0)
        back_off(self, -status);
}

static void rest(listener *self)
{
    pnl_loop *loop = self->handle.loop;
    if (pnl_timer_arm(&loop->timers, &self->retry, pnl_loop_now(loop), REST) < 0) {
        pnl_report(loop);
        return;
    }
    uv_poll_stop(&self->uv);
    pnl_list_append(&self->service->resting, &self->resting);
}

void pnl_listeners_rouse(pnl_service *service)
{
    pnl_link *link;
    while ((link = pnl_list_shift(&service->resting)) != NULL)
        on_retry(&PNL_CONTAINER(link, listener, resting)->retry);
}

static bool is_our_turn(listener *self)
{
    pnl_verdict verdict = pnl_share_decide(&self->share, self->descriptor);
    if (verdict == PNL_REST)
        rest(self);
    return verdict == PNL_TAKE;
}

/* accept(2): these concern one connection, which is gone, and not the listener. */
static bool is_passing(int error)
{
    return error == EINTR || error == ECONNABORTED || error == EPROTO || error == EPERM ||
           error == ENETDOWN || error == ENETUNREACH || error == EHOSTUNREACH;
}

static void on_readable(uv_poll_t *uv, int status, int Py_UNUSED(events))
{
    listener *self = uv->data;
    pnl_loop *loop = self->handle.loop;
    pnl_loop_attach(loop);
    int error = -status;
    /* What is left in the queue at a shutdown may be lost with the socket. */
    bool takes_all = self->service->grace > 0;
    int most = takes_all ? ACCEPTS_AT_SHUTDOWN : ACCEPTS_IN_A_TURN;
    for (int i = 0; error == 0 && i < most && self->handle.open && !loop->halt; i++) {
        if (!takes_all && !is_our_turn(self))
            return;
        pnl_ip_address peer = {0};
        socklen_t size = sizeof(peer);
        int descriptor = pnl_accept(self->descriptor, &peer.any, &size);
        if (self->starved && (descriptor >= 0 || errno == EAGAIN))
            pnl_share_stand_aside(&self->share, false);
        if (descriptor >= 0)
            pnl_service_admit(self->service, descriptor, &peer, self->handle.origin);
        else if (!is_passing(errno))
            error = errno;
    }
    if (error == EAGAIN)
        self->starved = false;
    else if (error != 0)
        back_off(self, error);
}

static void on_closing(pnl_handle *handle)
{
    listener *self = (listener *)handle;
    stop_waiting(self);
    pnl_share_end(&self->share);
    close(self->descriptor);
}

static void on_closed(pnl_handle *handle)
{
    Py_CLEAR(((listener *)handle)->service);
}

static const pnl_handle_kind kind = {"Server", on_closing, on_closed};

PyObject *pnl_listener_open(pnl_service *service, PyObject *socket)
{
    pnl_loop *loop = service->loop;
    int descriptor = PyObject_AsFileDescriptor(socket);
    listener *self =
        descriptor < 0 ? NULL : pnl_handle_new(loop, loop->state->types.Listener, NULL);
    if (self == NULL)
        return NULL;
    /* A copy of our own: libuv aborts if a descriptor that it polls is closed behind its back. */
    self->descriptor = fcntl(descriptor, F_DUPFD_CLOEXEC, 3);
    int status = pnl_handle_open_poll(&self->handle, &kind, &self->uv, self->descriptor);
    if (status == 0) {
        self->service = (pnl_service *)Py_NewRef(service);
        self->retry.fire = on_retry;
        pnl_handle_set_active(&self->handle, true);
        pnl_share_begin(&self->share, loop, self->descriptor);
        if (service->count == 0 && self->share.seat != NULL)
            service->seat = self->share.seat;
        status = uv_poll_start(&self->uv, UV_READABLE, on_readable);
    }
    if (status == 0)
        return (PyObject *)self;
    pnl_handle_close(&self->handle);
    Py_DECREF(self);
    pnl_raise_errno(-status, "listen");
    return NULL;
}

static PyType_Spec spec = {
    .name = "pynodeloop._native.Listener",
    .basicsize = sizeof(listener),
    .flags = PNL_INTERNAL_TYPE_FLAGS,
    .slots = (PyType_Slot[]){{0}},
};

int pnl_listener_setup(PyObject *module, pnl_state *state)
{
    return pnl_type_add(module, &spec, state->types.Handle, &state->types.Listener);
}
