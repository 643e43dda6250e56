/* Making an outgoing TCP connection to one address. */
#ifndef PNL_DIAL_H
#define PNL_DIAL_H

#include "io/wire.h"

int pnl_dial_setup(PyObject *module, pnl_state *state);

int pnl_ip_address_parse(const char *text, int port, pnl_ip_address *address);

/* A new reference to a wire that is connecting. Unless it is closed first, a phase of the loop will
   call on_connected(loop, target, wire) or on_error(loop, target, error). */
pnl_wire *pnl_dial(pnl_loop *loop, const pnl_ip_address *remote, PyObject *origin, void *target,
                   pnl_action on_connected, pnl_action on_error);

#endif
