/* Node's face of an HTTP client: ClientRequest and its response. Which socket a request gets is
   decided by its pool, in pynodeloop/http/_agent.py. */
#ifndef PNL_NODE_HTTP_CLIENT_H
#define PNL_NODE_HTTP_CLIENT_H

#include "faces/node/http.h"
#include "faces/node/socket.h"
#include "io/http_client.h"

typedef struct pnl_client_response pnl_client_response;

typedef struct {
    PNL_OUTGOING_FIELDS
    PyObject *method, *path, *context;
    pnl_exchange_terms terms;
    pnl_http_client *connection; /* NULL while it waits for one, and once the exchange is over */
    pnl_socket *socket;
    PyObject *pool;
    pnl_client_response *response; /* until the request is destroyed */
    PyObject *content;    /* NULL or a tuple: the last write, while it may have to be sent */
    uint64_t timeout;     /* nanoseconds, or 0 */
    PyObject *wait_timer; /* stands in for the wire's timer until there is a connection */
    bool reused_socket;
    bool started : 1; /* the head is to be sent */
    bool content_sent : 1, streamed : 1, states_length : 1;
    bool delivered : 1; /* all has been sent, so the operations that are left have nothing to do */
    bool excused : 1;   /* being destroyed is no failure, and leaves the response alone */
} pnl_client_request;

struct pnl_client_response {
    pnl_request message;
    pnl_client_request *request;
    int status_code;
};

int pnl_node_http_client_setup(PyObject *module, pnl_state *state);

/* http_client_request.c. Sends what can be sent, and ends the operation that was waiting. */
int pnl_client_request_proceed(pnl_client_request *request);
/* Destroys the request without an error. */
int pnl_client_request_excuse(pnl_client_request *request);
/* Does that if both it and its response are done. */
int pnl_client_request_conclude(pnl_client_request *request);
PyObject *pnl_client_request_set_timeout(pnl_client_request *request, PyObject *emitter,
                                         PNL_ARGUMENTS);

/* http_client_exchange.c. 1 if the socket now carries the request, 0 if it is unfit to. */
int pnl_exchange_begin(pnl_client_request *request, pnl_socket *socket, PyObject *pool);
/* Closes its connection, if it has one. */
void pnl_exchange_abort(pnl_client_request *request);
/* Counts its timeout from now. */
int pnl_exchange_start_clock(pnl_client_request *request);

/* http_client_response.c */
int pnl_client_response_setup(PyObject *module, pnl_state *state);
pnl_client_response *pnl_client_response_new(pnl_client_request *request,
                                             const pnl_http_response *head);

#endif
