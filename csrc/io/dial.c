#include "io/dial.h"

#include "base/platform.h"
#include "core/completion.h"

typedef struct {
    uv_connect_t uv;
    pnl_deferred done;
    pnl_completion completion;
    pnl_wire *wire;
    int status;
} attempt;

static void free_attempt(attempt *self)
{
    pnl_completion_clear(&self->completion);
    Py_XDECREF(self->wire);
    PyMem_Free(self);
}

/* A wire that was closed meanwhile has been given up, and nobody is told. */
static void finish(pnl_deferred *work)
{
    attempt *self = PNL_CONTAINER(work, attempt, done);
    pnl_handle *handle = &self->wire->handle;
    if (handle->open) {
        pnl_handle_set_active(handle, false);
        if (self->status < 0) {
            pnl_handle_close(handle);
            pnl_raise_errno(-self->status, "connect");
        }
        pnl_completion_finish(&self->completion, handle->loop,
                              self->status < 0 ? NULL : Py_NewRef(handle));
    }
    free_attempt(self);
}

static void on_connect(uv_connect_t *uv, int status)
{
    attempt *self = (attempt *)uv;
    self->status = status;
    pnl_defer(&self->wire->handle.loop->polled, &self->done, finish);
}

int pnl_ip_address_parse(const char *text, int port, pnl_ip_address *address)
{
    if (uv_ip4_addr(text, port, &address->v4) == 0 || uv_ip6_addr(text, port, &address->v6) == 0)
        return 0;
    return pnl_raise(pnl_error_new(PyExc_ValueError, "ERR_INVALID_IP_ADDRESS",
                                   "'%s' is not an IP address", text));
}

static pnl_wire *open_wire(pnl_loop *loop, int family, PyObject *origin)
{
    int descriptor = pnl_stream_socket(family);
    if (descriptor >= 0)
        return pnl_wire_open(loop, descriptor, true, origin);
    pnl_raise_errno(errno, "connect");
    return NULL;
}

/* Takes the completion's references. `local` may be NULL. */
static pnl_wire *start(pnl_loop *loop, const pnl_ip_address *remote, const pnl_ip_address *local,
                       PyObject *origin, pnl_completion completion)
{
    attempt *self = PyMem_Calloc(1, sizeof(*self));
    if (self == NULL) {
        pnl_completion_clear(&completion);
        return (pnl_wire *)PyErr_NoMemory();
    }
    self->completion = completion;
    pnl_wire *wire = self->wire = open_wire(loop, remote->any.sa_family, origin);
    if (wire == NULL) {
        free_attempt(self);
        return NULL;
    }
    wire->peer = *remote;
    pnl_handle_set_active(&wire->handle, true);
    int status = local ? uv_tcp_bind(&wire->uv.tcp, &local->any, 0) : 0;
    if (status == 0)
        status = uv_tcp_connect(&self->uv, &wire->uv.tcp, &remote->any, on_connect);
    if (status < 0)
        on_connect(&self->uv, status);
    return (pnl_wire *)Py_NewRef(wire);
}

pnl_wire *pnl_dial(pnl_loop *loop, const pnl_ip_address *remote, PyObject *origin, void *target,
                   pnl_action on_connected, pnl_action on_error)
{
    pnl_completion completion = {0};
    if (pnl_completion_init_native(&completion, target, on_connected, on_error) < 0)
        return NULL;
    return start(loop, remote, NULL, origin, completion);
}

static PyObject *dial(PyObject *module, PyObject *args)
{
    const char *remote_text, *local_text;
    int remote_port, local_port;
    PyObject *origin, *callback;
    pnl_ip_address remote, local;
    if (!PyArg_ParseTuple(args, "siziOO", &remote_text, &remote_port, &local_text, &local_port,
                          &origin, &callback) ||
        pnl_ip_address_parse(remote_text, remote_port, &remote) < 0)
        return NULL;
    const char *anywhere = remote.any.sa_family == AF_INET ? "0.0.0.0" : "::";
    pnl_loop *loop = pnl_loop_current(pnl_state_of(module));
    if (loop == NULL ||
        pnl_ip_address_parse(local_text ? local_text : anywhere, local_port, &local) < 0)
        return NULL;
    pnl_completion completion = {0};
    if (pnl_discard(pnl_completion_init(&completion, loop, callback, true)) < 0)
        return NULL;
    return (PyObject *)start(loop, &remote, local_text || local_port ? &local : NULL, origin,
                             completion);
}

static PyMethodDef functions[] = {
    {"dial", dial, METH_VARARGS,
     "dial(address, port, local_address, local_port, origin, callback, /)\n--\n\n"
     "Return a Wire that is connecting, and call callback(err, wire) unless it is closed first."},
    {0},
};

int pnl_dial_setup(PyObject *module, pnl_state *Py_UNUSED(state))
{
    return PyModule_AddFunctions(module, functions);
}
