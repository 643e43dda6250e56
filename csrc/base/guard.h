/* What stands in for the GIL where there is none. With a GIL, all of this compiles to nothing.

   Each loop has a lock that covers it and all its objects. Every call from Python into the
   extension holds the lock of the object that it concerns, which pnl_type_add arranges. These are
   CPython's critical sections: like the GIL they are let go whenever the thread waits, so they
   cannot deadlock, and code that is right under the GIL is right under them. */
#ifndef PNL_GUARD_H
#define PNL_GUARD_H

#include "base/compat.h"

#if PNL_HAS_GIL

#define PNL_COVERED_BY(type, field) {0}
#define PNL_COVERED_FOR_NOW_BY(type, field) {0}
#define PNL_HAS_LOCK(type, field) {0}
#define PNL_LOCKS_ITSELF {0}
#define PNL_COVERS_ITSELF {0}
#define PNL_GUARD(object) ((void)0)
#define PNL_LOCK(mutex) ((void)0)
#define PNL_LOCK_OBJECT(object) ((void)0)
#define PNL_LOCK_IF_LIST(object) ((void)0)

#define pnl_guard_spec(spec) 0
#define pnl_guard_type(type) 0
#define pnl_guard_functions(dict) 0

#else

typedef enum { PNL_SELF = 1, PNL_NOTHING, PNL_FIELD, PNL_FLEETING_FIELD, PNL_OWN_LOCK } pnl_cover;
#define PNL_COVER_BITS 3
#define PNL_COVER(cover, offset) {Py_tp_token, (void *)((offset) << PNL_COVER_BITS | (cover))}, {0}

/* One of these, in place of the {0} that ends a type's slots, says which lock covers its objects.
   Without one it is as for the base type, or else the object's own lock, as it is while the field
   is NULL. */
/* That of the object in `field`, which is set once. */
#define PNL_COVERED_BY(type, field) PNL_COVER(PNL_FIELD, offsetof(type, field))
/* The same for a field that changes, which it may do only under PNL_LOCK_OBJECT. */
#define PNL_COVERED_FOR_NOW_BY(type, field) PNL_COVER(PNL_FLEETING_FIELD, offsetof(type, field))
/* The mutex in `field`. */
#define PNL_HAS_LOCK(type, field) PNL_COVER(PNL_OWN_LOCK, offsetof(type, field))
/* None: it serves many threads at once, so its code locks only what it must. */
#define PNL_LOCKS_ITSELF PNL_COVER(PNL_NOTHING, 0)
#define PNL_COVERS_ITSELF PNL_COVER(PNL_SELF, 0)

typedef struct {
    PyCriticalSection section;
    PyObject *keeper; /* owned, or NULL: what the lock is a part of */
    bool entered;
} pnl_guard;

void pnl_guard_enter(pnl_guard *guard, void *object);
void pnl_guard_lock(pnl_guard *guard, PyMutex *mutex);
void pnl_guard_leave(pnl_guard *guard);

/* These hold a lock until the end of the block. */
#define PNL_UNTIL_BLOCK_ENDS __attribute__((cleanup(pnl_guard_leave))) pnl_guard
/* The one that covers `object`: for a way in from Python that is in no type's tables. */
#define PNL_GUARD(object)                                                                          \
    PNL_UNTIL_BLOCK_ENDS covering = {0};                                                           \
    pnl_guard_enter(&covering, object)
#define PNL_LOCK(mutex)                                                                            \
    PNL_UNTIL_BLOCK_ENDS locked = {0};                                                             \
    pnl_guard_lock(&locked, mutex)
/* The object's own, which for a dict or a list keeps other threads from changing it. */
#define PNL_LOCK_OBJECT(object) PNL_LOCK(pnl_mutex_of(object))
#define PNL_LOCK_IF_LIST(object) PNL_LOCK(PyList_Check(object) ? pnl_mutex_of(object) : NULL)

/* Borrowed, or NULL: the loop that covers a function of the module. core/thread.c provides it. */
extern PyObject *(*pnl_guard_default)(PyObject *module);

/* Puts a guard on each method, property and slot, before the type is made. */
int pnl_guard_spec(PyType_Spec *spec);
/* The same for the members that hold objects, afterwards. */
int pnl_guard_type(PyTypeObject *type);
/* The same for the functions among a dict's values. */
int pnl_guard_functions(PyObject *dict);

/* Between guard.c and guard_entries.c. `argument` is a call's first, or NULL. */
void pnl_guard_enter_call(pnl_guard *guard, PyObject *module_or_type, PyObject *argument);

#endif
#endif
