/* Ending a process on time. A thread does it, so that it works however the program is blocked. */
#include "base/errors.h"
#include "base/platform.h"
#include "io/line.h"

#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>
#include <uv.h>

#define AFTER_THE_THREAD 100 /* milliseconds: an orphan's thread also ends its children */

typedef struct {
    int milliseconds;
    int line;       /* -1, or the descriptor whose hang-up begins the shutdown */
    int outputs[2]; /* -1, or reading ends of the pipes that the primary reads */
} deadline;

/* Waits, and meanwhile stands in for the dead reader, so that printing neither fails nor blocks. */
static void discard_output_until_due(const deadline *self)
{
    struct pollfd pipes[] = {{self->outputs[0], POLLIN, 0}, {self->outputs[1], POLLIN, 0}};
    char discarded[16 * 1024];
    int64_t now = (int64_t)(uv_hrtime() / 1000000), due = now + self->milliseconds;
    while (now < due && poll(pipes, 2, (int)(due - now)) != 0) {
        for (int i = 0; i < 2; i++)
            if (pipes[i].revents && read(pipes[i].fd, discarded, sizeof(discarded)) <= 0)
                pipes[i].fd = -1;
        now = (int64_t)(uv_hrtime() / 1000000);
    }
}

static void complain(void)
{
    static const char complaint[] = "pynodeloop: the shutdown did not finish in time\n";
    struct pollfd output = {STDERR_FILENO, POLLOUT, 0};
    if (poll(&output, 1, 0) == 1 && write(STDERR_FILENO, complaint, sizeof(complaint) - 1) < 0) {
    }
}

static void keep_deadline(void *argument)
{
    deadline self = *(deadline *)argument;
    free(argument);
    if (self.line >= 0) {
        struct pollfd line = {self.line, 0, 0};
        while (poll(&line, 1, -1) <= 0) {
        }
        if (line.revents & POLLNVAL) /* the program has closed it, which says nothing */
            return;
        kill(getpid(), SIGTERM);
    }
    discard_output_until_due(&self);
    complain();
    if (self.line >= 0 && getsid(0) == getpid()) /* nobody else is left to end its children */
        kill(0, SIGKILL);
    _exit(1);
}

#if _POSIX_TIMERS > 0

/* Python runs its handler only between bytecodes, so a program that is stuck in C would never
   start the thread. A handler in front of Python's starts a timer, which sends SIGTERM again. */
static struct {
    void (*python_handler)(int);
    timer_t timer;
    pid_t process; /* a forked child has no such timer */
    struct itimerspec limit;
    atomic_bool is_running;
} guard;

static void stand_down_guard(void)
{
    if (guard.process != getpid())
        return;
    guard.is_running = true;
    timer_settime(guard.timer, 0, &(struct itimerspec){0}, NULL);
}

static void on_sigterm(int number, siginfo_t *info, void *Py_UNUSED(context))
{
    if (info->si_code == SI_TIMER && info->si_value.sival_ptr == &guard) {
        complain();
        _exit(1);
    }
    int error = errno;
    if (guard.process == getpid() && !atomic_exchange(&guard.is_running, true))
        timer_settime(guard.timer, 0, &guard.limit, NULL);
    errno = error;
    guard.python_handler(number);
}

static PyObject *guard_sigterm(PyObject *Py_UNUSED(module), PyObject *args)
{
    int milliseconds;
    struct sigaction action;
    if (!PyArg_ParseTuple(args, "i", &milliseconds))
        return NULL;
    if (sigaction(SIGTERM, NULL, &action) < 0 || (action.sa_flags & SA_SIGINFO) ||
        action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN)
        Py_RETURN_NONE;
    struct sigevent event = {
        .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGTERM, .sigev_value.sival_ptr = &guard};
    if (guard.process != getpid()) {
        if (timer_create(CLOCK_MONOTONIC, &event, &guard.timer) < 0)
            Py_RETURN_NONE; /* a server without this last resort is better than none */
        guard.process = getpid();
        guard.is_running = false;
    }
    int64_t limit = (int64_t)Py_MAX(milliseconds, 0) + AFTER_THE_THREAD;
    guard.limit.it_value = (struct timespec){limit / 1000, limit % 1000 * 1000000};
    guard.python_handler = action.sa_handler;
    action.sa_sigaction = on_sigterm;
    action.sa_flags |= SA_SIGINFO;
    if (sigaction(SIGTERM, &action, NULL) == 0)
        Py_RETURN_NONE;
    pnl_raise_errno(errno, "sigaction");
    return NULL;
}

#else

static void stand_down_guard(void)
{
}

static PyObject *guard_sigterm(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    Py_RETURN_NONE;
}

#endif

static PyObject *set_exit_deadline(PyObject *Py_UNUSED(module), PyObject *args)
{
    deadline asked = {0, -1, {-1, -1}};
    if (!PyArg_ParseTuple(args, "i|iii", &asked.milliseconds, &asked.line, &asked.outputs[0],
                          &asked.outputs[1]))
        return NULL;
    deadline *copy = malloc(sizeof(asked));
    if (copy == NULL)
        return PyErr_NoMemory();
    *copy = asked;
    if (pnl_start_detached(keep_deadline, copy) < 0) {
        pnl_raise_errno(errno, "pthread_create");
        free(copy);
        return NULL;
    }
    if (asked.line < 0) /* the limit may have been raised since */
        stand_down_guard();
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"guard_sigterm", guard_sigterm, METH_VARARGS,
     "guard_sigterm(milliseconds, /)\n--\n\n"
     "End the process that long after a SIGTERM, for as long as its present handler stays."},
    {"set_exit_deadline", set_exit_deadline, METH_VARARGS,
     "set_exit_deadline(milliseconds, line=-1, stdout=-1, stderr=-1, /)\n--\n\n"
     "End the process after that long. With a line, wait for its end and raise SIGTERM first."},
    {0},
};

int pnl_deadline_setup(PyObject *module, pnl_state *Py_UNUSED(state))
{
    return PyModule_AddFunctions(module, functions);
}
