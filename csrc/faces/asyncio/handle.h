/* Subclasses of asyncio.Handle and asyncio.TimerHandle, which C makes and runs. */
#ifndef PNL_ASYNCIO_HANDLE_H
#define PNL_ASYNCIO_HANDLE_H

#include "faces/asyncio/loop.h"

/* These are the base class's own slots, so that its methods work. Python can therefore put anything
   in them. The collector is shown a handle only once the loop has let go of it. */
typedef struct {
    PyObject_HEAD
    PyObject *args, *callback, *cancelled;
    PyObject *context; /* NULL stands for an empty one that nobody has asked for */
    PyObject *loop, *repr, *source_traceback;
    PNL_INLINE_WEAK_LIST
} pnl_aio_handle;

int pnl_aio_handle_setup(PyObject *module, pnl_state *state);

/* A handle for args[0](*args[1:]). `context` may be NULL or None, for a copy of the current one. */
pnl_aio_handle *pnl_aio_handle_new(pnl_aio_loop *loop, PyTypeObject *type, PyObject *const *args,
                                   Py_ssize_t count, PyObject *context);

/* The same for a call of the loop's `method`, with its keyword and the checks of debug mode. */
pnl_aio_handle *pnl_aio_handle_parse(pnl_aio_loop *loop, PyTypeObject *type, const char *method,
                                     PNL_ARGUMENTS);

/* Queues any asyncio.Handle for the check phase. The reference is borrowed. */
int pnl_aio_handle_queue_now(pnl_aio_loop *loop, PyObject *handle);

/* The same, behind what other threads have posted. */
static inline int pnl_aio_handle_queue(pnl_aio_loop *loop, PyObject *handle)
{
    pnl_aio_inbox_collect(loop);
    return pnl_aio_handle_queue_now(loop, handle);
}

/* As pnl_aio_handle_queue_now, but takes the loop's reference, and halts the loop on failure. */
void pnl_aio_handle_hand_over(pnl_aio_loop *loop, pnl_aio_handle *handle);
/* Drops the loop's reference. */
void pnl_aio_handle_release(pnl_aio_handle *handle);

PyObject *pnl_aio_handle_cancel(pnl_aio_handle *handle, PyObject *ignored);

/* Makes a type of `spec` under asyncio's class `base`, whose slots must be where `slots` says. */
int pnl_aio_handle_type_add(PyObject *module, PyType_Spec *spec, const char *base,
                            const PyMemberDef *slots, PyTypeObject **type);
int pnl_aio_handle_traverse(pnl_aio_handle *handle, visitproc visit, void *arg);
int pnl_aio_handle_clear(pnl_aio_handle *handle);
extern PyGetSetDef pnl_aio_handle_properties[];

/* timer.c */
int pnl_aio_timer_setup(PyObject *module, pnl_state *state);
PyObject *pnl_aio_call_at(pnl_aio_loop *loop, PNL_ARGUMENTS);
PyObject *pnl_aio_call_later(pnl_aio_loop *loop, PNL_ARGUMENTS);
PyObject *pnl_aio_timers(pnl_aio_loop *loop, PyObject *ignored);
void pnl_aio_timers_queue_due(pnl_aio_loop *loop);

#endif
