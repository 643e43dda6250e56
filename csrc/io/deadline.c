/* Ending a process on time. A thread does it, so that it works however the program is blocked. */
#include "base/errors.h"
#include "io/line.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>
#include <uv.h>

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

static void *keep_deadline(void *argument)
{
    static const char complaint[] = "pynodeloop: the shutdown did not finish in time\n";
    deadline self = *(deadline *)argument;
    free(argument);
    if (self.line >= 0) {
        struct pollfd line = {self.line, 0, 0};
        while (poll(&line, 1, -1) <= 0) {
        }
        if (line.revents & POLLNVAL) /* the program has closed it, which says nothing */
            return NULL;
        kill(getpid(), SIGTERM);
    }
    discard_output_until_due(&self);
    struct pollfd output = {STDERR_FILENO, POLLOUT, 0};
    if (poll(&output, 1, 0) == 1 && write(STDERR_FILENO, complaint, sizeof(complaint) - 1) < 0) {
    }
    if (self.line >= 0 && getsid(0) == getpid()) /* nobody else is left to end its children */
        kill(0, SIGKILL);
    _exit(1);
}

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
    sigset_t all, before;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&thread, NULL, keep_deadline, copy);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error != 0) {
        free(copy);
        pnl_raise(pnl_os_error_new(error, "pthread_create", NULL, NULL));
        return NULL;
    }
    pthread_detach(thread);
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"set_exit_deadline", set_exit_deadline, METH_VARARGS,
     "set_exit_deadline(milliseconds, line=-1, stdout=-1, stderr=-1, /)\n--\n\n"
     "End the process after that long. With a line, wait for its end and raise SIGTERM first."},
    {0},
};

int pnl_deadline_setup(PyObject *module, pnl_state *Py_UNUSED(state))
{
    return PyModule_AddFunctions(module, functions);
}
