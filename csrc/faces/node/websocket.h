/* Framer: a Socket's bytes as WebSocket messages. It reads the wire itself, and writes through the
   Socket. What the frames mean is left to its owner, a pynodeloop.websocket Connection. */
#ifndef PNL_WEBSOCKET_H
#define PNL_WEBSOCKET_H

#include "faces/node/socket.h"
#include "proto/websocket_frame.h"

typedef struct {
    PyObject_HEAD
    pnl_socket *socket;
    pnl_loop *loop;            /* borrowed from the socket */
    PyObject *owner, *context; /* NULL once the wire has closed */

    pnl_ws_parser parser;
    PyObject *message; /* NULL, or bytes of which the first `filled` have arrived */
    size_t filled;
    char control[PNL_WS_MAX_CONTROL];
    uint8_t control_size;

    pnl_buffer unparsed; /* what was left of a read, from `unparsed_start` on */
    size_t unparsed_start;
    pnl_deferred resume_work;
    bool held;    /* by the owner */
    bool stopped; /* input is read and dropped */
    bool corked, end_told;

    bool sending_message; /* a fragment has been sent, and not yet the last */
    uint8_t keys_left, keys[32][PNL_WS_KEY_SIZE];
} pnl_framer;

int pnl_websocket_setup(PyObject *module, pnl_state *state);

/* websocket_input.c */
extern const pnl_sink pnl_framer_sink;
/* Goes on with the input in the loop's next pending phase. */
void pnl_framer_resume_later(pnl_framer *framer);
/* Sends the replies that were waiting for the rest of a read to be handled. */
int pnl_framer_uncork(pnl_framer *framer);

#endif
