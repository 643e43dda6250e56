#include "base/poll_set.h"

#if PNL_LINUX

#include <sys/eventfd.h>
#include <unistd.h>

int pnl_poll_set_open(pnl_poll_set *set, uv_loop_t *loop)
{
    set->bell = -1;
    if ((set->epoll = epoll_create1(EPOLL_CLOEXEC)) < 0)
        return -errno;
    int status = uv_poll_init(loop, &set->uv, set->epoll);
    if (status < 0)
        close(set->epoll);
    return status;
}

void pnl_poll_set_release(pnl_poll_set *set)
{
    if (set->bell >= 0)
        close(set->bell);
    close(set->epoll);
    set->bell = set->epoll = -1;
}

static void on_poll(uv_poll_t *uv, int status, int events)
{
    (void)status, (void)events;
    pnl_poll_set *set = PNL_CONTAINER(uv, pnl_poll_set, uv);
    set->on_ready(set);
}

int pnl_poll_set_start(pnl_poll_set *set, void (*on_ready)(pnl_poll_set *))
{
    set->on_ready = on_ready;
    return uv_poll_start(&set->uv, UV_READABLE, on_poll);
}

int pnl_poll_set_add_bell(pnl_poll_set *set)
{
    /* Each write is an edge, so the bell is never read. */
    struct epoll_event ring = {.events = EPOLLIN | EPOLLET, .data.fd = PNL_POLL_BELL};
    set->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return set->bell < 0 || epoll_ctl(set->epoll, EPOLL_CTL_ADD, set->bell, &ring) < 0 ? -errno : 0;
}

int pnl_poll_set_ring(pnl_poll_set *set)
{
    return eventfd_write(set->bell, 1) < 0 ? -errno : 0;
}

int pnl_poll_set_watch(pnl_poll_set *set, int descriptor, uint32_t events, bool is_member)
{
    struct epoll_event event = {.events = events, .data.fd = descriptor};
    int operation = events == 0 ? EPOLL_CTL_DEL : is_member ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
    int status = epoll_ctl(set->epoll, operation, descriptor, &event);
    if (status < 0 && events != 0 && errno == (is_member ? ENOENT : EEXIST))
        status =
            epoll_ctl(set->epoll, is_member ? EPOLL_CTL_ADD : EPOLL_CTL_MOD, descriptor, &event);
    return status < 0 ? -errno : 0;
}

int pnl_poll_set_take(pnl_poll_set *set, pnl_poll_event *events, int room, int milliseconds)
{
    return epoll_wait(set->epoll, events, room, milliseconds);
}

#endif
