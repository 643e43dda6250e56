/* Calling into the package's Python modules, for set-up and policy that few programs need. */
#ifndef PNL_IMPORT_H
#define PNL_IMPORT_H

#include "base/compat.h"

/* Imports the module and calls its function. `format` is Py_BuildValue's, and must give a tuple. */
PyObject *pnl_call_python(const char *module, const char *function, const char *format, ...);

#endif
