/* Query strings, cookies and percent-encoding, for pynodeloop.url and pynodeloop.express. */
#ifndef PNL_URL_H
#define PNL_URL_H

#include "base/state.h"

int pnl_url_setup(PyObject *module, pnl_state *state);

#endif
