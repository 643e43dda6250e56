/* A ring of events. When it is full the oldest make way. */
#include "base/arguments.h"
#include "core/pool.h"
#include "core/trace_monitor.h"

typedef struct {
    PyObject_HEAD
    pnl_link link; /* in the monitor, which then holds a reference */
    pnl_monitor *monitor;
    pnl_event *events;
    size_t capacity, next;
    uint64_t count, start, end;
} recorder;

/* What Python reads for each event. Times are nanoseconds since the start. */
typedef struct {
    int64_t subject, queued, start, end, turn;
} row;

static void release_event(const pnl_event *event)
{
    Py_XDECREF(event->subject.name);
    Py_XDECREF(event->subject.route);
    Py_XDECREF(event->subject.origin_code);
}

void pnl_record(pnl_monitor *monitor, const pnl_event *event)
{
    PNL_LIST_EACH (link, &monitor->recorders) {
        recorder *self = PNL_CONTAINER(link, recorder, link);
        if (event->end < self->start)
            continue;
        pnl_event *slot = &self->events[self->next];
        pnl_event old = self->count++ >= self->capacity ? *slot : (pnl_event){0};
        *slot = *event;
        Py_XINCREF(slot->subject.name);
        Py_XINCREF(slot->subject.route);
        Py_XINCREF(slot->subject.origin_code);
        if (++self->next == self->capacity)
            self->next = 0;
        /* The end of a code object calls those who hold it weakly, and they may stop this. */
        Py_INCREF(self);
        release_event(&old);
        bool goes_on = pnl_link_listed(link);
        Py_DECREF(self);
        if (!goes_on)
            return;
    }
}

static void stop(recorder *self)
{
    if (self->end != 0)
        return;
    self->end = pnl_now();
    pnl_trace_split_phase(self->monitor, self->end);
    pnl_link_remove(&self->link);
    pnl_trace_level -= 2;
    if (!pnl_is_recording(self->monitor)) {
        Py_CLEAR(self->monitor->origin.code);
        pnl_origins_clear(&self->monitor->origins);
    }
    Py_DECREF(self);
}

void pnl_recorders_stop_forgotten(pnl_monitor *monitor)
{
    PNL_LIST_EACH (link, &monitor->recorders) {
        recorder *self = PNL_CONTAINER(link, recorder, link);
        if (Py_REFCNT(self) == 1) {
            stop(self);
            return;
        }
    }
}

void pnl_recorders_stop(pnl_monitor *monitor)
{
    while (pnl_is_recording(monitor))
        stop(PNL_CONTAINER(monitor->recorders.next, recorder, link));
}

static PyObject *recorder_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    Py_ssize_t capacity;
    if (!PyArg_ParseTuple(args, "n", &capacity))
        return NULL;
    pnl_monitor *monitor = pnl_monitor_get(PyType_GetModuleState(type));
    recorder *self = monitor ? (recorder *)type->tp_alloc(type, 0) : NULL;
    if (self == NULL)
        return NULL;
    self->monitor = (pnl_monitor *)Py_NewRef(monitor);
    self->capacity = (size_t)Py_MAX(capacity, 1);
    /* The system gives each page when it is first written, so a short recording stays small. */
    if ((self->events = PyMem_RawCalloc(self->capacity, sizeof(pnl_event))) == NULL) {
        Py_DECREF(self);
        return PyErr_NoMemory();
    }
    self->start = pnl_now();
    pnl_trace_split_phase(monitor, self->start);
    pnl_list_append(&monitor->recorders, &self->link);
    pnl_trace_level += 2;
    Py_INCREF(self);
    return (PyObject *)self;
}

static void recorder_dealloc(recorder *self)
{
    for (size_t i = 0; i < Py_MIN(self->count, self->capacity); i++)
        release_event(&self->events[i]);
    PyMem_RawFree(self->events);
    Py_DECREF(self->monitor);
    pnl_object_free(self);
}

static int check_thread(const recorder *self)
{
    return pnl_link_listed(&self->link) ? pnl_monitor_check(self->monitor) : 0;
}

static PyObject *recorder_stop(recorder *self, PyObject *Py_UNUSED(ignored))
{
    if (check_thread(self) < 0)
        return NULL;
    stop(self);
    Py_RETURN_NONE;
}

static PyObject *describe(const pnl_event_subject *subject)
{
    PyObject *origin = subject->origin_code;
    PyObject *number = subject->kind == PNL_EVENT_JOB ? pnl_pool_thread_name(subject->number)
                                                      : PyLong_FromLong(subject->number);
    return Py_BuildValue("iOOzNOi", (int)subject->kind, subject->name ? subject->name : Py_None,
                         subject->route ? subject->route : Py_None, subject->label, number,
                         origin ? origin : Py_None,
                         origin ? PyCode_Addr2Line((PyCodeObject *)origin, subject->origin_offset)
                                : 0);
}

/* Where the subject is in `subjects`, to which it is added if it is new. -1 on failure. */
static Py_ssize_t find_subject(const pnl_event_subject *subject, PyObject *subjects, PyObject *seen)
{
    PyObject *key = PyBytes_FromStringAndSize((const char *)subject, sizeof(*subject));
    PyObject *known = key ? PyDict_GetItemWithError(seen, key) : NULL;
    Py_ssize_t index = known ? PyLong_AsSsize_t(known) : -1;
    if (known == NULL && !PyErr_Occurred()) {
        PyObject *description = describe(subject);
        PyObject *place = description ? PyLong_FromSsize_t(PyList_GET_SIZE(subjects)) : NULL;
        if (place != NULL && PyDict_SetItem(seen, key, place) == 0 &&
            PyList_Append(subjects, description) == 0)
            index = PyList_GET_SIZE(subjects) - 1;
        Py_XDECREF(description);
        Py_XDECREF(place);
    }
    Py_XDECREF(key);
    return index;
}

static int64_t since_start(const recorder *self, uint64_t time)
{
    return time > self->start ? (int64_t)(time - self->start) : 0;
}

static int fill_rows(const recorder *self, row *rows, size_t count, PyObject *subjects)
{
    PyObject *seen = PyDict_New();
    if (seen == NULL)
        return -1;
    size_t oldest = self->count > self->capacity ? self->next : 0;
    Py_ssize_t index = 0;
    for (size_t i = 0; i < count && index >= 0; i++) {
        const pnl_event *event = &self->events[(oldest + i) % self->capacity];
        index = find_subject(&event->subject, subjects, seen);
        rows[i] = (row){index, since_start(self, event->queued), since_start(self, event->start),
                        since_start(self, event->end), (int64_t)event->turn};
    }
    Py_DECREF(seen);
    return index < 0 ? -1 : 0;
}

static PyObject *recorder_read(recorder *self, PyObject *Py_UNUSED(ignored))
{
    if (check_thread(self) < 0)
        return NULL;
    /* A collection could run a finaliser that records. */
    int collects = pnl_collector_pause();
    size_t count = Py_MIN(self->count, self->capacity);
    PyObject *subjects = PyList_New(0), *result = NULL;
    PyObject *rows = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(count * sizeof(row)));
    if (subjects && rows && fill_rows(self, (row *)PyBytes_AS_STRING(rows), count, subjects) == 0)
        result = Py_BuildValue("OOKL", subjects, rows, (unsigned long long)(self->count - count),
                               (long long)since_start(self, self->end ? self->end : pnl_now()));
    Py_XDECREF(subjects);
    Py_XDECREF(rows);
    if (collects)
        PyGC_Enable();
    return result;
}

static PyMethodDef methods[] = {
    {"stop", PNL_METHOD(recorder_stop), METH_NOARGS, "Record no more."},
    {"read", PNL_METHOD(recorder_read), METH_NOARGS,
     "The subjects, the packed rows, the number of events dropped, and the nanoseconds covered."},
    {0},
};

static PyType_Spec spec = {
    .name = "pynodeloop._native.Recorder",
    .basicsize = sizeof(recorder),
    .flags = PNL_TYPE_FLAGS,
    .slots = (PyType_Slot[]){{Py_tp_new, recorder_new},
                             {Py_tp_dealloc, recorder_dealloc},
                             {Py_tp_methods, methods},
                             {0}},
};

int pnl_recorder_setup(PyObject *module, pnl_state *state)
{
    return pnl_type_add(module, &spec, NULL, &state->types.Recorder);
}
