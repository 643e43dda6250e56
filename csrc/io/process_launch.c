/* Until its exec the child may share our memory, so it makes system calls and nothing else. */
#include "io/process_launch.h"

#include "base/platform.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static _Noreturn void fail(int report, const char *call)
{
    pnl_launch_failure failure = {errno, call};
    _exit(write(report, &failure, sizeof(failure)) < 0 ? 126 : 127);
}

/* exec resets handlers, but not what is ignored, as SIGPIPE is by Python. The signals that cannot
   be changed refuse, which is as good. */
static void reset_signals(void)
{
    struct sigaction action = {.sa_handler = SIG_DFL};
    for (int number = 1; number < NSIG; number++)
        sigaction(number, &action, NULL);
    sigemptyset(&action.sa_mask);
    sigprocmask(SIG_SETMASK, &action.sa_mask, NULL);
}

/* Copies a descriptor out of the range that is about to be overwritten. */
static int move_clear(int *descriptor, int count)
{
    if (*descriptor < 0 || *descriptor >= count)
        return 0;
    int copy = fcntl(*descriptor, F_DUPFD_CLOEXEC, count);
    if (copy < 0)
        return -1;
    *descriptor = copy;
    return 0;
}

/* Programs expect their three standard streams to block. */
static int place(int source, int target)
{
    if (source < 0) {
        close(target);
        return 0;
    }
    if (dup2(source, target) < 0)
        return -1;
    int flags = target <= STDERR_FILENO ? fcntl(target, F_GETFL) : 0;
    if (flags < 0)
        return -1;
    return flags & O_NONBLOCK ? fcntl(target, F_SETFL, flags & ~O_NONBLOCK) : 0;
}

static int arrange_descriptors(int *sources, int count)
{
    for (int i = 0; i < count; i++) {
        if (move_clear(&sources[i], count) < 0)
            return -1;
    }
    for (int i = 0; i < count; i++) {
        if (place(sources[i], i) < 0)
            return -1;
    }
    pnl_close_at_exec_from(count);
    return 0;
}

static bool changes_user(const pnl_launch *launch)
{
    return launch->uid != (uid_t)-1 || launch->gid != (gid_t)-1;
}

static void change_user(const pnl_launch *launch, int report)
{
    /* Only a privileged parent may drop its other groups. */
    if (setgroups(0, NULL) < 0 && errno != EPERM)
        fail(report, "setgroups");
    if (launch->gid != (gid_t)-1 && setgid(launch->gid) < 0)
        fail(report, "setgid");
    if (launch->uid != (uid_t)-1 && setuid(launch->uid) < 0)
        fail(report, "setuid");
}

/* Unlike execvp, this never hands a file that the kernel does not recognise to a shell. */
static void execute(const pnl_launch *launch)
{
    int error = ENOENT;
    for (char **path = launch->paths; *path != NULL; path++) {
        execve(*path, launch->arguments, launch->environment);
        if (errno == EACCES)
            error = EACCES;
        else if (errno != ENOENT && errno != ENOTDIR)
            return;
    }
    errno = error;
}

static _Noreturn void become_program(pnl_launch *launch, int report)
{
    if (move_clear(&report, launch->descriptor_count) < 0 ||
        arrange_descriptors(launch->descriptors, launch->descriptor_count) < 0)
        fail(report, "dup2");
    if (launch->detached && setsid() < 0)
        fail(report, "setsid");
    if (launch->directory != NULL && chdir(launch->directory) < 0)
        fail(report, "chdir");
    if (changes_user(launch))
        change_user(launch, report);
    pnl_thread_set_short_turns(false);
    reset_signals();
    execute(launch);
    fail(report, "spawn");
}

/* vfork costs the same however large we are, but another user must not share our memory. It is
   kept out of line so that the child cannot overwrite the caller's variables. */
static __attribute__((noinline)) pid_t split(pnl_launch *launch, int report)
{
    /* NOLINTBEGIN(*.Vfork, *.vfork): posix_spawn cannot change the user, or name a failed step */
    pid_t pid = changes_user(launch) ? fork() : vfork();
    if (pid == 0)
        become_program(launch, report);
    /* NOLINTEND(*.Vfork, *.vfork) */
    return pid;
}

/* The pipe closes at a successful exec. */
static bool has_failed(int report, pnl_launch_failure *failure)
{
    ssize_t size;
    while ((size = read(report, failure, sizeof(*failure))) < 0 && errno == EINTR) {
    }
    return size == sizeof(*failure);
}

pid_t pnl_launch_run(pnl_launch *launch, pnl_launch_failure *failure)
{
    /* After vfork the outcome is known. To wait for the pipe's end would be to wait for whatever
       another thread has forked meanwhile. */
    int report[2];
    if (pnl_pipe(report, changes_user(launch)) < 0) {
        *failure = (pnl_launch_failure){errno, "spawn"};
        return -1;
    }
    /* None of our handlers may run in the child. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t pid = split(launch, report[1]);
    *failure = (pnl_launch_failure){errno, "spawn"};
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    close(report[1]);
    if (pid > 0 && has_failed(report[0], failure)) {
        while (waitpid(pid, NULL, 0) < 0 && errno == EINTR) {
        }
        pid = -1;
    }
    close(report[0]);
    return pid;
}
