#include "io/service.h"

#include "base/arguments.h"
#include "core/emitter.h"

#include <unistd.h>

static int accept_wire(pnl_loop *loop, PyObject *service, PyObject *wire)
{
    pnl_service *self = (pnl_service *)service;
    if ((!pnl_given(self->tls) || pnl_wire_start_tls((pnl_wire *)wire, self->tls) == 0) &&
        self->accept(loop, service, wire) == 0)
        return 0;
    pnl_handle_close((pnl_handle *)wire);
    return -1;
}

void pnl_service_admit(pnl_service *service, int descriptor, const pnl_ip_address *peer,
                       PyObject *origin)
{
    pnl_loop *loop = service->loop;
    if (service->limit > 0 && service->count >= service->limit) {
        close(descriptor);
        return;
    }
    bool is_tcp = peer->any.sa_family != AF_UNIX;
    pnl_wire *wire = pnl_wire_open(loop, descriptor, is_tcp, origin);
    if (wire == NULL) {
        pnl_report(loop);
        return;
    }
    if (is_tcp)
        wire->peer = *peer;
    wire->service = (pnl_service *)Py_NewRef(service);
    pnl_list_append(&service->wires, &wire->in_service);
    service->count++;
    pnl_seat_count(service->seat, 1);
    pnl_invoke_in_copy(loop, service->context, accept_wire, (PyObject *)service, (PyObject *)wire);
    Py_DECREF(wire);
}

static int tell_drained(pnl_loop *Py_UNUSED(loop), PyObject *server, PyObject *service)
{
    return pnl_discard(PyObject_CallMethod(server, "_drained", "(O)", service));
}

static int tell_handshake_failure(pnl_loop *Py_UNUSED(loop), PyObject *server, PyObject *wire)
{
    PyObject *error = pnl_wire_error((pnl_wire *)wire);
    PyObject *result =
        error ? PyObject_CallMethod(server, "_handshake_failed", "OO", error, wire) : NULL;
    Py_XDECREF(error);
    return pnl_discard(result);
}

void pnl_service_release(pnl_wire *wire)
{
    pnl_service *service = wire->service;
    pnl_link_remove(&wire->in_service);
    if (service->seat != NULL && !pnl_loop_inherited(service->loop)) {
        pnl_seat_count(service->seat, -1);
        pnl_listeners_rouse(service);
    }
    if (wire->error != 0 && !pnl_wire_is_ready(wire))
        pnl_invoke_in_copy(service->loop, service->context, tell_handshake_failure, service->server,
                           (PyObject *)wire);
    wire->service = NULL;
    if (--service->count == 0 && service->draining)
        pnl_invoke_in_copy(service->loop, service->context, tell_drained, service->server,
                           (PyObject *)service);
    Py_DECREF(service);
}

void *pnl_service_new(PyTypeObject *type, PyObject *args, pnl_action accept)
{
    pnl_state *state = pnl_state_of_type(type);
    PyObject *server;
    if (state == NULL || !PyArg_ParseTuple(args, "O!", state->types.Emitter, &server))
        return NULL;
    pnl_loop *loop = pnl_loop_current(state);
    pnl_service *service = loop ? (pnl_service *)type->tp_alloc(type, 0) : NULL;
    if (service == NULL)
        return NULL;
    service->loop = (pnl_loop *)Py_NewRef(loop);
    service->server = Py_NewRef(server);
    service->accept = accept;
    pnl_list_init(&service->wires);
    pnl_list_init(&service->resting);
    if (pnl_context_capture(&service->context) < 0)
        Py_CLEAR(service);
    return service;
}

static int hand_to_server(pnl_loop *loop, PyObject *service, PyObject *wire)
{
    return pnl_discard(PyObject_CallMethodOneArg(((pnl_service *)service)->server,
                                                 loop->state->names._accept, wire));
}

static PyObject *service_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    return pnl_service_new(type, args, hand_to_server);
}

static PyObject *service_drain(pnl_service *self, PyObject *Py_UNUSED(ignored))
{
    if (pnl_loop_check(self->loop) < 0)
        return NULL;
    if (!self->draining && self->count == 0 &&
        pnl_tick(self->loop, tell_drained, self->server, (PyObject *)self) < 0)
        return NULL;
    self->draining = true;
    Py_RETURN_NONE;
}

static PyObject *service_wind_down(pnl_service *self, PyObject *args)
{
    int grace;
    if (!PyArg_ParseTuple(args, "i", &grace) || pnl_loop_check(self->loop) < 0)
        return NULL;
    self->grace = (unsigned)Py_MAX(grace, 1);
    pnl_listeners_rouse(self);
    PNL_LIST_EACH (link, &self->wires) {
        pnl_attachment *reader = &PNL_CONTAINER(link, pnl_wire, in_service)->reader;
        if (reader->sink != NULL && reader->sink->wind_down != NULL)
            reader->sink->wind_down(reader->owner);
    }
    Py_RETURN_NONE;
}

static PyObject *service_close_connections(pnl_service *self, PyObject *only_idle)
{
    if (pnl_loop_check(self->loop) < 0)
        return NULL;
    PNL_LIST_EACH (link, &self->wires) {
        pnl_wire *wire = PNL_CONTAINER(link, pnl_wire, in_service);
        const pnl_sink *sink = wire->reader.sink;
        if (only_idle != Py_True)
            pnl_handle_close(&wire->handle);
        else if (pnl_wire_is_open(wire) && sink && sink->is_idle &&
                 sink->is_idle(wire->reader.owner))
            pnl_wire_finish(wire);
    }
    Py_RETURN_NONE;
}

static int service_traverse(pnl_service *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->loop);
    Py_VISIT(self->server);
    Py_VISIT(self->context);
    Py_VISIT(self->route_contexts);
    Py_VISIT(self->tls);
    return 0;
}

static int service_clear(pnl_service *self)
{
    Py_CLEAR(self->server);
    Py_CLEAR(self->context);
    Py_CLEAR(self->route_contexts);
    Py_CLEAR(self->tls);
    Py_CLEAR(self->loop);
    return 0;
}

static PyMethodDef methods[] = {
    {"listen", PNL_METHOD(pnl_listener_open), METH_O,
     "Accept from a copy of a listening socket. Returns the listener's Handle."},
    {"wind_down", PNL_METHOD(service_wind_down), METH_VARARGS,
     "Keep no connection alive, and close those that stay idle for this many milliseconds."},
    {"drain", PNL_METHOD(service_drain), METH_NOARGS,
     "Call server._drained(self) once no connection is left."},
    {"close_connections", PNL_METHOD(service_close_connections), METH_O,
     "Close the idle connections if passed True, and otherwise all."},
    {0},
};

static PyMemberDef members[] = {
    {"count", T_PYSSIZET, offsetof(pnl_service, count), READONLY, NULL},
    {"tls", T_OBJECT, offsetof(pnl_service, tls), 0, NULL},
    {"limit", T_PYSSIZET, offsetof(pnl_service, limit), 0, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, service_new},           {Py_tp_dealloc, pnl_object_dealloc},
    {Py_tp_traverse, service_traverse}, {Py_tp_clear, service_clear},
    {Py_tp_methods, methods},           {Py_tp_members, members},
    PNL_COVERED_BY(pnl_service, loop),
};

static PyType_Spec spec = {
    .name = "pynodeloop._native.Service",
    .basicsize = sizeof(pnl_service),
    .flags = PNL_TYPE_FLAGS | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .slots = slots,
};

int pnl_service_setup(PyObject *module, pnl_state *state)
{
    return pnl_type_add(module, &spec, NULL, &state->types.Service);
}
