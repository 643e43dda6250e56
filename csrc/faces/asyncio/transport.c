/* What stream and datagram transports share. */
#include "faces/asyncio/transport.h"

#define OBJECT_COUNT ((offsetof(pnl_aio_transport, state) - sizeof(PyObject)) / sizeof(PyObject *))

static PyObject **objects_of(pnl_aio_transport *self)
{
    return (PyObject **)((PyObject *)self + 1);
}

static bool is_connected(pnl_aio_transport *self)
{
    return pnl_given(self->sock) && self->conn_lost != NULL && PyLong_CheckExact(self->conn_lost) &&
           !PyObject_IsTrue(self->conn_lost);
}

pnl_aio_loop *pnl_aio_transport_loop(pnl_aio_transport *self)
{
    bool usable = self->loop != NULL &&
                  PyObject_TypeCheck(self->loop, self->state->types.AsyncioLoop) &&
                  pnl_given(self->protocol) && is_connected(self);
    return usable ? (pnl_aio_loop *)self->loop : NULL;
}

bool pnl_aio_transport_takes_writes(pnl_aio_transport *self)
{
    return self->eof != Py_True && !pnl_given(self->empty_waiter) && is_connected(self);
}

bool pnl_aio_transport_is_clear(pnl_aio_transport *self)
{
    if (self->buffer == NULL)
        return false;
    Py_ssize_t backlog = PyObject_Size(self->buffer);
    if (backlog < 0)
        PyErr_Clear(); /* the stock method will meet it again */
    return backlog == 0 && pnl_aio_transport_takes_writes(self);
}

/* Under TLS it is the application's method that a trace should name. */
static void open_span(pnl_span *span, PyObject *protocol, PyObject *method)
{
    PyObject *inner = PyObject_GetAttrString(protocol, "_app_protocol");
    PyErr_Clear();
    PyObject *subject = PyObject_GetAttr(inner ? inner : protocol, method);
    PyErr_Clear();
    if (subject != NULL)
        pnl_span_begin(span, subject);
    Py_XDECREF(subject);
    Py_XDECREF(inner);
}

PyObject *pnl_aio_tell(pnl_aio_transport *self, PyObject *method, PyObject *first, PyObject *second)
{
    PyObject *call[] = {Py_NewRef(self->protocol ? self->protocol : Py_None), first, second};
    PyObject *result = NULL;
    if (first != NULL) {
        pnl_span span = {0};
        if (PNL_TRACING)
            open_span(&span, call[0], method);
        result = PyObject_VectorcallMethod(method, call, second ? 3 : 2, NULL);
        pnl_span_end(&span);
    }
    for (size_t i = 0; i < Py_ARRAY_LENGTH(call); i++)
        Py_XDECREF(call[i]);
    return result;
}

PyObject *pnl_aio_transport_fail(pnl_aio_transport *self, const char *message)
{
    if (pnl_is_exit(PyErr_Occurred()))
        return NULL;
    PyObject *error = PyErr_GetRaisedException();
    PyObject *result = PyObject_CallMethod((PyObject *)self, "_fatal_error", "Os", error, message);
    Py_DECREF(error);
    return result;
}

static PyObject *transport_new(PyTypeObject *type, PyObject *Py_UNUSED(args),
                               PyObject *Py_UNUSED(keywords))
{
    pnl_state *state = pnl_state_of_type(type);
    pnl_aio_transport *self = state ? (pnl_aio_transport *)type->tp_alloc(type, 0) : NULL;
    if (self != NULL) {
        self->state = state;
        self->sock = Py_NewRef(Py_None); /* for the finaliser, should __init__ fail */
    }
    return (PyObject *)self;
}

static int transport_traverse(pnl_aio_transport *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    for (size_t i = 0; i < OBJECT_COUNT; i++)
        Py_VISIT(objects_of(self)[i]);
    return 0;
}

static int transport_clear(pnl_aio_transport *self)
{
    for (size_t i = 0; i < OBJECT_COUNT; i++)
        Py_CLEAR(objects_of(self)[i]);
    return 0;
}

static void transport_dealloc(pnl_aio_transport *self)
{
    PyObject_GC_UnTrack(self);
    transport_clear(self);
    pnl_object_free(self);
}

#define MEMBER(field, kind) {"_" #field, kind, offsetof(pnl_aio_transport, field), 0, NULL}

/* The interpreter reads and writes this kind of member without a call. */
static PyMemberDef members[] = {
    MEMBER(loop, T_OBJECT_EX),
    MEMBER(sock, T_OBJECT_EX),
    MEMBER(protocol, T_OBJECT_EX),
    MEMBER(buffer, T_OBJECT_EX),
    MEMBER(conn_lost, T_OBJECT_EX),
    MEMBER(eof, T_OBJECT_EX),
    MEMBER(empty_waiter, T_OBJECT_EX),
    MEMBER(address, T_OBJECT_EX),
    MEMBER(reads_into, T_BOOL),
    MEMBER(connected, T_BOOL),
    MEMBER(is_v4, T_BOOL),
    {0},
};

int pnl_aio_transport_type_add(PyObject *module, const char *name, int size, PyMethodDef *methods,
                               PyTypeObject **type)
{
    PyType_Slot slots[] = {
        {Py_tp_new, transport_new},
        {Py_tp_dealloc, transport_dealloc},
        {Py_tp_traverse, transport_traverse},
        {Py_tp_clear, transport_clear},
        {Py_tp_members, members},
        {Py_tp_methods, methods},
        PNL_COVERED_FOR_NOW_BY(pnl_aio_transport, loop),
    };
    PyType_Spec spec = {name, size, 0,
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC, slots};
    PyObject *base = pnl_aio_import("asyncio.transports", "_FlowControlMixin");
    if (base == NULL)
        return -1;
    int status = -1;
    if (PyType_Check(base) &&
        ((PyTypeObject *)base)->tp_basicsize <= (Py_ssize_t)offsetof(pnl_aio_transport, loop))
        status = pnl_type_add(module, &spec, base, type);
    else
        PyErr_SetString(PyExc_ImportError, "this Python's asyncio.Transport has unknown slots");
    Py_DECREF(base);
    return status;
}
