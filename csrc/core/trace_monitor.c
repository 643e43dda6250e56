/* A thread's monitor: its life, and the counters that Python reads. */
#include "core/thread.h"
#include "core/watchdog.h"

#define CAPSULE_NAME "pynodeloop.monitor"

PNL_NEAR_THREAD_LOCAL pnl_monitor *pnl_monitor_here;

void pnl_buckets_add(pnl_bucket *buckets, uint64_t nanoseconds)
{
    uint64_t time = nanoseconds >> 10;
    int shift = time < 16 ? 0 : 60 - __builtin_clzll(time);
    pnl_bucket *bucket = &buckets[Py_MIN(8 * (uint64_t)shift + (time >> shift), PNL_BUCKETS - 1)];
    pnl_counter_add(&bucket->count, 1);
    pnl_counter_add(&bucket->total, nanoseconds);
}

int pnl_monitor_check(const pnl_monitor *monitor)
{
    if (monitor == pnl_monitor_here)
        return 0;
    PyErr_SetString(PyExc_RuntimeError, "only the thread that began tracing can do this: "
                                        "reach it with loop.call_soon_threadsafe()");
    return -1;
}

/* Another thread gets here only after a fork, or at exit, when the monitor's own thread may yet
   return from its poll. The monitor is then leaked. */
static void end_with_thread(PyObject *capsule)
{
    pnl_monitor *monitor = PyCapsule_GetPointer(capsule, CAPSULE_NAME);
    if (monitor != pnl_monitor_here)
        return;
    pnl_watchdog_stop(monitor);
    pnl_recorders_stop(monitor);
    pnl_monitor_here = NULL;
    Py_DECREF(monitor);
}

static PyObject *package_directory(pnl_state *state)
{
    PyObject *module = PyType_GetModule(state->types.Monitor);
    PyObject *file = module ? PyModule_GetFilenameObject(module) : NULL;
    if (file != NULL) {
        Py_ssize_t slash = PyUnicode_FindChar(file, '/', 0, PY_SSIZE_T_MAX, -1);
        Py_SETREF(file, PyUnicode_Substring(file, 0, Py_MAX(slash + 1, 0)));
    }
    return file;
}

#define INTERN(name) &&(self->attributes.name = PyUnicode_InternFromString(#name)) != NULL
#define RELEASE(name) Py_XDECREF(self->attributes.name);

static pnl_monitor *monitor_new(pnl_state *state)
{
    pnl_monitor *self = (pnl_monitor *)PyType_GenericAlloc(state->types.Monitor, 0);
    if (self == NULL)
        return NULL;
    self->fork_count = pnl_fork_count;
    pnl_list_init(&self->recorders);
    self->package = package_directory(state);
    self->route_variable = Py_NewRef(state->route);
    bool is_whole = self->package != NULL PNL_TRACE_ATTRIBUTES(INTERN);
    PyObject *dict = is_whole ? PyThreadState_GetDict() : NULL;
    PyObject *capsule = dict ? PyCapsule_New(self, CAPSULE_NAME, end_with_thread) : NULL;
    int status = capsule ? PyDict_SetItemString(dict, CAPSULE_NAME, capsule) : -1;
    Py_XDECREF(capsule);
    if (status < 0) {
        Py_DECREF(self);
        return PyErr_Occurred() ? NULL : (pnl_monitor *)PyErr_NoMemory();
    }
    pnl_trace_level |= 1;
    return pnl_monitor_here = self;
}

pnl_monitor *pnl_monitor_get(pnl_state *state)
{
    pnl_monitor *self = pnl_monitor_here;
    if (self == NULL)
        return monitor_new(state);
    if (self->fork_count != pnl_fork_count) {
        self->fork_count = pnl_fork_count;
        memset((void *)&self->phase, 0,
               offsetof(pnl_monitor, phase_start) - offsetof(pnl_monitor, phase));
    }
    return self;
}

static void monitor_dealloc(pnl_monitor *self)
{
    Py_XDECREF(self->package);
    Py_XDECREF(self->route_variable);
    PNL_TRACE_ATTRIBUTES(RELEASE)
    Py_XDECREF(self->name);
    Py_XDECREF(self->origin.code);
    Py_XDECREF(self->users_file);
    pnl_origins_clear(&self->origins);
    pnl_object_free(self);
}

static PyObject *read_buckets(const pnl_bucket *buckets)
{
    uint64_t copy[PNL_BUCKETS][2];
    for (size_t i = 0; i < PNL_BUCKETS; i++) {
        copy[i][0] = pnl_counter_get(&buckets[i].count);
        copy[i][1] = pnl_counter_get(&buckets[i].total);
    }
    return PyBytes_FromStringAndSize((const char *)copy, sizeof(copy));
}

#define COUNTER(name) (unsigned long long)pnl_counter_get(&self->name)

static PyObject *monitor_read(pnl_monitor *self, PyObject *Py_UNUSED(ignored))
{
    pnl_phase phase = self->phase;
    unsigned long long since = COUNTER(since), lasted = pnl_now() - since;
    return Py_BuildValue("KKKKKKKNN", COUNTER(idle) + (phase == PNL_PHASE_WAIT ? lasted : 0),
                         pnl_phase_works(phase) ? lasted : 0, COUNTER(turns), COUNTER(handles),
                         COUNTER(requests), COUNTER(responses), COUNTER(failures),
                         read_buckets(self->busy), read_buckets(self->pool_wait));
}

static PyObject *trace_monitor(PyObject *module, PyObject *Py_UNUSED(ignored))
{
    return Py_XNewRef(pnl_monitor_get(pnl_state_of(module)));
}

static PyObject *trace_step(PyObject *module, PyObject *args)
{
    pnl_loop *loop;
    PyObject *coroutine, *method, *arguments;
    if (!PyArg_ParseTuple(args, "O!OOO!", pnl_state_of(module)->types.Loop, &loop, &coroutine,
                          &method, &PyTuple_Type, &arguments))
        return NULL;
    pnl_monitor *monitor = pnl_monitor_here;
    if (!PNL_TRACING || monitor == NULL || !loop->open || pnl_loop_inherited(loop) ||
        !pthread_equal(loop->owner, pthread_self()) || pnl_phase_works(monitor->phase))
        return PyObject_Call(method, arguments, NULL);
    pnl_trace_enter_phase(loop, PNL_PHASE_CHECK);
    monitor->source = "asyncio";
    monitor->phase_used = true;
    Py_CLEAR(monitor->origin.code);
    pnl_span span;
    pnl_span_begin(&span, coroutine);
    PyObject *result = PyObject_Call(method, arguments, NULL);
    PyObject *error = PyErr_GetRaisedException();
    pnl_span_end(&span);
    pnl_trace_enter_phase(loop, PNL_PHASE_OUTSIDE);
    /* This rouses the loop, whose next turn tells of a stall. */
    if (monitor->watchdog != NULL && pnl_loop_check(loop) < 0)
        PyErr_Clear();
    PyErr_SetRaisedException(error);
    return result;
}

static PyMethodDef methods[] = {
    {"read", PNL_METHOD(monitor_read), METH_NOARGS, "The counters, for any thread."},
    {0},
};

static PyType_Spec spec = {
    .name = "pynodeloop._native.Monitor",
    .basicsize = sizeof(pnl_monitor),
    .flags = PNL_INTERNAL_TYPE_FLAGS,
    .slots = (PyType_Slot[]){{Py_tp_dealloc, monitor_dealloc}, {Py_tp_methods, methods}, {0}},
};

static PyMethodDef functions[] = {
    {"trace_step", trace_step, METH_VARARGS,
     "Call method(*args), a step of the coroutine, as the work of a guest loop."},
    {"trace_monitor", trace_monitor, METH_NOARGS,
     "This thread's monitor. From the first call on, every loop is measured."},
    {0},
};

int pnl_trace_setup(PyObject *module, pnl_state *state)
{
    if ((state->route = PyContextVar_New("pynodeloop.route", NULL)) == NULL ||
        pnl_type_add(module, &spec, NULL, &state->types.Monitor) < 0 ||
        pnl_recorder_setup(module, state) < 0 || pnl_watchdog_setup(module) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
