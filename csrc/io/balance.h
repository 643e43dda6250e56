/* Keeping the workers of a cluster level.

   All accept from the same socket, so no connection passes through the primary, and a blocked
   worker takes none. Each has a seat in a table that they share, and leaves the next connection to
   a rival that holds fewer. Nothing but the evenness depends on what the table says. */
#ifndef PNL_BALANCE_H
#define PNL_BALANCE_H

#include "core/loop.h"

typedef struct pnl_seat pnl_seat;

/* One listener's part in it. Zeroed, it takes every connection. */
typedef struct {
    pnl_seat *seat;
    uint32_t socket;   /* its inode, which is the same in every worker */
    uint32_t taken;    /* the table's count of connections when the wait began */
    uint64_t since;    /* when that was, or 0 */
    unsigned refusals; /* since then */
    unsigned entry;    /* of the seat's sockets */
} pnl_share;

typedef enum {
    PNL_TAKE,
    PNL_LEAVE, /* a rival is about to take it */
    PNL_REST,  /* the same, but it is slow to: stop polling for a moment */
} pnl_verdict;

int pnl_balance_setup(PyObject *module, pnl_state *state);

/* These do nothing in a process that has no seat. */
void pnl_share_begin(pnl_share *share, pnl_loop *loop, int descriptor);
void pnl_share_end(pnl_share *share);
/* Nobody waits for a listener that stands aside, as one does that cannot accept. */
void pnl_share_stand_aside(pnl_share *share, bool aside);

pnl_verdict pnl_share_decide(pnl_share *share, int descriptor);

/* Counts a connection that has been accepted (1) or closed (-1). `seat` may be NULL. */
void pnl_seat_count(pnl_seat *seat, int change);

#endif
