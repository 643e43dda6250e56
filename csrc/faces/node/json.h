/* JSON, for pynodeloop.express and for messages between processes. */
#ifndef PNL_JSON_H
#define PNL_JSON_H

#include "base/state.h"

int pnl_json_setup(PyObject *module, pnl_state *state);

#endif
