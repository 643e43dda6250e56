/* A child process as a handle of the loop. */
#ifndef PNL_PROCESS_H
#define PNL_PROCESS_H

#include "base/state.h"

int pnl_process_setup(PyObject *module, pnl_state *state);

#endif
