/* The parameters of the fs functions: each checks an argument and stores it in the job. */
#ifndef PNL_FS_PARAMETERS_H
#define PNL_FS_PARAMETERS_H

#include "io/fs.h"

/* `value` is None where the argument was left out. 0, or -1 with an exception set. */
typedef int pnl_fs_converter(pnl_fs_job *job, PyObject *value, const char *name);

pnl_fs_converter pnl_fs_take_path, pnl_fs_take_destination, pnl_fs_take_fd, pnl_fs_take_path_or_fd,
    pnl_fs_take_read_flags, pnl_fs_take_write_flags, pnl_fs_take_append_flags, pnl_fs_take_mode,
    pnl_fs_take_file_mode, pnl_fs_take_directory_mode, pnl_fs_take_mode_bits, pnl_fs_take_flush,
    pnl_fs_take_force, pnl_fs_take_recursive, pnl_fs_take_with_types, pnl_fs_take_uid,
    pnl_fs_take_gid, pnl_fs_take_atime, pnl_fs_take_mtime, pnl_fs_take_position, pnl_fs_take_offset,
    pnl_fs_take_length, pnl_fs_take_signal, pnl_fs_take_encoding, pnl_fs_take_data,
    pnl_fs_take_read_buffer, pnl_fs_take_write_buffer;

#endif
