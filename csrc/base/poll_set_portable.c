#include "base/poll_set.h"

#if !PNL_LINUX

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define BOTH_WAYS (PNL_POLL_READ | PNL_POLL_WRITE)

typedef struct pnl_poll_member {
    uv_poll_t uv;
    pnl_poll_set *set;
    pnl_link in_ready;
    int descriptor, copy;
    uint32_t wanted, happened;
} member;

static void on_bell(uv_async_t *uv)
{
    pnl_poll_set *set = PNL_CONTAINER(uv, pnl_poll_set, uv);
    set->rang = true;
    set->on_ready(set);
}

int pnl_poll_set_open(pnl_poll_set *set, uv_loop_t *loop)
{
    *set = (pnl_poll_set){0};
    pnl_list_init(&set->ready);
    return uv_async_init(loop, &set->uv, on_bell);
}

int pnl_poll_set_start(pnl_poll_set *set, void (*on_ready)(pnl_poll_set *))
{
    set->on_ready = on_ready;
    return 0;
}

int pnl_poll_set_add_bell(pnl_poll_set *set)
{
    (void)set;
    return 0;
}

int pnl_poll_set_ring(pnl_poll_set *set)
{
    return uv_async_send(&set->uv);
}

static void free_member(uv_handle_t *uv)
{
    free(PNL_CONTAINER(uv, member, uv));
}

static void drop(member *self)
{
    if (pnl_link_listed(&self->in_ready))
        pnl_link_remove(&self->in_ready);
    self->set->members[self->descriptor] = NULL;
    uv_close((uv_handle_t *)&self->uv, free_member);
    close(self->copy);
}

void pnl_poll_set_release(pnl_poll_set *set)
{
    for (size_t i = 0; i < set->capacity; i++) {
        if (set->members[i] != NULL)
            drop(set->members[i]);
    }
    free(set->members);
    set->members = NULL;
    set->capacity = 0;
}

static void on_event(uv_poll_t *uv, int status, int events)
{
    member *self = PNL_CONTAINER(uv, member, uv);
    self->happened = status < 0 ? BOTH_WAYS : (uint32_t)events;
    if (status < 0) /* libuv stops at an error, but the owner may not have seen it yet */
        uv_poll_start(uv, self->wanted & BOTH_WAYS, on_event);
    if (!pnl_link_listed(&self->in_ready))
        pnl_list_append(&self->set->ready, &self->in_ready);
    self->set->on_ready(self->set);
}

static bool make_room(pnl_poll_set *set, size_t descriptor)
{
    if (descriptor < set->capacity)
        return true;
    size_t capacity = descriptor * 2 + 16;
    member **members = realloc(set->members, capacity * sizeof(*members));
    if (members == NULL)
        return false;
    memset(members + set->capacity, 0, (capacity - set->capacity) * sizeof(*members));
    set->members = members;
    set->capacity = capacity;
    return true;
}

static int add(pnl_poll_set *set, int descriptor)
{
    int flags = fcntl(descriptor, F_GETFL), copy = fcntl(descriptor, F_DUPFD_CLOEXEC, 3);
    if (copy < 0)
        return -errno;
    member *self = make_room(set, (size_t)descriptor) ? malloc(sizeof(*self)) : NULL;
    int status = UV_ENOMEM;
    if (self != NULL) {
        *self = (member){.set = set, .descriptor = descriptor, .copy = copy};
        status = uv_poll_init(set->uv.loop, &self->uv, copy);
    }
    if (status < 0) {
        free(self);
        close(copy);
        return status;
    }
    set->members[descriptor] = self;
    if (fcntl(copy, F_SETFL, flags) == 0) /* libuv has made it non-blocking */
        return 0;
    status = -errno;
    drop(self);
    return status;
}

/* False if the program has closed the descriptor, whether or not the number is in use again. */
static bool is_current(const member *self)
{
    struct stat ours, theirs;
    return fstat(self->copy, &ours) == 0 && fstat(self->descriptor, &theirs) == 0 &&
           ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino;
}

static member *find(const pnl_poll_set *set, int descriptor)
{
    return (size_t)descriptor < set->capacity ? set->members[descriptor] : NULL;
}

int pnl_poll_set_watch(pnl_poll_set *set, int descriptor, uint32_t events, bool is_member)
{
    (void)is_member;
    member *self = find(set, descriptor);
    if (self != NULL && (events == 0 || !is_current(self)))
        drop(self);
    if (events == 0)
        return 0;
    int status = find(set, descriptor) ? 0 : add(set, descriptor);
    if (status < 0)
        return status;
    self = set->members[descriptor];
    self->wanted = events;
    return uv_poll_start(&self->uv, events & BOTH_WAYS, on_event);
}

int pnl_poll_set_take(pnl_poll_set *set, pnl_poll_event *events, int room, int milliseconds)
{
    (void)milliseconds;
    int count = 0;
    if (set->rang)
        events[count++] = (pnl_poll_event){PNL_POLL_READ, {PNL_POLL_BELL}};
    set->rang = false;
    for (pnl_link *link; count < room && (link = pnl_list_shift(&set->ready)) != NULL;) {
        member *self = PNL_CONTAINER(link, member, in_ready);
        bool is_open = is_current(self);
        if (is_open)
            events[count++] = (pnl_poll_event){self->happened, {self->descriptor}};
        if (!is_open || self->wanted & PNL_POLL_ONCE)
            drop(self);
    }
    return count;
}

#endif
