/* Turns what an HTTP connection reads into exchanges. */
#include "faces/asgi/asgi.h"

#define SPARED_SENDS 8
#define HELD_COUNT (sizeof(((pnl_asgi_service *)0)->held) / sizeof(PyObject *))

typedef pnl_http_connection connection;

static pnl_asgi_service *service_of(const connection *self)
{
    return (pnl_asgi_service *)self->service;
}

static void invoke(connection *self, pnl_action action, void *target, PyObject *argument)
{
    pnl_service *service = &self->service->service;
    pnl_invoke_in_copy(service->loop, pnl_http_context(self), action, target, argument);
}

static PyObject *method_of(pnl_service *service, const char *name)
{
    PyObject *interned = PyUnicode_InternFromString(name);
    PyObject *method = interned ? PyObject_GetAttr(service->server, interned) : NULL;
    Py_XDECREF(interned);
    return method;
}

PyObject *pnl_asgi_call_server(pnl_asgi_service *service, const char *name, PyObject *args)
{
    PyObject *method = args ? method_of(&service->http.service, name) : NULL;
    PyObject *result = method ? PyObject_Call(method, args, NULL) : NULL;
    Py_XDECREF(method);
    Py_XDECREF(args);
    return result;
}

static int call_server(pnl_loop *Py_UNUSED(loop), PyObject *method, PyObject *args)
{
    return pnl_discard(PyObject_Call(method, args, NULL));
}

/* Takes the reference to `args`, which is NULL after a failure. */
static void tell_server(connection *self, const char *name, PyObject *args)
{
    pnl_service *service = &self->service->service;
    PyObject *method = args ? method_of(service, name) : NULL;
    if (method == NULL)
        pnl_http_give_up(self);
    else
        pnl_invoke_in_copy(service->loop, service->context, call_server, method, args);
    Py_XDECREF(method);
    Py_XDECREF(args);
}

/* All that follows the head belongs to the WebSocket. */
static void upgrade(connection *self, PyObject *scope, pnl_http_span rest)
{
    pnl_http_detach(self);
    pnl_wire_attach(&self->wire->reader, NULL, NULL);
    tell_server(self, "_upgrade",
                Py_BuildValue("OOy#", scope, self->wire, rest.data, (Py_ssize_t)rest.size));
}

/* A body that came with its head is parsed first, which spares the app a wait for it. */
static void begin_exchange(connection *self, const pnl_http_request *head, PyObject *scope,
                           size_t waiting)
{
    pnl_asgi_exchange *exchange = pnl_asgi_exchange_new(self, scope);
    self->exchange = (PyObject *)exchange;
    if (exchange == NULL)
        pnl_http_give_up(self);
    else if (head->framing != PNL_HTTP_FRAMING_LENGTH || waiting < head->content_length)
        invoke(self, pnl_asgi_launch, exchange, NULL);
}

static bool is_overloaded(const pnl_asgi_service *service)
{
    Py_ssize_t most = service->most_concurrent;
    return most > 0 &&
           (service->http.service.count > most || PySet_GET_SIZE(service->held.tasks) >= most);
}

/* Up to a tenth is taken off, so that connections made together do not all end together. */
static void limit_age(connection *self, uint64_t limit)
{
    uint64_t now = pnl_loop_now(self->wire->handle.loop);
    if (self->requests == 1)
        self->retires_at = now + limit - pnl_now() * 2654435761u % (limit / 10);
    else if (now >= self->retires_at)
        self->keep_alive = false;
}

static void serve(connection *self, const pnl_http_request *head, pnl_http_span rest)
{
    pnl_asgi_service *service = service_of(self);
    if (service->max_connection_age > 0)
        limit_age(self, service->max_connection_age * PNL_MILLISECOND);
    PyObject *scope = pnl_asgi_scope_new(self, head);
    if (scope == NULL)
        pnl_http_give_up(self);
    else if (service->takes_websockets && pnl_asgi_asks_for_websocket(head))
        upgrade(self, scope, rest);
    else
        begin_exchange(self, head, scope, rest.size);
    Py_XDECREF(scope);
    if (service->requests_left > 0 && --service->requests_left == 0)
        tell_server(self, "_reached_max_requests", PyTuple_New(0));
}

/* A scope's method is in capitals. Changing it would get "delete" past a proxy's rule on DELETE. */
static bool has_small_letters(pnl_http_span method)
{
    for (size_t i = 0; i < method.size; i++) {
        if (Py_ISLOWER(method.data[i]))
            return true;
    }
    return false;
}

static void on_request(connection *self, const pnl_http_request *head, pnl_http_span rest)
{
    if (head->method == PNL_HTTP_CONNECT || has_small_letters(head->method_name)) {
        pnl_http_decline(self, 501);
    } else if (head->expect == PNL_HTTP_EXPECT_UNKNOWN) {
        pnl_http_decline(self, 417);
    } else if (is_overloaded(service_of(self))) {
        pnl_http_decline(self, 503);
        tell_server(self, "_overloaded", PyTuple_New(0));
    } else {
        serve(self, head, rest);
    }
}

static int wake_readers(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *Py_UNUSED(unused))
{
    pnl_asgi_exchange *exchange = (pnl_asgi_exchange *)target;
    return pnl_asgi_wake(exchange, &exchange->readers);
}

static void on_body(connection *self, pnl_http_span data)
{
    pnl_asgi_exchange *exchange = (pnl_asgi_exchange *)self->exchange;
    if (exchange->completed)
        return;
    if (pnl_asgi_keep_body(exchange, data) < 0)
        pnl_http_give_up(self);
    else if (exchange->readers != NULL)
        invoke(self, wake_readers, exchange, NULL);
}

static void on_trailers(connection *Py_UNUSED(self), pnl_http_span Py_UNUSED(part))
{
    /* ASGI has no place for a request's trailers. */
}

static void on_body_end(connection *self)
{
    pnl_asgi_exchange *exchange = (pnl_asgi_exchange *)self->exchange;
    exchange->body_arrived = true;
    invoke(self, exchange->launched ? wake_readers : pnl_asgi_launch, exchange, NULL);
}

static void on_flushed(connection *self)
{
    invoke(self, pnl_asgi_flushed, self->exchange, NULL);
}

static int wake_all(pnl_loop *loop, PyObject *target, PyObject *unused)
{
    pnl_asgi_exchange *exchange = (pnl_asgi_exchange *)target;
    return wake_readers(loop, target, unused) < 0 ? -1
                                                  : pnl_asgi_wake(exchange, &exchange->writers);
}

static void on_aborted(connection *self, PyObject *aborted, PyObject *Py_UNUSED(context))
{
    pnl_asgi_exchange *exchange = (pnl_asgi_exchange *)aborted;
    exchange->gone = !exchange->released;
    if (exchange->readers != NULL && PyList_GET_SIZE(exchange->readers) > 0)
        exchange->spared_sends = SPARED_SENDS;
    invoke(self, wake_all, exchange, NULL);
}

static void on_refused(connection *self, const pnl_http_error *cause)
{
    tell_server(self, "_refused", Py_BuildValue("(s)", cause->message));
}

static const pnl_http_face face = {
    .request = on_request,
    .body = on_body,
    .trailers = on_trailers,
    .body_end = on_body_end,
    .flushed = on_flushed,
    .aborted = on_aborted,
    .refused = on_refused,
};

static int accept_connection(pnl_loop *Py_UNUSED(loop), PyObject *service, PyObject *wire)
{
    return pnl_http_serve((pnl_http_service *)service, (pnl_wire *)wire);
}

#define WORD_TEXT(name, text) text,

static int fill(pnl_asgi_service *self, PyObject *keywords)
{
    static const char *const words[] = {PNL_ASGI_WORDS(WORD_TEXT)};
    static char *names[] = {"app",   "scope",      "root_path",  "default_fields",
                            "tasks", "new_future", "log_access", "apply_forwarded",
                            NULL};
    PyObject *given[Py_ARRAY_LENGTH(names) - 1], *nothing = PyTuple_New(0);
    bool parsed = nothing != NULL && PyArg_ParseTupleAndKeywords(
                                         nothing, keywords, "OO!SSO!OOO:AsgiService", names,
                                         &given[0], &PyDict_Type, &given[1], &given[2], &given[3],
                                         &PySet_Type, &given[4], &given[5], &given[6], &given[7]);
    Py_XDECREF(nothing);
    if (!parsed)
        return -1;
    for (size_t i = 0; i < Py_ARRAY_LENGTH(given); i++)
        ((PyObject **)&self->held)[i] = Py_NewRef(given[i]);
    self->http.default_fields = self->held.default_fields;
    for (size_t i = 0; i < Py_ARRAY_LENGTH(words); i++) {
        if ((((PyObject **)&self->held.words)[i] = PyUnicode_InternFromString(words[i])) == NULL)
            return -1;
    }
    bool has_all =
        (self->held.asgi = PyObject_GetItem(self->held.scope, self->held.words.asgi)) &&
        (self->held.state = PyObject_GetItem(self->held.scope, self->held.words.state)) &&
        (self->held.extensions = PyObject_GetItem(self->held.scope, self->held.words.extensions));
    return has_all ? 0 : -1;
}

static PyObject *service_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    PyObject *self = pnl_http_service_new(type, args, &face, accept_connection);
    if (self != NULL && fill((pnl_asgi_service *)self, keywords) < 0)
        Py_CLEAR(self);
    return self;
}

static int service_traverse(pnl_asgi_service *self, visitproc visit, void *arg)
{
    for (size_t i = 0; i < HELD_COUNT; i++)
        Py_VISIT(((PyObject **)&self->held)[i]);
    return Py_TYPE(self)->tp_base->tp_traverse((PyObject *)self, visit, arg);
}

static int service_clear(pnl_asgi_service *self)
{
    self->http.default_fields = NULL;
    for (size_t i = 0; i < HELD_COUNT; i++)
        Py_CLEAR(((PyObject **)&self->held)[i]);
    return Py_TYPE(self)->tp_base->tp_clear((PyObject *)self);
}

#define MEMBER(name, type) {#name, type, offsetof(pnl_asgi_service, name), 0, NULL}

static PyMemberDef members[] = {
    MEMBER(most_concurrent, T_PYSSIZET),
    MEMBER(requests_left, T_PYSSIZET),
    MEMBER(max_connection_age, T_UINT),
    MEMBER(takes_websockets, T_BOOL),
    {"omits_date", T_BOOL, offsetof(pnl_asgi_service, http.omits_date), 0, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, service_new},           {Py_tp_dealloc, pnl_object_dealloc},
    {Py_tp_traverse, service_traverse}, {Py_tp_clear, service_clear},
    {Py_tp_members, members},           {0},
};

static PyType_Spec spec = {
    .name = "pynodeloop._native.AsgiService",
    .basicsize = sizeof(pnl_asgi_service),
    .flags = PNL_TYPE_FLAGS | Py_TPFLAGS_HAVE_GC,
    .slots = slots,
};

int pnl_asgi_setup(PyObject *module, pnl_state *state)
{
    if (pnl_asgi_call_setup(module, state) < 0 || pnl_asgi_channel_setup(module, state) < 0 ||
        pnl_asgi_exchange_setup(module, state) < 0)
        return -1;
    return pnl_type_add(module, &spec, state->types.HttpService, &state->types.AsgiService);
}
