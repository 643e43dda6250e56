/* Making an outgoing TCP connection to one address. */
#ifndef PNL_DIAL_H
#define PNL_DIAL_H

#include "base/state.h"

int pnl_dial_setup(PyObject *module, pnl_state *state);

#endif
