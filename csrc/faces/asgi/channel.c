/* `receive` and `send` as the app gets them. Libraries ask `inspect` whether they are coroutine
   functions, so each shows the attributes of one in Python that has its signature. */
#include "faces/asgi/asgi.h"

#include "base/arguments.h"
#include "base/import.h"

typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    pnl_asgi_exchange *exchange;
} channel;

static PyObject *call_receive(PyObject *self, PyObject *const *Py_UNUSED(args), size_t flags,
                              PyObject *keywords)
{
    if (PyVectorcall_NARGS(flags) > 0 || (keywords != NULL && PyTuple_GET_SIZE(keywords) > 0))
        return PyErr_Format(PyExc_TypeError, "receive() takes no arguments");
    return pnl_asgi_call_new(((channel *)self)->exchange, pnl_asgi_receive, NULL);
}

static PyObject *call_send(PyObject *self, PyObject *const *args, size_t flags, PyObject *keywords)
{
    static const pnl_signature signature = {"send", 1, {"message"}};
    Py_ssize_t count = PyVectorcall_NARGS(flags);
    PyObject *message = count == 1 && keywords == NULL ? args[0] : NULL;
    if (message == NULL && pnl_arguments_parse(&signature, args, count, keywords, &message) < 0)
        return NULL;
    /* At once, since freeing a long chain of calls that held one another would overflow the stack.
     */
    if (!PyDict_Check(message)) {
        pnl_raise_type("an ASGI message", "a dict", message);
        return NULL;
    }
    return pnl_asgi_call_new(((channel *)self)->exchange, pnl_asgi_send, message);
}

PyObject *pnl_asgi_channel_new(pnl_asgi_exchange *exchange, bool sends)
{
    PyTypeObject *type = pnl_asgi_loop(exchange->service)->state->types.AsgiChannel;
    channel *self = PyObject_GC_New(channel, type);
    if (self == NULL)
        return NULL;
    self->vectorcall = sends ? call_send : call_receive;
    self->exchange = (pnl_asgi_exchange *)Py_NewRef(exchange);
    PyObject_GC_Track(self);
    return (PyObject *)self;
}

static PyObject *get_of_model(channel *self, void *name)
{
    PyObject *model = pnl_call_python("pynodeloop.asgi._types", "channel_model", "(O)",
                                      self->vectorcall == call_send ? Py_True : Py_False);
    PyObject *value = model ? PyObject_GetAttrString(model, name) : NULL;
    Py_XDECREF(model);
    return value;
}

static int channel_traverse(channel *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->exchange);
    return 0;
}

static void channel_dealloc(channel *self)
{
    PyObject_GC_UnTrack(self);
    Py_DECREF(self->exchange);
    pnl_object_free(self);
}

#define OF_MODEL(name) {name, (getter)get_of_model, NULL, NULL, name}

static PyGetSetDef properties[] = {
    OF_MODEL("__name__"),
    OF_MODEL("__code__"),
    OF_MODEL("__defaults__"),
    OF_MODEL("__kwdefaults__"),
    {0},
};

static PyMemberDef members[] = {
    {"__vectorcalloffset__", T_PYSSIZET, offsetof(channel, vectorcall), READONLY, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_dealloc, channel_dealloc}, {Py_tp_traverse, channel_traverse},
    {Py_tp_call, PyVectorcall_Call},  {Py_tp_getset, properties},
    {Py_tp_members, members},         {0},
};

static PyType_Spec spec = {
    .name = "pynodeloop._native.AsgiChannel",
    .basicsize = sizeof(channel),
    .flags = PNL_INTERNAL_TYPE_FLAGS | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL,
    .slots = slots,
};

int pnl_asgi_channel_setup(PyObject *module, pnl_state *state)
{
    return pnl_type_add(module, &spec, NULL, &state->types.AsgiChannel);
}
