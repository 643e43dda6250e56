/* The parameters of the fs functions: each checks an argument and stores it in the job. */
#ifndef PNL_FS_PARAMETERS_H
#define PNL_FS_PARAMETERS_H

#include "io/fs.h"

/* `value` is None where the argument was left out. 0, or -1 with an exception set. */
typedef int pnl_fs_converter(pnl_fs_job *job, PyObject *value, const char *name);

pnl_fs_converter pnl_fs_take_path, pnl_fs_take_destination, pnl_fs_take_fd, pnl_fs_take_path_or_fd,
    pnl_fs_take_read_flags, pnl_fs_take_write_flags, pnl_fs_take_append_flags,
    pnl_fs_take_file_mode, pnl_fs_take_flush, pnl_fs_take_encoding, pnl_fs_take_data;

int pnl_fs_functions_setup(PyObject *module, pnl_state *state);

#endif
