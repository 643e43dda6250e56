/* Name look-ups, by the C library's resolver on the pool. */
#ifndef PNL_DNS_H
#define PNL_DNS_H

#include "base/state.h"

int pnl_dns_setup(PyObject *module, pnl_state *state);

#endif
