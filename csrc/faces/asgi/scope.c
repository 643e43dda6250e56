/* A request's scope: a copy of the server's model, with what this request has of its own. */
#include "faces/asgi/asgi.h"

#include "io/percent.h"
#include "proto/http_uri.h"

#define WORD(name) PNL_ASGI_WORD(service, name)

static PyObject *bytes_of(pnl_http_span text)
{
    return PyBytes_FromStringAndSize(text.data, (Py_ssize_t)text.size);
}

/* Takes the reference to `value`, which is NULL after a failure. */
static int put(PyObject *scope, PyObject *key, PyObject *value)
{
    int status = value ? PyDict_SetItem(scope, key, value) : -1;
    Py_XDECREF(value);
    return status;
}

/* Middleware may write to these dicts, so no two requests share one. */
#define PUT_COPY(name) put(scope, WORD(name), PyDict_Copy(service->held.name))

static PyObject *address_of(pnl_wire *wire, bool of_peer)
{
    PyObject *address = pnl_wire_address(wire, of_peer, false);
    if (address != NULL && address != Py_None)
        Py_SETREF(address,
                  PyTuple_Pack(2, PyTuple_GET_ITEM(address, 0), PyTuple_GET_ITEM(address, 2)));
    return address;
}

/* None if the model has it, as it does where the server listens on one address. */
static PyObject *server_address(pnl_asgi_service *service, pnl_wire *wire)
{
    PyObject *fixed = PyDict_GetItemWithError(service->held.scope, WORD(server));
    if (fixed == NULL && PyErr_Occurred())
        return NULL;
    return fixed == Py_None ? address_of(wire, false) : Py_NewRef(Py_None);
}

/* The connection's memo is (client, server). */
static int put_addresses(pnl_asgi_service *service, PyObject *scope, pnl_http_connection *self)
{
    if (self->memo == NULL) {
        PyObject *client = address_of(self->wire, true);
        PyObject *server = client ? server_address(service, self->wire) : NULL;
        self->memo = server ? PyTuple_Pack(2, client, server) : NULL;
        Py_XDECREF(client);
        Py_XDECREF(server);
    }
    if (self->memo == NULL ||
        PyDict_SetItem(scope, WORD(client), PyTuple_GET_ITEM(self->memo, 0)) < 0)
        return -1;
    PyObject *server = PyTuple_GET_ITEM(self->memo, 1);
    return server == Py_None ? 0 : PyDict_SetItem(scope, WORD(server), server);
}

static PyObject *decode_path(PyObject *raw)
{
    pnl_http_span path = {PyBytes_AS_STRING(raw), (size_t)PyBytes_GET_SIZE(raw)};
    return pnl_percent_decode(path, 0);
}

/* RFC 9112 3.2.2: a target may begin with a scheme and an authority. */
static pnl_http_span without_authority(pnl_http_span path)
{
    if (path.data[0] == '/' || !pnl_http_is_absolute_form(path))
        return path;
    const char *end = path.data + path.size;
    const char *host = (const char *)memchr(path.data, '/', path.size) + 2;
    const char *slash = memchr(host, '/', (size_t)(end - host));
    return slash ? (pnl_http_span){slash, (size_t)(end - slash)} : PNL_HTTP_LITERAL("/");
}

static int put_target(pnl_asgi_service *service, PyObject *scope, pnl_http_span target)
{
    const char *mark = memchr(target.data, '?', target.size);
    pnl_http_span path = {target.data, mark ? (size_t)(mark - target.data) : target.size};
    if (mark != NULL && put(scope, WORD(query_string),
                            bytes_of((pnl_http_span){mark + 1, target.size - path.size - 1})) < 0)
        return -1;
    PyObject *raw = bytes_of(without_authority(path));
    if (raw != NULL && PyBytes_GET_SIZE(service->held.root_path) > 0)
        Py_SETREF(raw, PySequence_Concat(service->held.root_path, raw));
    if (raw != NULL && put(scope, WORD(path), decode_path(raw)) < 0)
        Py_CLEAR(raw);
    return put(scope, WORD(raw_path), raw);
}

static PyObject *header_new(pnl_http_field field)
{
    PyObject *name = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)field.name.size);
    PyObject *value = name ? bytes_of(field.value) : NULL;
    PyObject *pair = value ? PyTuple_New(2) : NULL;
    if (pair == NULL) {
        Py_XDECREF(name);
        Py_XDECREF(value);
        return NULL;
    }
    for (size_t i = 0; i < field.name.size; i++)
        PyBytes_AS_STRING(name)[i] = (char)Py_TOLOWER(field.name.data[i]);
    PyTuple_SET_ITEM(pair, 0, name);
    PyTuple_SET_ITEM(pair, 1, value);
    PyObject_GC_UnTrack(pair); /* as the collector would, once it had looked */
    return pair;
}

static bool is_forwarded(pnl_http_span name)
{
    const pnl_http_span prefix = PNL_HTTP_LITERAL("x-forwarded-");
    return name.size > prefix.size && (name.data[0] | 32) == 'x' &&
           pnl_http_name_equals((pnl_http_span){name.data, prefix.size}, prefix);
}

static PyObject *headers_new(pnl_http_span lines, bool *forwarded)
{
    PyObject *headers = PyList_New(0);
    for (pnl_http_field field; headers != NULL && pnl_http_field_next(&lines, &field);) {
        PyObject *header = header_new(field);
        if (header == NULL || PyList_Append(headers, header) < 0)
            Py_CLEAR(headers);
        Py_XDECREF(header);
        *forwarded |= is_forwarded(field.name);
    }
    return headers;
}

/* The model is that of a GET over HTTP/1.1 without a query. */
static int put_request_line(pnl_asgi_service *service, PyObject *scope,
                            const pnl_http_request *head)
{
    pnl_http_span method = head->method_name;
    if ((head->method != PNL_HTTP_GET &&
         put(scope, WORD(method),
             PyUnicode_FromStringAndSize(method.data, (Py_ssize_t)method.size)) < 0) ||
        (head->minor_version == 0 &&
         PyDict_SetItem(scope, WORD(http_version), WORD(version_1_0)) < 0))
        return -1;
    return put_target(service, scope, head->target);
}

PyObject *pnl_asgi_scope_new(pnl_http_connection *connection, const pnl_http_request *head)
{
    pnl_asgi_service *service = (pnl_asgi_service *)connection->service;
    PyObject *scope = PyDict_Copy(service->held.scope), *apply = service->held.apply_forwarded;
    bool forwarded = false;
    if (scope == NULL || PUT_COPY(asgi) < 0 || PUT_COPY(state) < 0 || PUT_COPY(extensions) < 0 ||
        put_addresses(service, scope, connection) < 0 ||
        put_request_line(service, scope, head) < 0 ||
        put(scope, WORD(headers), headers_new(head->fields, &forwarded)) < 0 ||
        (forwarded && apply != Py_None && pnl_discard(PyObject_CallOneArg(apply, scope)) < 0))
        Py_CLEAR(scope);
    return scope;
}

bool pnl_asgi_asks_for_websocket(const pnl_http_request *head)
{
    pnl_http_span lines = head->fields;
    for (pnl_http_field field; head->upgrade && pnl_http_field_next(&lines, &field);) {
        if (pnl_http_name_equals(field.name, PNL_HTTP_LITERAL("upgrade")))
            return pnl_http_name_equals(field.value, PNL_HTTP_LITERAL("websocket"));
    }
    return false;
}
