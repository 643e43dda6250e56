/* What an __anext__() written in C gives. The type brings its own am_send and tp_iternext. */
#ifndef PNL_STEP_H
#define PNL_STEP_H

#include "base/compat.h"

typedef struct {
    PyObject_HEAD
    PyObject *waiting; /* NULL, or the await that it is suspended in */
} pnl_step;

/* With these a step is a coroutine to asyncio, so that create_task(anext(items)) works. */
extern PyMethodDef pnl_step_methods[];

#endif
