/* A call of an fs function: from its arguments to a job and a callback or a promise. */
#ifndef PNL_FS_CALL_H
#define PNL_FS_CALL_H

#include "base/arguments.h"
#include "faces/node/fs_parameters.h"

/* With the callback. */
#define PNL_FS_MAX_ARGUMENTS 8

typedef struct {
    const char *name;
    const pnl_fs_operation *operation;
    int required;
    struct {
        const char *name; /* NULL after the last */
        pnl_fs_converter *take;
    } parameters[PNL_FS_MAX_ARGUMENTS];
} pnl_fs_function;

PyObject *pnl_fs_call(const pnl_fs_function *function, PyObject *module, PNL_ARGUMENTS);

#endif
