#include "base/platform.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

static int give_up(int descriptor)
{
    int error = errno;
    if (descriptor >= 0)
        close(descriptor);
    errno = error;
    return -1;
}

#if PNL_LINUX

#include <sys/prctl.h>
#include <sys/syscall.h>

#ifndef SYS_close_range
#define SYS_close_range 436
#endif
#ifndef CLOSE_RANGE_CLOEXEC
#define CLOSE_RANGE_CLOEXEC 4
#endif

int pnl_stream_socket(int family)
{
    return socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

int pnl_accept(int listener, struct sockaddr *peer, socklen_t *size)
{
    return accept4(listener, peer, size, SOCK_CLOEXEC | SOCK_NONBLOCK);
}

int pnl_pipe(int ends[2], bool blocks)
{
    return pipe2(ends, O_CLOEXEC | (blocks ? 0 : O_NONBLOCK));
}

int pnl_shared_file(const char *name, off_t size)
{
    int descriptor = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    /* Were one process to shorten it, the others would die of SIGBUS. */
    if (descriptor >= 0 && ftruncate(descriptor, size) == 0 &&
        fcntl(descriptor, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
        return descriptor;
    return give_up(descriptor);
}

ssize_t pnl_read_now(int descriptor, void *data, size_t size)
{
    return preadv2(descriptor, &(struct iovec){data, size}, 1, -1, RWF_NOWAIT);
}

ssize_t pnl_write_now(int descriptor, void *data, size_t size)
{
    return pwritev2(descriptor, &(struct iovec){data, size}, 1, -1, RWF_NOWAIT);
}

ssize_t pnl_splice_now(int source_pipe, int target_pipe, size_t size)
{
    return splice(source_pipe, NULL, target_pipe, NULL, size, SPLICE_F_NONBLOCK);
}

void pnl_pipe_enlarge(int descriptor, int size)
{
    if (fcntl(descriptor, F_GETPIPE_SZ) < size)
        fcntl(descriptor, F_SETPIPE_SZ, size);
}

int64_t pnl_waiting_connections(int listener)
{
    struct tcp_info info;
    socklen_t size = sizeof(info);
    return getsockopt(listener, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 ? info.tcpi_unacked : 1;
}

int pnl_pidfd_open(pid_t pid)
{
    return (int)syscall(SYS_pidfd_open, pid, 0);
}

int pnl_pidfd_signal(int descriptor, int number)
{
    return (int)syscall(SYS_pidfd_send_signal, descriptor, number, NULL, 0);
}

void pnl_close_at_exec_from(int descriptor)
{
    syscall(SYS_close_range, descriptor, ~0U, CLOSE_RANGE_CLOEXEC);
}

#define SHORT_TURN 100000 /* nanoseconds, the least that the kernel gives */

/* Not with SCHED_FLAG_RESET_ON_FORK: only privilege clears that, so the program could no longer
   choose another policy, and its children would lose a negative nice value. */
void pnl_thread_set_short_turns(bool wanted)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } wish = {0}; /* sched_attr, which glibc declares only from 2.41 on */
    if (syscall(SYS_sched_getattr, 0, &wish, sizeof(wish), 0) < 0 || wish.policy != SCHED_OTHER ||
        (wish.runtime == SHORT_TURN) == wanted)
        return;
    /* A filter may kill for the call, as systemd's SystemCallFilter=~@resources does. */
    if (prctl(PR_GET_SECCOMP) != 0)
        return;
    wish.runtime = wanted ? SHORT_TURN : 0;
    syscall(SYS_sched_setattr, 0, &wish, 0);
}

#else

#pragma GCC diagnostic ignored "-Wunused-parameter"

static int refuse(int error)
{
    errno = error;
    return -1;
}

/* Takes the descriptor, which may be -1, and returns it or -1. */
static int prepare(int descriptor, bool blocks)
{
    if (descriptor >= 0 && fcntl(descriptor, F_SETFD, FD_CLOEXEC) == 0 &&
        (blocks || fcntl(descriptor, F_SETFL, O_NONBLOCK) == 0))
        return descriptor;
    return give_up(descriptor);
}

int pnl_stream_socket(int family)
{
    return prepare(socket(family, SOCK_STREAM, 0), false);
}

int pnl_accept(int listener, struct sockaddr *peer, socklen_t *size)
{
    return prepare(accept(listener, peer, size), false);
}

int pnl_pipe(int ends[2], bool blocks)
{
    if (pipe(ends) < 0)
        return -1;
    if (prepare(ends[0], blocks) < 0)
        return give_up(ends[1]);
    return prepare(ends[1], blocks) < 0 ? give_up(ends[0]) : 0;
}

int pnl_shared_file(const char *name, off_t size)
{
    FILE *file = tmpfile();
    if (file == NULL)
        return -1;
    int descriptor = fcntl(fileno(file), F_DUPFD_CLOEXEC, 0);
    fclose(file);
    return descriptor >= 0 && ftruncate(descriptor, size) == 0 ? descriptor : give_up(descriptor);
}

ssize_t pnl_read_now(int descriptor, void *data, size_t size)
{
    return refuse(EOPNOTSUPP);
}

ssize_t pnl_write_now(int descriptor, void *data, size_t size)
{
    return refuse(EOPNOTSUPP);
}

ssize_t pnl_splice_now(int source_pipe, int target_pipe, size_t size)
{
    return refuse(EOPNOTSUPP);
}

void pnl_pipe_enlarge(int descriptor, int size)
{
}

int64_t pnl_waiting_connections(int listener)
{
    return 1;
}

int pnl_pidfd_open(pid_t pid)
{
    return refuse(ENOSYS);
}

int pnl_pidfd_signal(int descriptor, int number)
{
    return refuse(ENOSYS);
}

void pnl_close_at_exec_from(int descriptor)
{
}

void pnl_thread_set_short_turns(bool wanted)
{
}

#endif

clockid_t pnl_thread_cpu_clock(void)
{
#if defined(_POSIX_THREAD_CPUTIME) && _POSIX_THREAD_CPUTIME >= 0
    clockid_t clock;
    if (pthread_getcpuclockid(pthread_self(), &clock) == 0)
        return clock;
#endif
    return CLOCK_PROCESS_CPUTIME_ID;
}

int pnl_start_thread(uv_thread_t *thread, uv_thread_cb run, void *argument)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int status = uv_thread_create(thread, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = -status;
    return status == 0 ? 0 : -1;
}

int pnl_start_detached(uv_thread_cb run, void *argument)
{
    uv_thread_t thread;
    if (pnl_start_thread(&thread, run, argument) < 0)
        return -1;
    pthread_detach(thread);
    return 0;
}
