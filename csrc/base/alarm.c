#include "base/alarm.h"

#include "base/platform.h"

#define MILLISECOND UINT64_C(1000000)
#define SECOND (1000 * MILLISECOND)

#if PNL_LINUX

#include <sys/timerfd.h>

int pnl_alarm_open(void)
{
    return timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
}

int pnl_alarm_set(int alarm, uint64_t nanoseconds)
{
    struct itimerspec when = {
        .it_value = {(time_t)(nanoseconds / SECOND), (long)(nanoseconds % SECOND)}};
    return timerfd_settime(alarm, 0, &when, NULL);
}

#else

/* A socket, with a thread at its other end that is sent each due time and confirms it. */

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <unistd.h>
#include <uv.h>

enum { RING, CONFIRMATION };

static bool tell(int end, char what)
{
    return send(end, &what, 1, MSG_NOSIGNAL) == 1;
}

/* Whether the owner has sent something, or closed its end, before `due`. */
static bool is_called(int end, uint64_t due)
{
    for (uint64_t now; (now = uv_hrtime()) < due;) {
        uint64_t whole = (due - now) / MILLISECOND;
        if (poll(&(struct pollfd){end, POLLIN, 0}, 1, whole < INT_MAX ? (int)whole : INT_MAX) > 0)
            return true;
        if (whole == 0)
            nanosleep(&(struct timespec){0, (long)(due - now)}, NULL);
    }
    return false;
}

static void keep_time(void *argument)
{
    int end = (int)(intptr_t)argument;
    uint64_t due;
    while (recv(end, &due, sizeof(due), MSG_WAITALL) == sizeof(due) && tell(end, CONFIRMATION) &&
           (due == 0 || is_called(end, due) || tell(end, RING))) {
    }
    close(end);
}

int pnl_alarm_open(void)
{
    int ends[2], status = uv_socketpair(SOCK_STREAM, 0, ends, 0, 0);
    if (status == 0 && pnl_start_detached(keep_time, (void *)(intptr_t)ends[1]) < 0) {
        status = -errno;
        close(ends[0]);
        close(ends[1]);
    }
    errno = -status;
    return status == 0 ? ends[0] : -1;
}

int pnl_alarm_set(int alarm, uint64_t nanoseconds)
{
    uint64_t due = nanoseconds ? uv_hrtime() + nanoseconds : 0;
    if (send(alarm, &due, sizeof(due), MSG_NOSIGNAL) < 0)
        return -1;
    /* A ring that comes before the confirmation was for the time before. */
    for (char heard = RING; heard == RING;) {
        poll(&(struct pollfd){alarm, POLLIN, 0}, 1, -1);
        ssize_t count = recv(alarm, &heard, 1, MSG_DONTWAIT);
        if (count == 0)
            errno = EPIPE;
        if (count <= 0 && errno != EAGAIN)
            return -1;
    }
    return 0;
}

#endif
