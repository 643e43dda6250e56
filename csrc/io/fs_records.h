/* The objects that file operations give: Stats, Dirent, ReadResult and WriteResult. */
#ifndef PNL_FS_RECORDS_H
#define PNL_FS_RECORDS_H

#include "base/state.h"

#include <uv.h>

int pnl_fs_records_setup(PyObject *module, pnl_state *state);

PyObject *pnl_stats_new(pnl_state *state, const uv_stat_t *stat);
PyObject *pnl_dirent_new(pnl_state *state, mode_t type, PyObject *name, PyObject *parent_path);

#endif
