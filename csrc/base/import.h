/* Calling into the package's Python modules, for set-up and policy that few programs need. */
#ifndef PNL_IMPORT_H
#define PNL_IMPORT_H

#include "base/compat.h"

/* Imports the module and calls its function. `format` is Py_BuildValue's, and must give a tuple. */
PyObject *pnl_call_python(const char *module, const char *function, const char *format, ...);

/* PyObject_CallMethod for an interned name, and a format that makes a tuple. With a fresh name it
   would miss the cache of methods, and without a GIL take a lock that all threads share. */
PyObject *pnl_call_method(void *object, PyObject *name, const char *format, ...);

#endif
