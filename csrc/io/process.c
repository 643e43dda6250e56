#include "io/process.h"

#include "base/platform.h"
#include "core/callback.h"
#include "core/handle.h"
#include "io/process_child.h"
#include "io/process_launch.h"

#include <sys/wait.h>
#include <unistd.h>

typedef struct {
    pnl_handle handle;
    uv_poll_t uv;
    pnl_child child;
    pnl_deferred exit_work;
    PyObject *on_exit, *context;
    bool reaped;
} process;

/* The arguments of on_exit. A NULL `status` means that errno says why there is none. */
static PyObject *describe_exit(const siginfo_t *status)
{
    if (status == NULL)
        return Py_BuildValue("NOO", pnl_os_error_new(errno, "waitid", NULL, NULL), Py_None,
                             Py_None);
    if (status->si_code == CLD_EXITED)
        return Py_BuildValue("OiO", Py_None, status->si_status, Py_None);
    return Py_BuildValue("OOi", Py_None, Py_None, status->si_status);
}

static void reap(pnl_deferred *work)
{
    process *self = PNL_CONTAINER(work, process, exit_work);
    pnl_loop *loop = self->handle.loop;
    siginfo_t status;
    int found = self->handle.open ? pnl_child_reap(&self->child, &status) : 0;
    if (found != 0) {
        PyObject *arguments = describe_exit(found > 0 ? &status : NULL);
        self->reaped = true;
        pnl_handle_close(&self->handle);
        if (arguments == NULL)
            pnl_report(loop);
        else
            pnl_invoke(loop, self->context, pnl_callback_action, self->on_exit, arguments);
        Py_XDECREF(arguments);
    }
    Py_DECREF(self);
}

/* The exit waits for the end of the poll, so that output which came with it is told first. */
static void on_readable(uv_poll_t *uv, int Py_UNUSED(status), int Py_UNUSED(events))
{
    process *self = uv->data;
    pnl_loop_attach(self->handle.loop);
    if (pnl_defer(&self->handle.loop->polled, &self->exit_work, reap))
        Py_INCREF(self);
}

static void on_closing(pnl_handle *handle)
{
    pnl_child_release(&((process *)handle)->child, ((process *)handle)->reaped);
}

static void on_closed(pnl_handle *handle)
{
    Py_CLEAR(((process *)handle)->on_exit);
    Py_CLEAR(((process *)handle)->context);
}

static const pnl_handle_kind kind = {"ChildProcess", on_closing, on_closed};

/* A child that cannot be watched is killed, since nobody could learn of it otherwise. */
static int watch(process *self, pid_t pid, PyObject *on_exit)
{
    if (pnl_child_watch(&self->child, pid) < 0)
        return pnl_raise_errno(errno, "spawn");
    int status = uv_poll_init(&self->handle.loop->uv, &self->uv, self->child.descriptor);
    if (status == 0) {
        self->on_exit = Py_NewRef(on_exit);
        pnl_handle_open(&self->handle, &kind, &self->uv);
        pnl_handle_set_active(&self->handle, true);
        status = uv_poll_start(&self->uv, UV_READABLE, on_readable);
    }
    if (status == 0 && pnl_context_capture(&self->context) == 0)
        return 0;
    pnl_child_signal(&self->child, SIGKILL);
    if (self->handle.open)
        pnl_handle_close(&self->handle);
    else
        pnl_child_release(&self->child, false);
    return status < 0 ? pnl_raise_errno(-status, "spawn") : -1;
}

/* Pointers into a tuple of bytes, and then NULL. */
static char **point_into(PyObject *tuple)
{
    Py_ssize_t count = PyTuple_GET_SIZE(tuple);
    char **texts = PyMem_Calloc((size_t)count + 1, sizeof(*texts));
    if (texts == NULL)
        PyErr_NoMemory();
    for (Py_ssize_t i = 0; texts != NULL && i < count; i++) {
        if (PyBytes_AsStringAndSize(PyTuple_GET_ITEM(tuple, i), &texts[i], NULL) < 0) {
            PyMem_Free(texts);
            return NULL;
        }
    }
    return texts;
}

/* A copy, since another thread may change the environment once the GIL is released. */
static PyObject *copy_environment(void)
{
    Py_ssize_t count = 0;
    while (environ != NULL && environ[count] != NULL)
        count++;
    PyObject *copy = PyTuple_New(count);
    for (Py_ssize_t i = 0; copy != NULL && i < count; i++) {
        PyObject *entry = PyBytes_FromString(environ[i] ? environ[i] : "");
        if (entry == NULL)
            Py_CLEAR(copy);
        else
            PyTuple_SET_ITEM(copy, i, entry);
    }
    return copy;
}

/* putenv() frees the array, and Python takes no lock for it. */
static PyObject *hold_still_and_copy(void)
{
    pnl_world_stop();
    PyObject *copy = copy_environment();
    pnl_world_start();
    return copy;
}

static int read_descriptors(pnl_launch *launch, PyObject *tuple)
{
    launch->descriptor_count = (int)Py_MIN(PyTuple_GET_SIZE(tuple), INT_MAX);
    if ((launch->descriptors = PyMem_New(int, launch->descriptor_count)) == NULL) {
        PyErr_NoMemory();
        return -1;
    }
    for (int i = 0; i < launch->descriptor_count; i++) {
        if (!PyArg_Parse(PyTuple_GET_ITEM(tuple, i), "i", &launch->descriptors[i]))
            return -1;
    }
    return 0;
}

static int start(process *self, pnl_launch *launch, PyObject *on_exit)
{
    pnl_launch_failure failure;
    PyThreadState *thread = PyEval_SaveThread();
    pid_t pid = pnl_launch_run(launch, &failure);
    PyEval_RestoreThread(thread);
    if (pid < 0)
        return pnl_raise_errno(failure.error, failure.call);
    return watch(self, pid, on_exit);
}

static PyObject *process_start(PyObject *module, PyObject *args)
{
    pnl_launch launch = {0};
    PyObject *paths, *arguments, *environment, *descriptors, *on_exit;
    int detached;
    if (!PyArg_ParseTuple(args, "O!O!OyO!IIpO", &PyTuple_Type, &paths, &PyTuple_Type, &arguments,
                          &environment, &launch.directory, &PyTuple_Type, &descriptors, &launch.uid,
                          &launch.gid, &detached, &on_exit))
        return NULL;
    launch.detached = detached;
    launch.directory = *launch.directory ? launch.directory : NULL;
    environment = environment == Py_None ? hold_still_and_copy() : PySequence_Tuple(environment);
    pnl_state *state = pnl_state_of(module);
    pnl_loop *loop = NULL;
    process *self = NULL;
    if (environment != NULL && (launch.paths = point_into(paths)) &&
        (launch.arguments = point_into(arguments)) &&
        (launch.environment = point_into(environment)) &&
        read_descriptors(&launch, descriptors) == 0 && (loop = pnl_loop_current(state)) &&
        (self = pnl_handle_new(loop, state->types.Process, NULL)) &&
        start(self, &launch, on_exit) < 0)
        Py_CLEAR(self);
    PyMem_Free(launch.paths);
    PyMem_Free(launch.arguments);
    PyMem_Free(launch.environment);
    PyMem_Free(launch.descriptors);
    Py_XDECREF(environment);
    return (PyObject *)self;
}

static PyObject *process_kill(process *self, PyObject *argument)
{
    int number;
    if (!PyArg_Parse(argument, "i", &number) ||
        (self->handle.open && pnl_loop_check(self->handle.loop) < 0))
        return NULL;
    if (self->handle.open && pnl_child_signal(&self->child, number) == 0)
        Py_RETURN_TRUE;
    if (!self->handle.open || errno == ESRCH)
        Py_RETURN_FALSE;
    pnl_raise_errno(errno, "kill");
    return NULL;
}

static PyMethodDef methods[] = {
    {"kill", PNL_METHOD(process_kill), METH_O, "Send a signal. False if the child is gone."},
    {0},
};

static PyMemberDef members[] = {{"pid", T_INT, offsetof(process, child.pid), READONLY, NULL}, {0}};

static PyType_Spec spec = {
    .name = "pynodeloop._native.Process",
    .basicsize = sizeof(process),
    .flags = PNL_INTERNAL_TYPE_FLAGS,
    .slots = (PyType_Slot[]){{Py_tp_methods, methods}, {Py_tp_members, members}, {0}},
};

static PyMethodDef functions[] = {
    {"process_start", process_start, METH_VARARGS,
     "process_start(paths, argv, environment, cwd, descriptors, uid, gid, detached, on_exit, /)"
     "\n--\n\nRun the first of paths that exists, and call on_exit(error, code, signal)."},
    {0},
};

int pnl_process_setup(PyObject *module, pnl_state *state)
{
    if (pnl_type_add(module, &spec, state->types.Handle, &state->types.Process) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
