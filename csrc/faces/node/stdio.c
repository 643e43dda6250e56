/* What the standard streams share. */
#include "faces/node/stdio.h"

#include "base/platform.h"

#include <fcntl.h>
#include <sys/stat.h>

/* The most that an ordinary user may ask for. */
#define LARGE_PIPE (1024 * 1024)

PyObject *pnl_stdio_error(const pnl_stdio *self, int number)
{
    static const char *const names[] = {"<stdin>", "<stdout>", "<stderr>"};
    PyObject *name = PyUnicode_FromString(names[self->descriptor]);
    PyObject *error =
        name ? pnl_os_error_new(number, self->descriptor ? "write" : "read", name, NULL) : NULL;
    Py_XDECREF(name);
    return error;
}

int pnl_stdio_note_caller(pnl_stdio *self)
{
    PyObject *origin = PyObject_CallNoArgs(self->stream.emitter.state->hooks.find_caller);
    if (origin == NULL)
        return -1;
    Py_XSETREF(self->origin, origin);
    PyObject *context;
    int status = pnl_context_capture(&context);
    Py_XSETREF(self->context, context);
    return status;
}

void *pnl_stdio_new(PyTypeObject *type, const pnl_stream_ops *ops, pnl_sides side, int descriptor)
{
    pnl_state *state = pnl_state_of_type(type);
    pnl_loop *loop = state ? pnl_loop_current(state) : NULL;
    pnl_stdio *self = loop ? pnl_stream_new(loop, type, ops, side) : NULL;
    if (self == NULL)
        return NULL;
    struct stat status;
    self->descriptor = descriptor;
    self->mode = fstat(descriptor, &status) == 0 ? status.st_mode : 0; /* first use will tell */
    if (pnl_stdio_note_caller(self) < 0)
        Py_CLEAR(self);
    return self;
}

/* The options of other streams do not apply. */
int pnl_stdio_init(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(args), PyObject *Py_UNUSED(kw))
{
    return 0;
}

/* A larger pipe means fewer wake-ups, but counts against the user's quota: so only for bulk. */
void pnl_stdio_count(pnl_stdio *self, size_t size)
{
    bool was_small = self->transferred < LARGE_PIPE;
    self->transferred += size;
    if (was_small && self->transferred >= LARGE_PIPE && S_ISFIFO(self->mode))
        pnl_pipe_enlarge(self->descriptor, LARGE_PIPE);
}

bool pnl_stdio_is_ready(int descriptor, short event)
{
    return poll(&(struct pollfd){.fd = descriptor, .events = event}, 1, 0) > 0;
}

int pnl_stdio_traverse(pnl_stdio *self, visitproc visit, void *arg)
{
    Py_VISIT(self->context);
    return pnl_stream_traverse(&self->stream, visit, arg);
}

int pnl_stdio_clear(pnl_stdio *self)
{
    Py_CLEAR(self->origin);
    Py_CLEAR(self->context);
    return pnl_stream_clear(&self->stream);
}

int pnl_stdio_setup(PyObject *module, pnl_state *state)
{
    if (pnl_stdio_watch_setup(module, state) < 0 || pnl_stdio_input_setup(module, state) < 0)
        return -1;
    return pnl_stdio_output_setup(module, state);
}
