/* Watches descriptors that the program owns. libuv cannot be given those: it would make them
   non-blocking, and abort if one were closed. On Linux it polls an epoll set that holds them.
   Elsewhere it polls copies, so a descriptor that is closed while watched stays open till removed.

   Each function gives 0 or a libuv error. */
#ifndef PNL_POLL_SET_H
#define PNL_POLL_SET_H

#include <uv.h>

#include "base/list.h"
#include "base/platform.h"

#define PNL_POLL_BELL (-1) /* in place of an event's descriptor */

typedef struct pnl_poll_set pnl_poll_set;

#if PNL_LINUX
#include <sys/epoll.h>

typedef struct epoll_event pnl_poll_event;
#define PNL_POLL_READ EPOLLIN
#define PNL_POLL_WRITE EPOLLOUT
#define PNL_POLL_ONCE EPOLLONESHOT /* the event ends the watch, which saves a system call */

struct pnl_poll_set {
    uv_poll_t uv;
    void (*on_ready)(pnl_poll_set *);
    int epoll, bell;
};
#else
typedef struct {
    uint32_t events;
    struct {
        int fd;
    } data;
} pnl_poll_event;
#define PNL_POLL_READ UV_READABLE
#define PNL_POLL_WRITE UV_WRITABLE
#define PNL_POLL_ONCE 0x100

struct pnl_poll_set {
    uv_async_t uv;
    void (*on_ready)(pnl_poll_set *);
    struct pnl_poll_member **members; /* by descriptor */
    size_t capacity;
    pnl_link ready;
    bool rang;
};
#endif

/* If this succeeds, the owner must uv_close `set->uv`, and then call pnl_poll_set_release. */
int pnl_poll_set_open(pnl_poll_set *set, uv_loop_t *loop);
void pnl_poll_set_release(pnl_poll_set *set);

/* `on_ready` runs inside libuv's poll, without the GIL, while there are events to take. */
int pnl_poll_set_start(pnl_poll_set *set, void (*on_ready)(pnl_poll_set *));

/* Lets any thread cause an event, by pnl_poll_set_ring. */
int pnl_poll_set_add_bell(pnl_poll_set *set);
int pnl_poll_set_ring(pnl_poll_set *set);

/* No `events` removes it. `is_member` is the caller's best guess, to save a system call. */
int pnl_poll_set_watch(pnl_poll_set *set, int descriptor, uint32_t events, bool is_member);

/* Returns how many events it took, or -1. Any bit but READ and WRITE is an error or a hang-up.
   Only on Linux can it wait. */
int pnl_poll_set_take(pnl_poll_set *set, pnl_poll_event *events, int room, int milliseconds);

#endif
