/* The deadline for a server's client that takes none of the output that waits for it. */
#include "io/service.h"
#include "io/wire_internal.h"

#include <sys/ioctl.h>

/* Progress has no event, so it is looked for this often within the deadline. */
#define LOOKS 4

/* Grows as the peer reads, for as long as there is a backlog. The kernel's queue counts too, since
   libuv moves on only once much of that is free. */
static uint64_t progress(pnl_wire *wire)
{
    int in_kernel = 0;
    if (ioctl(pnl_wire_descriptor(wire), TIOCOUTQ, &in_kernel) < 0)
        in_kernel = 0;
    return wire->stall.queued - uv_stream_get_write_queue_size(&wire->uv.stream) -
           (uint64_t)in_kernel;
}

static void look(pnl_timer *timer);

static void look_later(pnl_wire *wire)
{
    pnl_loop *loop = wire->handle.loop;
    uint64_t delay = wire->service->send_timeout * PNL_MILLISECOND / LOOKS;
    wire->stall.timer.fire = look;
    if (delay > 0 &&
        pnl_timer_arm(&loop->timers, &wire->stall.timer, pnl_loop_now(loop), delay) < 0) {
        PyErr_Clear();
        pnl_wire_fail(wire, ENOMEM, "malloc");
    }
}

static void look(pnl_timer *timer)
{
    pnl_wire *wire = PNL_CONTAINER(timer, pnl_wire, stall.timer);
    uint64_t reached = progress(wire);
    bool has_moved = wire->stall.looks == 0 || reached != wire->stall.reached;
    wire->stall.reached = reached;
    wire->stall.looks = has_moved ? 1 : wire->stall.looks + 1;
    if (wire->stall.looks <= LOOKS) {
        look_later(wire);
        return;
    }
    pnl_wire_set_resetting(wire, true); /* or the kernel would go on holding its queue */
    pnl_wire_fail(wire, ETIMEDOUT, "write");
}

void pnl_wire_note_queued(pnl_wire *wire, size_t size)
{
    wire->stall.queued += size;
    if (wire->backlog == 1 && wire->service != NULL && pnl_wire_is_open(wire)) {
        wire->stall.looks = 0;
        look_later(wire);
    }
}
