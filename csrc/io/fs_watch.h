/* A handle that watches one file or directory. pynodeloop.fs.watch is made of these. */
#ifndef PNL_FS_WATCH_H
#define PNL_FS_WATCH_H

#include "base/state.h"

int pnl_fs_watch_setup(PyObject *module, pnl_state *state);

#endif
