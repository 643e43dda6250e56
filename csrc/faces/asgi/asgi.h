/* The ASGI face of the HTTP connection. Each request is an exchange, and the app runs on it in a
   Task of its own. WebSockets, lifespan, logs and files are left to pynodeloop/asgi. */
#ifndef PNL_ASGI_H
#define PNL_ASGI_H

#include "io/http_connection.h"

/* clang-format off */
#define PNL_ASGI_WORDS(X)                                                                          \
    X(asgi, "asgi") X(body, "body") X(client, "client") X(extensions, "extensions")                \
    X(headers, "headers") X(http_version, "http_version") X(method, "method")                      \
    X(more_body, "more_body") X(path, "path") X(query_string, "query_string")                      \
    X(raw_path, "raw_path") X(server, "server") X(state, "state") X(status, "status")              \
    X(type, "type") X(version_1_0, "1.0")                                                          \
    X(request, "http.request") X(disconnect, "http.disconnect") X(start, "http.response.start")    \
    X(content, "http.response.body") X(pathsend, "http.response.pathsend")
/* clang-format on */

#define PNL_ASGI_WORD_FIELD(name, text) PyObject *name;

typedef struct {
    pnl_http_service http;
    struct {
        /* The constructor's keywords, in their order. Its stub says what each is. */
        PyObject *app, *scope, *root_path, *default_fields, *tasks;
        PyObject *new_future, *log_access, *apply_forwarded;
        PyObject *asgi, *state, *extensions; /* the dicts in `scope` */
        struct {
            PNL_ASGI_WORDS(PNL_ASGI_WORD_FIELD)
        } words;
    } held;                      /* all owned */
    Py_ssize_t most_concurrent;  /* 0 for no limit */
    Py_ssize_t requests_left;    /* the server is told when this falls to 0 */
    unsigned max_connection_age; /* milliseconds; 0 for no limit */
    char takes_websockets;
} pnl_asgi_service;

typedef struct {
    PyObject_HEAD
    pnl_asgi_service *service;
    pnl_http_connection *connection;
    PyObject *scope;
    PyObject *task;              /* while it is in the service's set */
    PyObject *readers, *writers; /* NULL, or lists of the Futures that calls wait on */

    PyObject *body; /* NULL, or bytes that have arrived and that the app has not taken */
    bool body_arrived : 1, body_taken : 1;

    bool is_head : 1, launched : 1, returned : 1;
    bool started : 1, completed : 1; /* the app has sent the response's start, and its end */
    bool released : 1;               /* all has gone to the kernel */
    bool gone : 1;                   /* the connection ended before that */
    uint8_t spared_sends;            /* see send_body */
    void *told; /* the context, and so the Task, that got the disconnect; only compared */
    pnl_http_head head;
    pnl_deferred head_work;
    PyObject *head_context; /* the app's, for the log of a head that goes out alone */
    uint64_t sent;
} pnl_asgi_exchange;

/* A coroutine: the app's run, or one receive() or send(). */
typedef struct pnl_asgi_call pnl_asgi_call;

/* Goes on with a call, at its start and whenever what it awaited has ended, perhaps with an
   exception set. It gives the outcome in `*result`, or PYGEN_NEXT and something to await. */
typedef PySendResult (*pnl_asgi_step)(pnl_asgi_call *call, PyObject **result);

struct pnl_asgi_call {
    PyObject_HEAD
    pnl_asgi_step step; /* NULL once it has ended */
    pnl_asgi_exchange *exchange;
    PyObject *message; /* to send */
    PyObject *future;  /* what it waits on */
    PyObject *awaited; /* an iterator */
    bool running;
};

#define PNL_ASGI_WORD(service, name) ((service)->held.words.name)

static inline pnl_loop *pnl_asgi_loop(const pnl_asgi_service *service)
{
    return service->http.service.loop;
}

/* service.c */
int pnl_asgi_setup(PyObject *module, pnl_state *state);
/* Calls a method of the Python server. Takes the reference to `args`, which may be NULL for an
   exception. */
PyObject *pnl_asgi_call_server(pnl_asgi_service *service, const char *name, PyObject *args);

/* scope.c */
PyObject *pnl_asgi_scope_new(pnl_http_connection *connection, const pnl_http_request *head);
bool pnl_asgi_asks_for_websocket(const pnl_http_request *head);

/* call.c */
int pnl_asgi_call_setup(PyObject *module, pnl_state *state);
PyObject *pnl_asgi_call_new(pnl_asgi_exchange *exchange, pnl_asgi_step step, PyObject *message);
/* For a step: waits until `*waiters` is woken. */
PySendResult pnl_asgi_wait(pnl_asgi_call *call, PyObject **waiters, PyObject **result);
/* For the step after that. -1 if the wait ended in an exception. */
int pnl_asgi_end_wait(pnl_asgi_call *call);
int pnl_asgi_wake(pnl_asgi_exchange *exchange, PyObject **waiters);

/* channel.c */
int pnl_asgi_channel_setup(PyObject *module, pnl_state *state);
PyObject *pnl_asgi_channel_new(pnl_asgi_exchange *exchange, bool sends);

/* exchange.c */
PySendResult pnl_asgi_receive(pnl_asgi_call *call, PyObject **result);
int pnl_asgi_exchange_setup(PyObject *module, pnl_state *state);
pnl_asgi_exchange *pnl_asgi_exchange_new(pnl_http_connection *connection, PyObject *scope);
int pnl_asgi_launch(pnl_loop *loop, PyObject *exchange, PyObject *unused);
int pnl_asgi_keep_body(pnl_asgi_exchange *exchange, pnl_http_span data);

/* response.c */
PySendResult pnl_asgi_send(pnl_asgi_call *call, PyObject **result);
/* The backlog has gone to the kernel. */
int pnl_asgi_flushed(pnl_loop *loop, PyObject *exchange, PyObject *unused);
/* Ends a response that the app has not: with a 500 while that is possible, or else a cut. */
int pnl_asgi_fail(pnl_asgi_exchange *exchange);

/* NULL once the response is no longer the connection's to send. */
static inline pnl_http_connection *pnl_asgi_connection(const pnl_asgi_exchange *exchange)
{
    pnl_http_connection *connection = exchange->connection;
    bool is_current = connection->exchange == (PyObject *)exchange && connection->responding;
    return is_current && connection->phase != PNL_AT_CLOSE && pnl_wire_is_open(connection->wire)
               ? connection
               : NULL;
}

#endif
