/* Where other threads leave handles when there is no GIL, so that they never wait for the loop. */
#include "faces/asyncio/handle.h"

#if !PNL_HAS_GIL

/* False if the loop has closed, or with an exception set. */
static bool push(pnl_aio_loop *loop, PyObject *handle)
{
    pnl_aio_inbox *inbox = &loop->inbox;
    PyMutex_Lock(&inbox->lock);
    PyObject **slot = inbox->closed ? NULL : pnl_ring_push(&inbox->handles, sizeof(*slot));
    if (slot != NULL) {
        *slot = Py_NewRef(handle);
        if (!atomic_exchange(&inbox->filled, true) && !pnl_loop_inherited(&loop->core))
            pnl_poll_set_ring(&loop->set);
    }
    PyMutex_Unlock(&inbox->lock);
    return slot != NULL;
}

int pnl_aio_inbox_post(pnl_aio_loop *loop, PyObject *handle)
{
    if (push(loop, handle))
        return 0;
    return PyErr_Occurred() ? -1 : pnl_loop_refuse(&loop->core);
}

static void empty(pnl_aio_loop *loop, bool closes)
{
    pnl_aio_inbox *inbox = &loop->inbox;
    PyMutex_Lock(&inbox->lock);
    pnl_ring handles = inbox->handles;
    inbox->handles = (pnl_ring){0};
    inbox->filled = false;
    inbox->closed |= closes;
    PyMutex_Unlock(&inbox->lock);
    for (PyObject *handle; pnl_ring_shift(&handles, &handle, sizeof(handle));)
        pnl_aio_handle_hand_over(loop, (pnl_aio_handle *)handle);
    pnl_ring_free(&handles);
}

void pnl_aio_inbox_empty(pnl_aio_loop *loop)
{
    empty(loop, false);
}

void pnl_aio_inbox_close(pnl_aio_loop *loop)
{
    empty(loop, true);
}

#endif
