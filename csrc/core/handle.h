/* The one lifetime rule for everything that embeds a libuv handle.

   From pnl_handle_open until libuv's close callback the loop holds a reference to the object, so a
   destructor never touches libuv, and a libuv callback never meets a freed object. */
#ifndef PNL_HANDLE_H
#define PNL_HANDLE_H

#include "core/invoke.h"

typedef struct pnl_handle pnl_handle;

typedef struct {
    const char *name;
    /* Both may be NULL. `closing` runs inside pnl_handle_close, after uv_close, and calls no user
       code. `closed` runs in the close phase; it drops whatever references the handle holds. */
    void (*closing)(pnl_handle *);
    void (*closed)(pnl_handle *);
} pnl_handle_kind;

struct pnl_handle {
    PyObject_HEAD
    pnl_loop *loop; /* owned */
    const pnl_handle_kind *kind;
    uv_handle_t *uv;
    PyObject *origin; /* the user's (file, line) that made it */
    long cell;        /* of a notebook: the one that last gave it something to wait for */
    pnl_link link;
    pnl_deferred close_work;
    bool open;       /* between pnl_handle_open and pnl_handle_close */
    bool referenced; /* the user's choice */
    bool active;     /* waiting for something; with `referenced`, this keeps the loop alive */
};

int pnl_handle_setup(PyObject *module, pnl_state *state);

/* A zeroed object of `type`, a subtype of Handle. A NULL `origin` means the calling user code. */
void *pnl_handle_new(pnl_loop *loop, PyTypeObject *type, PyObject *origin);

/* To be called as soon as the embedded handle's uv_*_init has succeeded. */
void pnl_handle_open(pnl_handle *handle, const pnl_handle_kind *kind, void *uv);

/* uv_poll_init and pnl_handle_open in one: 0, or a libuv error. `descriptor` is the handle's own,
   and is closed on failure; -1 stands for the failure that errno holds. */
int pnl_handle_open_poll(pnl_handle *handle, const pnl_handle_kind *kind, uv_poll_t *uv,
                         int descriptor);

/* Idempotent, and calls no user code. */
void pnl_handle_close(pnl_handle *handle);

void pnl_handle_set_active(pnl_handle *handle, bool active);
void pnl_handle_set_referenced(pnl_handle *handle, bool referenced);

void pnl_handles_close(pnl_loop *loop);
int pnl_handles_list(pnl_loop *loop, PyObject *holders);
/* Whether one of them keeps the loop alive for that cell of a notebook. */
bool pnl_handles_serve(pnl_loop *loop, long cell);

/* Appends one row of Loop._holders(). `origin` is (file, line), a callback, or NULL. */
int pnl_holders_add(PyObject *holders, const char *kind, PyObject *origin, bool referenced);

#endif
