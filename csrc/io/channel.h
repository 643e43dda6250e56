/* Frames over a Unix socket, between a parent and its child.

   Each direction has a wire of its own. So a write to a peer that has gone does not discard what
   that peer sent last, and unsent frames keep the loop alive even if nobody is listening. They
   are still written if the loop closes. */
#ifndef PNL_CHANNEL_H
#define PNL_CHANNEL_H

#include "io/channel_payload.h"
#include "io/wire.h"

typedef struct {
    PyObject_HEAD
    pnl_wire *input, *output;
    /* Owned until both wires have closed. */
    PyObject *on_frame, *on_written, *on_closed, *context;

    pnl_frame_head head;
    PyObject *payload; /* NULL, or the object that is being filled */
    size_t filled;

    PyObject *in_flight;                  /* NULL, or the last part of the wire's one write */
    char large_head[PNL_FRAME_HEAD_SIZE]; /* the part before that, if there is one */
    pnl_buffer queued;                    /* the frames behind those */
    unsigned long long accepted, submitted, written; /* counts of frames */
    bool ending;                                     /* it closes once all is written */
    pnl_deferred rescue;                             /* listed while the wires hold the channel */
} pnl_channel;

int pnl_channel_setup(PyObject *module, pnl_state *state);
int pnl_channel_blocking_setup(PyObject *module, pnl_state *state);

/* Takes copies of the descriptor. */
int pnl_channel_open(pnl_channel *channel, pnl_loop *loop, int descriptor);

/* A failed write closes `output`, and is not an exception. */
int pnl_channel_send(pnl_channel *channel, const char *head, PyObject *payload);

/* The bytes that the kernel has yet to take. */
size_t pnl_channel_unsent(const pnl_channel *channel);

/* Drops further input, and closes the channel once all has been written. */
void pnl_channel_end(pnl_channel *channel);

#endif
