/* A client's HTTP/1.1 connection: framing, keep-alive and the time that it may stand idle.

   It carries one exchange at a time, and never pipelines. What an exchange looks like to Python,
   and which connection it gets, is the business of a face. */
#ifndef PNL_HTTP_CLIENT_H
#define PNL_HTTP_CLIENT_H

#include "io/http_head.h"
#include "io/wire.h"
#include "proto/http_body.h"
#include "proto/http_response.h"

typedef struct pnl_http_client pnl_http_client;

typedef enum {
    PNL_EXCHANGE_REUSABLE, /* the connection is idle */
    PNL_EXCHANGE_SPENT,    /* the connection is closing */
    PNL_EXCHANGE_DECLINED, /* the same, and the server did not want the rest of the request */
} pnl_exchange_outcome;

/* Each is called inside pnl_invoke, in the exchange's context. All that one read holds is told in
   one such call. Failing in the first four ends the connection. */
typedef struct {
    /* For interim heads too. It may call pnl_http_client_detach, and then owns `rest`. */
    int (*head)(PyObject *exchange, const pnl_http_response *head, pnl_http_span rest);
    int (*body)(PyObject *exchange, pnl_http_span data);
    int (*trailers)(PyObject *exchange, pnl_http_span part);
    int (*body_end)(PyObject *exchange);
    pnl_action flushed, timed_out;
    /* After either of these the exchange is no longer the connection's. */
    int (*released)(PyObject *exchange, pnl_exchange_outcome outcome);
    pnl_action failed; /* with the error; the connection has closed */
} pnl_http_client_face;

typedef struct {
    pnl_http_method method;
    uint32_t max_header_size;
    uint64_t idle_limit; /* nanoseconds that the connection may be kept afterwards; 0 closes it */
} pnl_exchange_terms;

typedef enum {
    PNL_CLIENT_IDLE,
    PNL_CLIENT_AT_HEAD,
    PNL_CLIENT_AT_BODY,
    PNL_CLIENT_SENDING, /* the response has been read, and the request is still going out */
    PNL_CLIENT_OVER,
} pnl_http_client_phase;

struct pnl_http_client {
    PyObject_HEAD
    pnl_wire *wire;
    const pnl_http_client_face *face;
    PyObject *exchange, *context; /* owned */
    pnl_exchange_terms terms;

    pnl_http_span fresh; /* the read that is being handled */
    pnl_buffer partial_head;
    pnl_http_response_parser parser;
    pnl_http_body body;
    const pnl_http_error *malformed;
    pnl_deferred rest_work;
    size_t burst; /* what has been written since it last rested */
    uint64_t idle_since;
    uint8_t phase;
    bool reused : 1, resting : 1, flush_queued : 1;

    /* Of the current exchange. */
    bool head_sent : 1, body_sent : 1, chunked : 1;
    bool answered : 1, declined : 1, ends_at_close : 1, spoke_out_of_turn : 1;
};

int pnl_http_client_setup(PyObject *module, pnl_state *state);

/* Borrowed: the connection that reads the wire, or NULL. */
pnl_http_client *pnl_http_client_of(const pnl_wire *wire);

/* It is idle, and begins to work once it is the wire's reader, with this sink. */
pnl_http_client *pnl_http_client_new(pnl_wire *wire, const pnl_http_client_face *face);
extern const pnl_sink pnl_http_client_sink;

/* None of the rest calls the face or any user code. */

/* Whether it is idle, and nothing shows that the server has let go of it. */
bool pnl_http_client_is_ready(pnl_http_client *client);

void pnl_http_client_begin(pnl_http_client *client, PyObject *exchange, PyObject *context,
                           const pnl_exchange_terms *terms);

/* Gives up the exchange, and leaves the wire to be closed or to get another reader. */
void pnl_http_client_detach(pnl_http_client *client);

/* Whether a connection that has failed was closed by a server that had not seen the request yet,
   for all that we can tell (RFC 9112 9.5). */
bool pnl_http_client_was_stale(const pnl_http_client *client);

/* A head without a length is followed by chunks. */
int pnl_http_client_send_head(pnl_http_client *client, const pnl_http_head *head,
                              bool states_length);
int pnl_http_client_send_body(pnl_http_client *client, PyObject *const *chunks, Py_ssize_t count);
int pnl_http_client_send_end(pnl_http_client *client, pnl_http_span trailers);
/* In place of those three: `request` is bytes that hold a head and all of its body. */
int pnl_http_client_send_whole(pnl_http_client *client, PyObject *request);
/* Sends what is staged when the current callback returns. */
int pnl_http_client_flush_soon(pnl_http_client *client);

/* Whether the request may go on after a send. If not, the face will hear of it. */
static inline bool pnl_http_client_is_sent(const pnl_http_client *client)
{
    return client->wire->backlog == 0 && !client->resting && pnl_wire_is_open(client->wire);
}

/* Between http_client.c and http_client_output.c: holds the request back until the next turn. */
void pnl_http_client_rest(pnl_http_client *client);

#endif
