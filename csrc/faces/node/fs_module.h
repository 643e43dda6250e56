/* The native part of pynodeloop.fs. */
#ifndef PNL_FS_MODULE_H
#define PNL_FS_MODULE_H

#include "base/state.h"

int pnl_fs_setup(PyObject *module, pnl_state *state);

#endif
