#include "io/process_child.h"

#include "base/platform.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define BY_PIDFD ((idtype_t)3) /* P_PIDFD, which glibc names only from 2.36 on */

static int wait_for(const pnl_child *child, siginfo_t *status, int flags)
{
    int result;
    status->si_pid = 0;
    do {
        result = child->is_pidfd ? waitid(BY_PIDFD, child->descriptor, status, WEXITED | flags)
                                 : waitid(P_PID, child->pid, status, WEXITED | flags);
    } while (result < 0 && errno == EINTR);
    return result;
}

static bool is_ours(const pnl_child *child)
{
    siginfo_t status;
    return wait_for(child, &status, WNOHANG | WNOWAIT) == 0;
}

/* The thread gets a copy of `child`. */
static int start_thread(uv_thread_cb run, pnl_child child)
{
    pnl_child *copy = malloc(sizeof(child));
    if (copy == NULL)
        return -1;
    *copy = child;
    int status = pnl_start_detached(run, copy);
    if (status < 0)
        free(copy);
    return status;
}

/* A close alone would go unseen while a forked process holds a copy of the pipe. */
static void announce_exit(void *argument)
{
    pnl_child *child = argument;
    siginfo_t status;
    wait_for(child, &status, WNOWAIT);
    while (write(child->descriptor, "", 1) < 0 && errno == EINTR) {
    }
    close(child->descriptor);
    free(child);
}

static void reap_at_exit(void *argument)
{
    pnl_child *child = argument;
    siginfo_t status;
    wait_for(child, &status, 0);
    close(child->descriptor);
    free(child);
}

static int watch_by_pidfd(pnl_child *child, pid_t pid)
{
    *child = (pnl_child){pid, pnl_pidfd_open(pid), true};
    if (child->descriptor < 0)
        return -1;
    if (is_ours(child)) /* Linux 5.3 can open a pidfd, but not wait for one */
        return 0;
    close(child->descriptor);
    return -1;
}

static int watch_by_thread(pnl_child *child, pid_t pid)
{
    int ends[2];
    *child = (pnl_child){pid, -1, false};
    if (pnl_pipe(ends, true) < 0)
        return -1;
    if (start_thread(announce_exit, (pnl_child){pid, ends[1], false}) < 0) {
        close(ends[0]);
        close(ends[1]);
        return -1;
    }
    child->descriptor = ends[0];
    return 0;
}

int pnl_child_watch(pnl_child *child, pid_t pid)
{
    if (watch_by_pidfd(child, pid) == 0 || watch_by_thread(child, pid) == 0)
        return 0;
    int error = errno;
    siginfo_t status;
    if (pnl_child_signal(child, SIGKILL) == 0)
        wait_for(child, &status, 0);
    errno = error;
    return -1;
}

int pnl_child_signal(const pnl_child *child, int number)
{
    if (child->is_pidfd)
        return pnl_pidfd_signal(child->descriptor, number);
    if (is_ours(child))
        return kill(child->pid, number);
    errno = ESRCH;
    return -1;
}

int pnl_child_reap(const pnl_child *child, siginfo_t *status)
{
    return wait_for(child, status, WNOHANG) < 0 ? -1 : status->si_pid != 0;
}

void pnl_child_release(const pnl_child *child, bool is_reaped)
{
    siginfo_t status;
    /* Polling has made the descriptor non-blocking, which waitid would honour. */
    if (is_reaped || pnl_child_reap(child, &status) != 0 ||
        fcntl(child->descriptor, F_SETFL, 0) < 0 || start_thread(reap_at_exit, *child) < 0)
        close(child->descriptor);
}
