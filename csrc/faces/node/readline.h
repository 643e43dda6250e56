/* LineReader: the base of readline's Interface. It cuts bytes into lines, one as each is wanted. */
#ifndef PNL_READLINE_H
#define PNL_READLINE_H

#include "base/state.h"

int pnl_readline_setup(PyObject *module, pnl_state *state);

#endif
