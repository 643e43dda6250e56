/* What wire.c and wire_output.c share. */
#ifndef PNL_WIRE_INTERNAL_H
#define PNL_WIRE_INTERNAL_H

#include "io/wire.h"

/* Calls one of a sink's functions, holding its owner: the call may replace the attachment. */
#define TELL(attachment, event, ...)                                                               \
    do {                                                                                           \
        const pnl_sink *sink = (attachment).sink;                                                  \
        if (sink != NULL && sink->event != NULL) {                                                 \
            PyObject *owner = Py_NewRef((attachment).owner);                                       \
            sink->event(__VA_ARGS__);                                                              \
            Py_DECREF(owner);                                                                      \
        }                                                                                          \
    } while (0)

#define TELL_BOTH(wire, event)                                                                     \
    do {                                                                                           \
        if (pnl_wire_is_open(wire))                                                                \
            TELL((wire)->reader, event, owner);                                                    \
        if (pnl_wire_is_open(wire))                                                                \
            TELL((wire)->watcher, event, owner);                                                   \
    } while (0)

static inline pnl_wire *wire_of(void *uv)
{
    return ((uv_handle_t *)uv)->data;
}

static inline void update_activity(pnl_wire *wire)
{
    pnl_handle_set_active(&wire->handle, wire->reading || wire->backlog > 0);
}

/* Has libuv read if the wire is `reading` or `holding`, and otherwise not. */
void pnl_wire_update_reading(pnl_wire *wire);

/* Sends what a wire that is `holding` has held, and its end if it has been shut. */
void pnl_wire_release_held(pnl_wire *wire);

void pnl_wire_note_traffic(pnl_wire *wire);

/* A write of `size` bytes has joined the backlog. The first starts the service's `send_timeout`. */
void pnl_wire_note_queued(pnl_wire *wire, size_t size);

/* Sends what TLS has produced, and closes the wire if TLS has failed. -1 only for memory. */
int pnl_wire_send_ciphertext(pnl_wire *wire);

#endif
