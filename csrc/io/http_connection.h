/* A server's HTTP/1.1 connection: framing, keep-alive, pipelining, limits and deadlines.

   It serves one exchange at a time. A pipelined request waits until the response before it has been
   handed to the kernel, so a client that does not read is paused rather than buffered for. What an
   exchange looks like to Python is the business of a face. */
#ifndef PNL_HTTP_CONNECTION_H
#define PNL_HTTP_CONNECTION_H

#include "io/http_head.h"
#include "io/service.h"
#include "proto/http_body.h"
#include "proto/http_request.h"

typedef struct pnl_http_connection pnl_http_connection;

/* Called from a phase of the loop, so each may use pnl_invoke. All but `request` and `refused`
   concern connection->exchange. */
typedef struct {
    /* Sets `exchange` and `context`, or calls pnl_http_detach. `rest` is what followed the head. */
    void (*request)(pnl_http_connection *, const pnl_http_request *head, pnl_http_span rest);
    void (*body)(pnl_http_connection *, pnl_http_span data);
    void (*trailers)(pnl_http_connection *, pnl_http_span part);
    void (*body_end)(pnl_http_connection *); /* not called for a request without a body */
    void (*flushed)(pnl_http_connection *);
    /* The exchange is over before its end, and is no longer the connection's. */
    void (*aborted)(pnl_http_connection *, PyObject *exchange, PyObject *context);
    /* A bad or late request. Unless this writes to the wire, the error's status is sent. */
    void (*refused)(pnl_http_connection *, const pnl_http_error *error);
    /* The wire's silence limit has passed, with or without an exchange. NULL closes the wire. */
    void (*timed_out)(pnl_http_connection *);
} pnl_http_face;

typedef struct {
    pnl_service service;
    const pnl_http_face *face;
    /* In milliseconds; 0 is never. */
    unsigned keep_alive_timeout, headers_timeout, request_timeout, timeout;
    unsigned max_header_size;
    unsigned max_requests_per_socket; /* 0 for no limit */
    PyObject *default_fields;         /* NULL, or bytes that the face owns: header lines */
    char omits_date;
    time_t date_second;
    char date[PNL_HTTP_DATE_SIZE];
} pnl_http_service;

typedef enum {
    PNL_AT_HEAD,
    PNL_AT_BODY,
    PNL_AT_RESPONSE, /* the request has been read */
    PNL_AT_CLOSE,    /* input is discarded until the peer has seen our end */
    PNL_AT_DETACHED,
} pnl_http_phase;

struct pnl_http_connection {
    PyObject_HEAD
    pnl_wire *wire;
    pnl_http_service *service;
    PyObject *exchange, *context; /* the face's; owned until both directions are done */
    PyObject *memo;               /* the face's, from one exchange to the next; in no cycle */

    pnl_buffer input; /* received and not yet parsed, from `input_start` on */
    size_t input_start;
    pnl_http_request_parser parser;
    pnl_http_body body;
    pnl_deferred wake_work;
    pnl_timer timer;
    uint64_t requests;
    pnl_request_span span;
    uint64_t retires_at;  /* for a face that limits its age */
    size_t burst;         /* what the response has written since it last rested */
    uint16_t probe_delay; /* milliseconds */
    uint8_t phase, deadline;
    bool pumping : 1, has_more_input : 1, body_paused : 1, flush_queued : 1, resting : 1;

    /* Of the current exchange. */
    bool is_1_1 : 1, is_head : 1, client_closes : 1, keep_alive : 1, owes_continue : 1;
    bool responding : 1, head_sent : 1, body_sent : 1;
    bool chunked : 1, bodiless : 1, close_delimited : 1;
    bool probed : 1, sent_ahead : 1; /* see pnl_http_probe */
};

int pnl_http_connection_setup(PyObject *module, pnl_state *state);

/* For the tp_new of a subtype of HttpService. */
PyObject *pnl_http_service_new(PyTypeObject *type, PyObject *args, const pnl_http_face *face,
                               pnl_action accept);

/* Starts serving on a wire that the service has accepted. */
int pnl_http_serve(pnl_http_service *service, pnl_wire *wire);

/* Cuts it and reports the exception, which outside any callback can only be for want of memory. */
void pnl_http_give_up(pnl_http_connection *connection);

/* Answers a request that gets no exchange with a status, and closes. */
void pnl_http_decline(pnl_http_connection *connection, int status);

/* None of the rest calls the face or any user code. */

/* Borrowed, and NULL if empty: the context that an exchange starts from. It must not be changed. */
static inline PyObject *pnl_http_context(const pnl_http_connection *connection)
{
    PyObject *with_route = connection->span.context;
    return with_route ? with_route : connection->service->service.context;
}

void pnl_http_pause_body(pnl_http_connection *connection, bool paused);

/* The response has been sent, or given up. The rest of the request is still parsed, except that a
   connection that is closing drops it unless `wants_body`. */
void pnl_http_release(pnl_http_connection *connection, bool wants_body);

/* Ends the connection so that a response cut short cannot look complete. */
void pnl_http_cut(pnl_http_connection *connection);

/* Leaves the wire to whoever attaches to it next. */
void pnl_http_detach(pnl_http_connection *connection);

/* Holds the response back until the loop's next turn. */
void pnl_http_rest(pnl_http_connection *connection);

/* Whether a response may go on after a send. Otherwise `flushed` or `aborted` is to come. */
static inline bool pnl_http_is_sent(const pnl_http_connection *connection)
{
    return connection->wire->backlog == 0 && !connection->resting &&
           pnl_wire_is_open(connection->wire);
}

/* http_output.c */

/* Begins a head with the status's own reason, and what the service puts in every response. */
int pnl_http_start_head(const pnl_http_service *service, pnl_http_head *head, int status);
/* `length` is that of the whole body, or -1 if that is not known yet. */
int pnl_http_send_head(pnl_http_connection *connection, const pnl_http_head *head, int64_t length);
/* An informational response, from its status line to the end of its last field. */
int pnl_http_send_interim(pnl_http_connection *connection, pnl_http_span text);
int pnl_http_send_continue(pnl_http_connection *connection);
/* `more` is false when pnl_http_send_end is about to follow. */
int pnl_http_send_body(pnl_http_connection *connection, PyObject *const *chunks, Py_ssize_t count,
                       bool more);
int pnl_http_send_end(pnl_http_connection *connection, pnl_http_span trailers);
/* A whole response that says no more than its status. */
int pnl_http_send_status(pnl_http_connection *connection, int status);

/* A client that has left and one that has only half-closed both show as the end of input. Sending
   the response's next byte early tells them apart: the first answers with a reset. */
int pnl_http_probe(pnl_http_connection *connection);

#endif
