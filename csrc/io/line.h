/* The line between a primary and one of its workers: a packet socket that can carry descriptors.

   It is apart from the message channel so that a worker can wait on it for a listening socket, from
   any thread and with no loop running, and can learn from its end that the primary has died. */
#ifndef PNL_LINE_H
#define PNL_LINE_H

#include "base/state.h"

int pnl_line_setup(PyObject *module, pnl_state *state);
int pnl_deadline_setup(PyObject *module, pnl_state *state);

#endif
