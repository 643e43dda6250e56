/* One request's way through one router. Handlers know it as `next`. */
#ifndef PNL_EXPRESS_WALK_H
#define PNL_EXPRESS_WALK_H

#include "faces/node/express.h"

typedef struct pnl_walk {
    PyObject_HEAD
    vectorcallfunc call;
    pnl_route_table *table;
    pnl_response *response;
    struct pnl_walk *root; /* the request's outermost walk, or NULL in that one itself */
    PyObject *done;        /* the enclosing router's `next`, or NULL */
    PyObject *base_url;
    PyObject *outer_app, *outer_params; /* put back for `done` */

    Py_ssize_t next_layer, next_handler;
    PyObject *handlers;   /* the current layer's, or NULL */
    PyObject *method;     /* whose handlers those are, besides the ones for any */
    PyObject *trimmed;    /* what the current layer's mount took off the URL, or NULL */
    PyObject *allowed;    /* NULL, or a set: the methods that an OPTIONS request has passed */
    PyObject *param_memo; /* Python's */
    bool slash_added;

    /* Of the whole request, and so used only in the root. */
    PyObject *progress; /* Python's record of async handlers, or NULL */
    Py_ssize_t calls;   /* of handlers so far */
    int depth;          /* of calls to next() that have yet to return */
    bool expects_next;  /* the latest handler has a parameter for it */
} pnl_walk;

static inline pnl_walk *pnl_walk_root(pnl_walk *walk)
{
    return walk->root ? walk->root : walk;
}

/* express_step.c: next(signal), where `signal` is NULL, an error, "route" or "router". */
int pnl_walk_advance(pnl_walk *walk, PyObject *signal);

#endif
