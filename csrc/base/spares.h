/* Objects kept for reuse. Python's allocator gives memory back to the system as soon as a burst of
   callbacks ends, and faulting it in again is a third of the cost of the next burst. */
#ifndef PNL_SPARES_H
#define PNL_SPARES_H

#include "base/compat.h"

#define PNL_SPARES_MOST (128 * 1024)

/* A stack of live objects of one type, chained through the word that follows the object's header,
   which is NULL again when one is taken. A zeroed stack is empty. */
typedef struct {
    PyObject *top; /* owned, like those below it */
    size_t count;
} pnl_spares;

/* Takes the only reference to an object that holds none, and that the collector does not track. */
static inline void pnl_spares_put(pnl_spares *spares, void *object)
{
    if (spares->count == PNL_SPARES_MOST) {
        Py_DECREF(object);
        return;
    }
    memcpy((PyObject *)object + 1, &spares->top, sizeof(void *));
    spares->top = object;
    spares->count++;
}

/* NULL when there is none. */
static inline void *pnl_spares_take(pnl_spares *spares)
{
    PyObject *object = spares->top;
    if (object != NULL) {
        memcpy(&spares->top, object + 1, sizeof(void *));
        memset(object + 1, 0, sizeof(void *));
        spares->count--;
        /* They lie in the order in which they ran, which for timers is all over memory. */
        __builtin_prefetch(spares->top, 1);
        __builtin_prefetch((void *)((uintptr_t)spares->top + 64), 1);
    }
    return object;
}

static inline void pnl_spares_trim(pnl_spares *spares, size_t count)
{
    while (spares->count > count)
        Py_DecRef(pnl_spares_take(spares));
}

#endif
