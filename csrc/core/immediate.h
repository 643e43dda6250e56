/* set_immediate: callbacks of the check phase. */
#ifndef PNL_IMMEDIATE_H
#define PNL_IMMEDIATE_H

#include "core/loop.h"

int pnl_immediate_setup(PyObject *module, pnl_state *state);
void pnl_immediates_run(pnl_loop *loop);
void pnl_immediates_discard(pnl_loop *loop);
int pnl_immediates_list(pnl_loop *loop, PyObject *holders);
/* Whether one of them keeps the loop alive for that cell of a notebook. */
bool pnl_immediates_serve(pnl_loop *loop, long cell);

#endif
