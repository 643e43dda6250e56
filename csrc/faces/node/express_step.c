/* What next() does: it finds the handler whose turn it is, and calls it. */
#include "base/import.h"
#include "faces/node/express_walk.h"

#include "core/trace.h"

#define NAME(walk, name) ((walk)->table->state->names.name)

/* What one attempt to go on has come to. FAILED has an exception set. */
typedef enum { FAILED = -1, GO_ON, HANDED_OVER, EXHAUSTED } outcome;

static PyObject *request_of(const pnl_walk *self)
{
    return (PyObject *)self->response->request;
}

/* Takes the reference to `value`, which may be NULL with an exception set. */
static int set_new(pnl_walk *self, PyObject *name, PyObject *value)
{
    int status = value ? PyObject_SetAttr(request_of(self), name, value) : -1;
    Py_XDECREF(value);
    return status;
}

static int splice_url(pnl_walk *self, Py_ssize_t size, PyObject *text)
{
    PyObject *url = PyObject_GetAttr(request_of(self), NAME(self, url));
    int status = set_new(self, NAME(self, url), url ? pnl_url_splice(url, size, text) : NULL);
    Py_XDECREF(url);
    return status;
}

static int mount(pnl_walk *self, PyObject *path, Py_ssize_t size)
{
    bool adds_slash = size >= PyUnicode_GET_LENGTH(path);
    PyObject *prefix = PyUnicode_Substring(path, 0, size);
    PyObject *filler = prefix ? PyUnicode_FromString(adds_slash ? "/" : "") : NULL;
    int status = filler ? splice_url(self, PyUnicode_GET_LENGTH(prefix), filler) : -1;
    if (status == 0) {
        self->slash_added = adds_slash;
        Py_XSETREF(self->trimmed, Py_NewRef(prefix));
        status = set_new(self, NAME(self, base_url), PyUnicode_Concat(self->base_url, prefix));
    }
    Py_XDECREF(filler);
    Py_XDECREF(prefix);
    return status;
}

static int close_layer(pnl_walk *self)
{
    PyObject *prefix = self->trimmed;
    self->trimmed = NULL;
    Py_CLEAR(self->handlers);
    if (prefix == NULL)
        return 0;
    int status = splice_url(self, self->slash_added, prefix);
    Py_DECREF(prefix);
    return status < 0 ? -1 : set_new(self, NAME(self, base_url), Py_NewRef(self->base_url));
}

static bool equals(PyObject *value, const char *text)
{
    return PyUnicode_Check(value) && PyUnicode_CompareWithASCIIString(value, text) == 0;
}

/* The method whose handlers a route runs, or Ellipsis where it has none to run. */
static PyObject *choose_method(pnl_walk *self, PyObject *methods)
{
    PyObject *method = PyObject_GetAttr(request_of(self), NAME(self, method));
    int found = method ? PySet_Contains(methods, method) : -1;
    if (found == 0 && equals(method, "HEAD")) {
        Py_SETREF(method, Py_NewRef(NAME(self, GET)));
        found = PySet_Contains(methods, method);
    }
    if (found == 0)
        found = PySet_Contains(methods, Py_None);
    if (found == 0 && equals(method, "OPTIONS")) {
        PyObject *all = self->allowed ? PyNumber_Or(self->allowed, methods) : PySet_New(methods);
        Py_XSETREF(self->allowed, all);
        found = all ? 0 : -1;
    }
    if (found <= 0)
        Py_XSETREF(method, found < 0 ? NULL : Py_NewRef(Py_Ellipsis));
    return method;
}

static bool is_tuple_of(PyObject *value, Py_ssize_t size)
{
    return PyTuple_CheckExact(value) && PyTuple_GET_SIZE(value) == size;
}

/* Runs a layer's matcher, if it has one. Gives the params and the size of what matched, or None. */
static PyObject *match_layer(PyObject *matcher, PyObject *path, Py_ssize_t *size)
{
    if (matcher == Py_None)
        return PyDict_New();
    PyObject *match = PyObject_CallOneArg(matcher, path), *params = NULL;
    if (match == NULL || match == Py_None)
        return match;
    if (!is_tuple_of(match, 2))
        pnl_raise_type("a match", "a pair", match);
    else if (pnl_size_parse(PyTuple_GET_ITEM(match, 0), "a match's size", size) == 0)
        params = Py_NewRef(PyTuple_GET_ITEM(match, 1));
    Py_DECREF(match);
    return params;
}

static int open_layer(pnl_walk *self, PyObject *layer, PyObject *params, PyObject *method)
{
    if (set_new(self, NAME(self, params), Py_NewRef(params)) < 0)
        return -1;
    PyObject *handlers = PyTuple_GET_ITEM(layer, 2);
    if (self->table->has_params)
        handlers = pnl_call_method(self->table, NAME(self, _prepare_params), "OOOO", self,
                                   self->outer_params, params, handlers);
    else
        Py_INCREF(handlers);
    if (handlers == NULL)
        return -1;
    Py_XSETREF(self->handlers, handlers);
    Py_XSETREF(self->method, Py_NewRef(method));
    self->next_handler = 0;
    return 0;
}

/* A layer without a matcher takes every path. Routes are passed over while there is an error. */
static int try_layer(pnl_walk *self, PyObject *path, PyObject *layer, bool failing)
{
    PyObject *matcher = PyTuple_GET_ITEM(layer, 0), *methods = PyTuple_GET_ITEM(layer, 1);
    if (failing && methods != Py_None)
        return 0;
    Py_ssize_t size = 0;
    PyObject *params = match_layer(matcher, path, &size);
    if (params == NULL || params == Py_None)
        return pnl_discard(params);
    PyObject *method = methods == Py_None ? Py_NewRef(Py_None) : choose_method(self, methods);
    int status = method ? 0 : -1;
    if (method != NULL && method != Py_Ellipsis)
        status = open_layer(self, layer, params, method);
    if (status == 0 && methods == Py_None && size > 0)
        status = mount(self, path, size);
    Py_XDECREF(method);
    Py_DECREF(params);
    return status;
}

/* The path is read anew for each layer, since a handler may have changed the URL. */
static outcome try_next_layer(pnl_walk *self, bool failing)
{
    PyObject *layers = self->table->layers;
    if (self->next_layer >= PyList_GET_SIZE(layers))
        return EXHAUSTED;
    PyObject *url = PyObject_GetAttr(request_of(self), NAME(self, url));
    PyObject *path = url ? pnl_url_path(url) : NULL;
    Py_ssize_t position = path ? pnl_route_table_find(self->table, path, self->next_layer) : -1;
    outcome result = position < 0 ? FAILED : GO_ON;
    self->next_layer = position < 0 ? PY_SSIZE_T_MAX : position + 1;
    if (position >= 0 && position < PyList_GET_SIZE(layers)) {
        PyObject *layer = pnl_list_item(layers, position);
        result = layer ? try_layer(self, path, layer, failing) : FAILED;
        Py_XDECREF(layer);
    }
    Py_XDECREF(path);
    Py_XDECREF(url);
    return result;
}

static outcome call_handler(pnl_walk *self, PyObject *handler, Py_ssize_t count, PyObject *error)
{
    pnl_walk *root = pnl_walk_root(self);
    PyObject *args[] = {error, request_of(self), (PyObject *)self->response, (PyObject *)self};
    Py_ssize_t number = ++root->calls;
    root->expects_next = count >= 3;
    pnl_span span;
    pnl_span_begin(&span, handler);
    PyObject *result = PyObject_Vectorcall(handler, args + (error == NULL), (size_t)count, NULL);
    pnl_span_end(&span);
    if (pnl_given(result) && result != (PyObject *)self->response &&
        !Py_IS_TYPE(result, self->table->state->types.Downstream))
        Py_SETREF(result, pnl_call_method(self->table, NAME(self, _handler_returned), "OOOn", self,
                                          handler, result, number));
    return pnl_discard(result) < 0 ? FAILED : HANDED_OVER;
}

/* An entry is (a method or None, the handler, how many arguments it takes). Four mean an error. */
static outcome try_next_handler(pnl_walk *self, PyObject *error)
{
    if (!PyList_Check(self->handlers) || self->next_handler >= PyList_GET_SIZE(self->handlers))
        return close_layer(self);
    PyObject *entry = pnl_list_item(self->handlers, self->next_handler);
    self->next_handler++;
    if (entry == NULL)
        return FAILED;
    Py_ssize_t count = 0;
    int wanted = is_tuple_of(entry, 3)
                     ? pnl_size_parse(PyTuple_GET_ITEM(entry, 2), "a handler's count", &count)
                     : pnl_raise_type("a handler's entry", "a triple", entry);
    if (wanted == 0)
        wanted = error ? count == 4 : count < 4;
    if (wanted > 0 && PyTuple_GET_ITEM(entry, 0) != Py_None)
        wanted = PyObject_RichCompareBool(PyTuple_GET_ITEM(entry, 0), self->method, Py_EQ);
    outcome result =
        wanted > 0 ? call_handler(self, PyTuple_GET_ITEM(entry, 1), count, error) : wanted;
    Py_DECREF(entry);
    return result;
}

static int leave(pnl_walk *self, PyObject *error)
{
    if (close_layer(self) < 0)
        return -1;
    if (self->done == NULL || (error == NULL && self->allowed != NULL)) {
        pnl_walk_root(self)->expects_next = false;
        return pnl_discard(PyObject_CallMethod((PyObject *)self->table, "_answer_unhandled", "OOO",
                                               self->response, error ? error : Py_None,
                                               self->allowed ? self->allowed : Py_None));
    }
    if (set_new(self, NAME(self, app), Py_NewRef(self->outer_app)) < 0 ||
        set_new(self, NAME(self, params), Py_NewRef(self->outer_params)) < 0)
        return -1;
    return pnl_callback_run_error_first(self->table->state, self->done, error, NULL);
}

/* 1 if `signal` is an error. Otherwise it is acted on. */
static int take_signal(pnl_walk *self, PyObject *signal)
{
    if (signal == NULL)
        return 0;
    if (equals(signal, "router"))
        self->next_layer = PY_SSIZE_T_MAX;
    else if (!equals(signal, "route"))
        return PyExceptionInstance_Check(signal) ? 1 : PyObject_IsTrue(signal);
    return close_layer(self);
}

int pnl_walk_advance(pnl_walk *self, PyObject *signal)
{
    int failing = take_signal(self, signal);
    PyObject *error = failing > 0 ? Py_NewRef(signal) : NULL;
    outcome result = failing < 0 ? FAILED : GO_ON;
    if (!self->response->stream.destroyed)
        Py_XSETREF(self->response->router, Py_NewRef(self));
    while (result != HANDED_OVER && result != EXHAUSTED) {
        if (result == FAILED && pnl_is_exit(PyErr_Occurred()))
            break;
        if (result == FAILED)
            Py_XSETREF(error, PyErr_GetRaisedException());
        result =
            self->handlers ? try_next_handler(self, error) : try_next_layer(self, error != NULL);
    }
    int status = result == EXHAUSTED ? leave(self, error) : result == FAILED ? -1 : 0;
    Py_XDECREF(error);
    return status;
}
