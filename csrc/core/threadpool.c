/* What pynodeloop.threadpool calls: settings, statistics, and Python functions as jobs. */
#include "base/arguments.h"
#include "core/pool.h"

typedef struct {
    pnl_job job;
    PyObject *function, *arguments, *keywords, *context;
    PyObject *value, *error;
} python_job;

static bool call_function(pnl_job *job)
{
    python_job *self = (python_job *)job;
    if (!pnl_job_attach())
        return false;
    if (PyContext_Enter(self->context) == 0) {
        self->value = PyObject_Call(self->function, self->arguments, self->keywords);
        if (PyContext_Exit(self->context) < 0)
            Py_CLEAR(self->value);
    }
    self->error = PyErr_GetRaisedException();
    pnl_job_detach();
    return false;
}

static PyObject *function_result(pnl_job *job)
{
    python_job *self = (python_job *)job;
    if (self->error != NULL)
        PyErr_SetRaisedException(Py_NewRef(self->error));
    else if (self->value == NULL)
        PyErr_SetString(PyExc_RuntimeError, "a function cannot start while Python is ending");
    return Py_XNewRef(self->value);
}

static void release_function(pnl_job *job)
{
    python_job *self = (python_job *)job;
    Py_DECREF(self->function);
    Py_DECREF(self->arguments);
    Py_DECREF(self->keywords);
    Py_XDECREF(self->context);
    Py_XDECREF(self->value);
    Py_XDECREF(self->error);
}

static const pnl_job_kind python_kind = {
    .name = "submit",
    .lane = PNL_LANE_COMPUTE,
    .at_exit = PNL_EXIT_ABANDON,
    .step = call_function,
    .result = function_result,
    .release = release_function,
};

static PyObject *pool_submit(PyObject *module, PyObject *args)
{
    PyObject *function, *arguments, *keywords, *callback;
    if (!PyArg_ParseTuple(args, "OO!O!O", &function, &PyTuple_Type, &arguments, &PyDict_Type,
                          &keywords, &callback))
        return NULL;
    if (!PyCallable_Check(function)) {
        pnl_raise_type("fn", "callable", function);
        return NULL;
    }
    pnl_loop *loop = pnl_loop_current(pnl_state_of(module));
    python_job *self = loop ? pnl_job_new(loop, &python_kind, sizeof(*self)) : NULL;
    if (self == NULL)
        return NULL;
    self->function = Py_NewRef(function);
    self->arguments = Py_NewRef(arguments);
    self->keywords = Py_NewRef(keywords);
    self->context = PyContext_CopyCurrent();
    if (self->context == NULL) {
        pnl_job_free(&self->job);
        return NULL;
    }
    return pnl_job_start(&self->job, callback, true);
}

static PyObject *pool_configure(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *size_object, *fair;
    Py_ssize_t size = 0;
    if (!PyArg_ParseTuple(args, "OO", &size_object, &fair))
        return NULL;
    if (size_object != Py_None) {
        if (pnl_size_parse(size_object, "size", &size) < 0)
            return NULL;
        if (size < 1 || size > PNL_POOL_MAX_SIZE) {
            pnl_raise(pnl_error_new(PyExc_ValueError, "ERR_OUT_OF_RANGE",
                                    "size must be from 1 to %d, not %R", PNL_POOL_MAX_SIZE,
                                    size_object));
            return NULL;
        }
    }
    pnl_pool_configure((int)size, fair == Py_None ? -1 : fair == Py_True);
    Py_RETURN_NONE;
}

PyObject *pnl_pool_thread_name(int thread)
{
    static const char *const lanes[PNL_LANE_COUNT] = {"pool", "file", "dns"};
    return PyUnicode_FromFormat("%s-%d", lanes[thread / PNL_POOL_MAX_SIZE],
                                thread % PNL_POOL_MAX_SIZE + 1);
}

static PyObject *describe_job(const pnl_job_record *job)
{
    return Py_BuildValue("sddddN", job->kind, job->queued / 1e6, job->started / 1e6,
                         job->ended / 1e6, job->waited / 1e6, pnl_pool_thread_name(job->thread));
}

static PyObject *pool_stats(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
    pnl_pool_stats stats;
    pnl_pool_read_stats(&stats);
    Py_ssize_t count = (Py_ssize_t)Py_MIN(stats.completed, PNL_POOL_HISTORY);
    PyObject *recent = PyTuple_New(count);
    for (Py_ssize_t i = 0; recent != NULL && i < count; i++) {
        PyObject *job =
            describe_job(&stats.history[(stats.completed - count + i) % PNL_POOL_HISTORY]);
        if (job == NULL)
            Py_CLEAR(recent);
        else
            PyTuple_SET_ITEM(recent, i, job);
    }
    return Py_BuildValue("isiinKN", stats.size, stats.fair ? "fair" : "node", stats.threads,
                         stats.active, (Py_ssize_t)stats.queued,
                         (unsigned long long)stats.completed, recent);
}

static PyMethodDef functions[] = {
    {"pool_submit", pool_submit, METH_VARARGS, NULL},
    {"pool_configure", pool_configure, METH_VARARGS, NULL},
    {"pool_stats", pool_stats, METH_NOARGS, NULL},
    {0},
};

int pnl_threadpool_setup(PyObject *module, pnl_state *Py_UNUSED(state))
{
    if (pnl_pool_init() < 0) {
        PyErr_SetString(PyExc_RuntimeError, "the thread pool could not be set up");
        return -1;
    }
    return PyModule_AddFunctions(module, functions);
}
