/* The load generator: it sends one request again and again, and tallies how each fared.

   load.c decides when a request starts and when the test ends. A lane (load_lane.c) is one
   connection, and carries one request at a time. */
#ifndef PNL_LOAD_H
#define PNL_LOAD_H

#include "core/completion.h"
#include "io/http_client.h"
#include "proto/load_tally.h"

typedef struct {
    pnl_handle handle;
    uv_poll_t uv;
    int clock;      /* an alarm: the loop's timers round up to 1 ms, which would pass for latency */
    uint64_t alarm; /* when it will ring; UINT64_MAX if it will not */
    pnl_completion completion;
    PyObject *failure; /* why the test could not go on, or NULL */

    pnl_ip_address address;
    PyObject *tls;     /* the settings of a handshake, or None */
    PyObject *request; /* bytes */
    pnl_exchange_terms terms;
    uint64_t concurrency, limit;
    uint64_t duration, timeout; /* nanoseconds */
    double period;              /* nanoseconds between requests; 0 starts each when another ends */

    uint64_t began, ended;
    uint64_t started, in_flight;
    pnl_link busy; /* of lanes, in the order in which their requests started */
    pnl_link idle;
    uint64_t connections, bytes_read, body_bytes;
    uint64_t unfinished, longest_unfinished;
    PyObject *errors; /* a dict of counts, by code */
    pnl_tally *tally;
} pnl_load;

/* The list that it is in owns a reference. */
typedef struct {
    PyObject_HEAD
    pnl_load *load;          /* owned */
    pnl_wire *wire;          /* owned */
    pnl_http_client *client; /* owned; NULL until the connection is ready for a request */
    pnl_link link;
    uint64_t due, started; /* latency counts from the first, and the timeout from the second */
    uint16_t status;
} pnl_load_lane;

int pnl_load_setup(PyObject *module, pnl_state *state);
int pnl_load_lane_setup(PyObject *module, pnl_state *state);

static inline pnl_load_lane *pnl_load_lane_at(pnl_link *link)
{
    return PNL_CONTAINER(link, pnl_load_lane, link);
}

/* Starts a request, on an idle connection if there is one, and puts its lane last in `busy`. */
int pnl_load_lane_start(pnl_load *load, uint64_t due, uint64_t now);
/* Closes its connection and takes it off its list, which may free it. Nothing more is heard of it.
 */
void pnl_load_lane_drop(pnl_load_lane *lane);

/* A lane's request has ended, and the lane has left `busy`. `error` is NULL if it has a status. */
void pnl_load_note_end(pnl_load *load, uint64_t due, unsigned status, PyObject *error);
/* Ends the test with the exception that is set, and clears it. */
void pnl_load_fail(pnl_load *load);

PyObject *pnl_load_report(const pnl_load *load);

#endif
