/* Getting a chunk into descriptor 1 or 2, and holding back what a full pipe does not take.

   print() may catch up from any thread. The GIL, or `lock`, guards the held chunk: it is released
   only to wait, never between a write and the count of what that took. */
#include "faces/node/stdio.h"

#include "base/platform.h"

#include <limits.h>
#include <unistd.h>

static pnl_stdio_output *holder; /* owned. There is one for the process, like the descriptor. */
#if !PNL_HAS_GIL
static PyMutex lock;
#endif

/* Older kernels and named pipes refuse the flag. Once they poll as ready, PIPE_BUF bytes fit. */
static ssize_t write_without_waiting(int descriptor, char *data, size_t size)
{
    ssize_t count = pnl_write_now(descriptor, data, size);
    if (count >= 0 || (errno != EOPNOTSUPP && errno != EAGAIN))
        return count;
    if (pnl_stdio_is_ready(descriptor, POLLOUT))
        return write(descriptor, data, Py_MIN(size, PIPE_BUF));
    errno = EAGAIN;
    return -1;
}

static ssize_t write_waiting(int descriptor, char *data, size_t size)
{
    PyThreadState *thread = PyEval_SaveThread();
    ssize_t count = write(descriptor, data, size);
    PyEval_RestoreThread(thread); /* keeps errno */
    return count;
}

static int wait_for_room(int descriptor)
{
    if (PyErr_CheckSignals() < 0)
        return -1;
    PyThreadState *thread = PyEval_SaveThread();
    poll(&(struct pollfd){.fd = descriptor, .events = POLLOUT}, 1, -1);
    PyEval_RestoreThread(thread);
    return PyErr_CheckSignals();
}

/* One write. False if it left some of the chunk to send. */
static bool advance(pnl_stdio_output *self, PyObject *chunk,
                    ssize_t (*write_some)(int, char *, size_t))
{
    ssize_t count = write_some(self->stdio.descriptor, PyBytes_AS_STRING(chunk) + self->sent,
                               (size_t)(PyBytes_GET_SIZE(chunk) - self->sent));
    if (count < 0) {
        self->failure = errno == EAGAIN || errno == EINTR ? 0 : errno;
        return self->failure != 0;
    }
    self->sent += count;
    pnl_stdio_count(&self->stdio, (size_t)count);
    return self->sent == PyBytes_GET_SIZE(chunk);
}

void pnl_stdio_release(pnl_stdio_output *self)
{
    PNL_LOCK(&lock);
    if (holder != self)
        return;
    PyObject *raised = PyErr_GetRaisedException();
    if (PyObject_DelAttr(self->raw_file, PNL_NAME(self, write)) < 0)
        PyErr_Clear(); /* it has gone already */
    PyErr_SetRaisedException(raised);
    Py_CLEAR(self->chunk);
    Py_CLEAR(holder);
}

void pnl_stdio_send_more(pnl_stdio_output *self)
{
    PNL_LOCK(&lock);
    /* What a forked child finds held is for its parent to send. */
    if (self->chunk != NULL && (pnl_loop_inherited(self->stdio.stream.loop) ||
                                advance(self, self->chunk, write_without_waiting)))
        pnl_stdio_release(self);
}

int pnl_stdio_catch_up(void)
{
    PNL_LOCK(&lock);
    while (holder != NULL) {
        pnl_stdio_send_more(holder);
        if (holder != NULL && wait_for_room(holder->stdio.descriptor) < 0)
            return -1;
    }
    return 0;
}

bool pnl_stdio_is_behind(void)
{
    return holder != NULL;
}

static PyObject *write_in_turn(PyObject *raw_file, PyObject *data)
{
    if (pnl_stdio_catch_up() < 0)
        return NULL;
    return PyObject_CallMethod((PyObject *)Py_TYPE(raw_file), "write", "OO", raw_file, data);
}

/* All that Python prints leaves through one method, which is shadowed until the chunk has gone. */
static int hold(pnl_stdio_output *self, PyObject *chunk)
{
    static PyMethodDef definition = {"write", write_in_turn, METH_O, NULL};
    PyObject *shadow = PyCFunction_New(&definition, self->raw_file);
    int status = shadow ? PyObject_SetAttr(self->raw_file, PNL_NAME(self, write), shadow) : -1;
    Py_XDECREF(shadow);
    if (status < 0)
        return -1;
    self->chunk = Py_NewRef(chunk);
    holder = (pnl_stdio_output *)Py_NewRef(self);
    return 0;
}

int pnl_stdio_send(pnl_stdio_output *self, PyObject *chunk, bool may_hold)
{
    PNL_LOCK(&lock);
    self->sent = self->failure = 0;
    if (PyBytes_GET_SIZE(chunk) == 0)
        return 0;
    if (may_hold && holder == NULL)
        return advance(self, chunk, write_without_waiting) ? 0 : hold(self, chunk);
    while (!advance(self, chunk, write_waiting)) {
        if (wait_for_room(self->stdio.descriptor) < 0)
            return -1;
    }
    return 0;
}
