/* EventEmitter. It belongs to no loop; only a coroutine listener needs one. */
#ifndef PNL_EMITTER_H
#define PNL_EMITTER_H

#include "core/callback.h"

typedef struct pnl_emitter {
    PyObject_HEAD
    pnl_state *state;
    /* NULL, or a dict of non-empty lists. emit() holds its list, and a list that is held is copied
       before it is changed: that is the snapshot which Node promises, at no cost to emit(). */
    PyObject *events;
    PyObject *dict, *weak_references;
    /* May be NULL. Tells a subtype that a listener came or went. */
    int (*listeners_changed)(struct pnl_emitter *, PyObject *event, bool added);
    int max_listeners;
    bool warned;
} pnl_emitter;

typedef enum { PNL_APPEND = 0, PNL_PREPEND = 1, PNL_ONCE = 2 } pnl_listen_flags;

int pnl_emitter_setup(PyObject *module, pnl_state *state);

/* A zeroed object of `type`, a subtype of EventEmitter. */
void *pnl_emitter_new(pnl_state *state, PyTypeObject *type);
int pnl_emitter_traverse(pnl_emitter *emitter, visitproc visit, void *arg);
int pnl_emitter_clear(pnl_emitter *emitter);

int pnl_emitter_add(void *emitter, PyObject *event, PyObject *listener, pnl_listen_flags flags);
int pnl_emitter_remove(void *emitter, PyObject *event, PyObject *listener);
/* `event` may be NULL, for every event. */
int pnl_emitter_remove_all(void *emitter, PyObject *event);

/* Borrowed, and NULL where there are none; an exception is set if `event` cannot be hashed.
   Unless a loop's lock covers the emitter, the caller holds the emitter's own. */
static inline PyObject *pnl_listeners_of(const void *emitter, PyObject *event)
{
    PyObject *events = ((const pnl_emitter *)emitter)->events;
    return events ? PyDict_GetItemWithError(events, event) : NULL;
}

/* The same for one of our names. It cannot fail: a key whose comparison raises is another event. */
static inline PyObject *pnl_listeners_named(const void *emitter, PyObject *name)
{
    PyObject *events = ((const pnl_emitter *)emitter)->events;
    return events ? PyDict_GetItem(events, name) : NULL;
}

static inline Py_ssize_t pnl_listener_count(const void *emitter, PyObject *name)
{
    PNL_LOCK_OBJECT(emitter);
    PyObject *listeners = pnl_listeners_named(emitter, name);
    return listeners ? PyList_GET_SIZE(listeners) : 0;
}

/* Borrowed: the user's function behind an entry of such a list. */
PyObject *pnl_listener_unwrap(pnl_state *state, PyObject *entry);

/* 1 if there were listeners, 0 if not, -1 if one raised or an "error" event had none. */
int pnl_emit(void *emitter, PyObject *event, PyObject *const *args, Py_ssize_t count);

/* Emits an event with one argument, or none for NULL, and returns 0 or -1. */
static inline int pnl_notify(void *emitter, PyObject *event, PyObject *argument)
{
    return pnl_emit(emitter, event, &argument, argument != NULL) < 0 ? -1 : 0;
}

/* Between emitter.c and emitter_type.c. */
int pnl_once_setup(PyObject *module, pnl_state *state);

#endif
