/* What Express does for every request: finding the layers that may match, calling their handlers in
   turn, sending a body and opening a file. The rest is in pynodeloop/express. */
#ifndef PNL_EXPRESS_H
#define PNL_EXPRESS_H

#include "faces/node/http.h"

/* The base of express.Router. */
typedef struct {
    PyObject_HEAD
    pnl_state *state;
    PyObject *layers; /* a list of (match, methods or None, handlers) */
    PyObject *index;  /* the root of a tree of path segments; see express_table.c */
    char has_params;  /* whether it has param() callbacks, or merges params */
} pnl_route_table;

int pnl_express_setup(PyObject *module, pnl_state *state);

/* express_table.c */
int pnl_route_table_setup(PyObject *module, pnl_state *state);
/* The first layer from `first` on that may match `path`; the number of layers if none does. */
Py_ssize_t pnl_route_table_find(pnl_route_table *table, PyObject *path, Py_ssize_t first);

/* express_url.c. The URLs are request targets, in origin or absolute form. */
PyObject *pnl_url_path(PyObject *url);
/* Replaces the first `size` characters of the URL's path with `text`. */
PyObject *pnl_url_splice(PyObject *url, Py_ssize_t size, PyObject *text);

/* express_walk.c */
int pnl_walk_setup(PyObject *module, pnl_state *state);
PyObject *pnl_walk_start(pnl_route_table *table, PyObject *const *args, Py_ssize_t count);

/* express_send.c and express_file.c */
int pnl_express_send_setup(pnl_state *state);
PyObject *pnl_express_send(PyObject *module, PyObject *args);
PyObject *pnl_express_open(PyObject *module, PyObject *args);

#endif
