/* The `next` that handlers are passed, and what calling it returns. */
#include "faces/node/express_walk.h"
#include "base/import.h"

/* Past this many nested calls of next(), the stack unwinds before the walk goes on. */
#define DEPTH_LIMIT 32

/* Awaiting it waits for the handlers that were called after the first `calls`. */
typedef struct {
    PyObject_HEAD
    pnl_walk *root;
    Py_ssize_t calls;
} downstream;

static int proceed(pnl_loop *loop, PyObject *target, PyObject *signal)
{
    pnl_walk *self = (pnl_walk *)target, *root = pnl_walk_root(self);
    if (root->depth >= DEPTH_LIMIT) {
        root->expects_next = true;
        return pnl_enqueue_here(&loop->ticks, proceed, target, signal);
    }
    root->depth++;
    int status = pnl_walk_advance(self, signal);
    if (--root->depth > 0 || status < 0 || !pnl_given(root->progress))
        return status;
    return pnl_discard(
        PyObject_CallMethodOneArg(root->progress, loop->state->names.wake, (PyObject *)root));
}

/* Surplus arguments are dropped, so that it can be an error-first callback. */
static PyObject *walk_call(PyObject *target, PyObject *const *args, size_t count,
                           PyObject *keywords)
{
    pnl_walk *self = (pnl_walk *)target;
    pnl_loop *loop = self->response->stream.loop;
    PNL_GUARD(loop);
    if (keywords != NULL && PyTuple_GET_SIZE(keywords) > 0) {
        PyErr_SetString(PyExc_TypeError, "next() takes no keyword arguments");
        return NULL;
    }
    if (pnl_loop_check(loop) < 0)
        return NULL;
    downstream *rest = (downstream *)PyType_GenericAlloc(loop->state->types.Downstream, 0);
    if (rest == NULL)
        return NULL;
    rest->root = (pnl_walk *)Py_NewRef(pnl_walk_root(self));
    rest->calls = rest->root->calls;
    if (proceed(loop, target, PyVectorcall_NARGS(count) > 0 ? args[0] : NULL) < 0)
        Py_CLEAR(rest);
    return (PyObject *)rest;
}

/* As Express changes their prototypes: no wrapper is made, and any server's messages will do. */
static int adopt(void *message, PyTypeObject *base, PyObject *subclass)
{
    PyTypeObject *type = (PyTypeObject *)subclass;
    if (!Py_IS_TYPE(message, base))
        return 0;
    if (!PyType_Check(subclass) || type->tp_base != base ||
        type->tp_basicsize != base->tp_basicsize)
        return pnl_raise_type("the hook", "a subclass without slots", subclass);
    Py_SET_TYPE(message, (PyTypeObject *)Py_NewRef(type));
    Py_DECREF(base);
    return 0;
}

static int enter_first(pnl_walk *self, pnl_state *state, PyObject *request)
{
    if (adopt(request, state->types.Request, state->hooks.ExpressRequest) < 0 ||
        adopt(self->response, state->types.Response, state->hooks.ExpressResponse) < 0)
        return -1;
    PyObject *url = PyObject_GetAttr(request, state->names.url);
    int status = url ? PyObject_SetAttr(request, state->names.original_url, url) : -1;
    Py_XDECREF(url);
    return status;
}

static int enter(pnl_walk *self, pnl_state *state, PyObject *app)
{
    PyObject *request = (PyObject *)self->response->request;
    PyObject *outer = self->done && Py_IS_TYPE(self->done, state->types.Next)
                          ? self->done
                          : self->response->router;
    if (outer != NULL)
        self->root = (pnl_walk *)Py_NewRef(pnl_walk_root((pnl_walk *)outer));
    else if (enter_first(self, state, request) < 0)
        return -1;
    if ((self->base_url = PyObject_GetAttr(request, state->names.base_url)) == NULL)
        return -1;
    if ((self->outer_app = PyObject_GetAttr(request, state->names.app)) == NULL)
        return -1;
    self->outer_params = outer ? PyObject_GetAttr(request, state->names.params) : PyDict_New();
    if (self->outer_params == NULL)
        return -1;
    return app == Py_None ? 0 : PyObject_SetAttr(request, state->names.app, app);
}

PyObject *pnl_walk_start(pnl_route_table *table, PyObject *const *args, Py_ssize_t count)
{
    pnl_state *state = table->state;
    if (count != 4 || !PyObject_TypeCheck(args[1], state->types.Response) ||
        args[0] != (PyObject *)((pnl_response *)args[1])->request) {
        PyErr_SetString(PyExc_TypeError, "a router takes an HTTP server's request and response");
        return NULL;
    }
    pnl_loop *loop = ((pnl_stream *)args[1])->loop;
    PNL_GUARD(loop);
    if (pnl_loop_check(loop) < 0)
        return NULL;
    pnl_walk *self = (pnl_walk *)PyType_GenericAlloc(state->types.Next, 0);
    if (self == NULL)
        return NULL;
    self->call = walk_call;
    self->table = (pnl_route_table *)Py_NewRef(table);
    self->response = (pnl_response *)Py_NewRef(args[1]);
    self->done = args[2] == Py_None ? NULL : Py_NewRef(args[2]);
    int status = enter(self, state, args[3]) < 0 ? -1 : proceed(loop, (PyObject *)self, NULL);
    Py_DECREF(self);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static int walk_traverse(pnl_walk *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->table);
    Py_VISIT(self->response);
    Py_VISIT(self->root);
    Py_VISIT(self->done);
    Py_VISIT(self->base_url);
    Py_VISIT(self->outer_app);
    Py_VISIT(self->outer_params);
    Py_VISIT(self->handlers);
    Py_VISIT(self->method);
    Py_VISIT(self->allowed);
    Py_VISIT(self->param_memo);
    Py_VISIT(self->progress);
    return 0;
}

static int walk_clear(pnl_walk *self)
{
    Py_CLEAR(self->table);
    Py_CLEAR(self->response);
    Py_CLEAR(self->root);
    Py_CLEAR(self->done);
    Py_CLEAR(self->base_url);
    Py_CLEAR(self->outer_app);
    Py_CLEAR(self->outer_params);
    Py_CLEAR(self->handlers);
    Py_CLEAR(self->method);
    Py_CLEAR(self->trimmed);
    Py_CLEAR(self->allowed);
    Py_CLEAR(self->param_memo);
    Py_CLEAR(self->progress);
    return 0;
}

static PyObject *get_root(pnl_walk *self, void *Py_UNUSED(closure))
{
    return Py_NewRef(pnl_walk_root(self));
}

static PyGetSetDef properties[] = {{"_root", (getter)get_root, NULL, NULL, NULL}, {0}};

static PyMemberDef members[] = {
    {"__vectorcalloffset__", T_PYSSIZET, offsetof(pnl_walk, call), READONLY, NULL},
    {"_response", T_OBJECT, offsetof(pnl_walk, response), READONLY, NULL},
    {"_calls", T_PYSSIZET, offsetof(pnl_walk, calls), READONLY, NULL},
    {"_expects_next", T_BOOL, offsetof(pnl_walk, expects_next), READONLY, NULL},
    {"_progress", T_OBJECT, offsetof(pnl_walk, progress), 0, NULL},
    {"_param_memo", T_OBJECT, offsetof(pnl_walk, param_memo), 0, NULL},
    {0},
};

static PyType_Slot walk_slots[] = {
    {Py_tp_doc, "Passes the request on, with an error, 'route' or 'router' if one is given."},
    {Py_tp_dealloc, pnl_object_dealloc},
    {Py_tp_traverse, walk_traverse},
    {Py_tp_clear, walk_clear},
    {Py_tp_call, PyVectorcall_Call},
    {Py_tp_getset, properties},
    {Py_tp_members, members},
    PNL_COVERED_BY(pnl_walk, response),
};

static PyType_Spec walk_spec = {
    .name = "pynodeloop.express.Next",
    .basicsize = sizeof(pnl_walk),
    .flags = PNL_INTERNAL_TYPE_FLAGS | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL,
    .slots = walk_slots,
};

static PyObject *downstream_await(downstream *self)
{
    pnl_route_table *table = self->root->table;
    return pnl_call_method(table, table->state->names._await_downstream, "On", self->root,
                           self->calls);
}

static int downstream_traverse(downstream *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->root);
    return 0;
}

static int downstream_clear(downstream *self)
{
    Py_CLEAR(self->root);
    return 0;
}

static PyType_Slot downstream_slots[] = {
    {Py_tp_doc, "What next() returns. Awaiting it waits for the handlers after this one."},
    {Py_tp_dealloc, pnl_object_dealloc},
    {Py_tp_traverse, downstream_traverse},
    {Py_tp_clear, downstream_clear},
    {Py_am_await, downstream_await},
    PNL_COVERED_BY(downstream, root),
};

static PyType_Spec downstream_spec = {
    .name = "pynodeloop._native.Downstream",
    .basicsize = sizeof(downstream),
    .flags = PNL_INTERNAL_TYPE_FLAGS | Py_TPFLAGS_HAVE_GC,
    .slots = downstream_slots,
};

int pnl_walk_setup(PyObject *module, pnl_state *state)
{
    if (pnl_type_add(module, &walk_spec, NULL, &state->types.Next) < 0)
        return -1;
    return pnl_type_add(module, &downstream_spec, NULL, &state->types.Downstream);
}
