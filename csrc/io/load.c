/* When a load test's requests start, when they time out, and when the test ends. */
#include "io/load.h"

#include "base/alarm.h"
#include "io/dial.h"

#include <unistd.h>

#define SECOND (1000 * PNL_MILLISECOND)
/* Longer than any test, and small enough to be added to the time twice. */
#define FOREVER (UINT64_C(1) << 61)
#define MAX_HEAD_SIZE (256 * 1024)
/* Bounds the work between two polls, at a rate that the generator cannot keep up with. */
#define EXPIRED_AT_ONCE 100000

void pnl_load_fail(pnl_load *self)
{
    Py_XSETREF(self->failure, PyErr_GetRaisedException());
    pnl_handle_close(&self->handle);
}

static int count_error(pnl_load *self, PyObject *code)
{
    PyObject *before = code ? PyDict_GetItemWithError(self->errors, code) : NULL;
    PyObject *count =
        PyErr_Occurred() ? NULL : PyLong_FromLongLong(before ? PyLong_AsLongLong(before) + 1 : 1);
    int status = count ? PyDict_SetItem(self->errors, code, count) : -1;
    Py_XDECREF(count);
    Py_XDECREF(code);
    return status;
}

/* At a rate, a request is due at its place in the schedule, whatever became of the others. */
static uint64_t next_due(const pnl_load *self, uint64_t now)
{
    if (self->period == 0)
        return now;
    return self->began + (uint64_t)Py_MIN((double)self->started * self->period, (double)FOREVER);
}

static bool has_more(const pnl_load *self, uint64_t now)
{
    return self->started < self->limit && next_due(self, now) < self->began + self->duration;
}

static int start_what_is_due(pnl_load *self, uint64_t now)
{
    for (int expired = 0; expired < EXPIRED_AT_ONCE && has_more(self, now);) {
        uint64_t due = next_due(self, now);
        if (due > now || self->in_flight == self->concurrency)
            break;
        self->started++;
        if (now - due < self->timeout) {
            self->in_flight++;
            if (pnl_load_lane_start(self, due, now) < 0)
                return -1;
        } else { /* it has waited for a connection for as long as it would for an answer */
            expired++;
            pnl_tally_add(self->tally, due - self->began, now - self->began, PNL_TALLY_TIMED_OUT);
        }
    }
    return 0;
}

static int ring_in(pnl_load *self, uint64_t nanoseconds)
{
    if (pnl_alarm_set(self->clock, nanoseconds) == 0)
        return 0;
    return pnl_raise_errno(errno, "timerfd_settime");
}

/* An alarm that is too early is left alone, so that a request costs no call to set it. */
static int set_alarm(pnl_load *self, uint64_t now)
{
    uint64_t time = UINT64_MAX;
    if (self->period == 0)
        time = self->began + self->duration;
    else if (self->in_flight < self->concurrency && has_more(self, now))
        time = next_due(self, now);
    if (!pnl_list_empty(&self->busy))
        time = Py_MIN(time, pnl_load_lane_at(self->busy.next)->started + self->timeout);
    if (time >= self->alarm)
        return 0;
    self->alarm = time;
    now = pnl_now(); /* starting requests has taken some time */
    return ring_in(self, time > now ? time - now : 1);
}

/* A test at a rate waits for every request that was due. The other kind stops on time. */
static void advance(pnl_load *self, uint64_t now)
{
    if (start_what_is_due(self, now) < 0 || set_alarm(self, now) < 0)
        pnl_load_fail(self);
    else if ((self->in_flight == 0 && !has_more(self, now)) ||
             (self->period == 0 && now >= self->began + self->duration))
        pnl_handle_close(&self->handle);
}

void pnl_load_note_end(pnl_load *self, uint64_t due, unsigned status, PyObject *error)
{
    uint64_t now = pnl_now();
    self->in_flight--;
    pnl_tally_add(self->tally, due - self->began, now - self->began, status);
    /* A server that has never been reached is not worth measuring. */
    if (error != NULL &&
        (self->connections == 0 ? pnl_raise(Py_NewRef(error))
                                : count_error(self, PyObject_GetAttrString(error, "code"))) < 0)
        pnl_load_fail(self);
    else
        advance(self, now);
}

static int expire_requests(pnl_load *self, uint64_t now)
{
    while (!pnl_list_empty(&self->busy)) {
        pnl_load_lane *lane = pnl_load_lane_at(self->busy.next);
        if (now < lane->started + self->timeout)
            break;
        if (self->connections == 0)
            return pnl_raise_errno(ETIMEDOUT, "connect");
        pnl_tally_add(self->tally, lane->due - self->began, now - self->began, PNL_TALLY_TIMED_OUT);
        self->in_flight--;
        pnl_load_lane_drop(lane);
    }
    return 0;
}

static void on_alarm(uv_poll_t *uv, int Py_UNUSED(status), int Py_UNUSED(events))
{
    pnl_load *self = uv->data;
    pnl_loop_attach(self->handle.loop);
    self->alarm = UINT64_MAX;
    uint64_t now = pnl_now();
    if (ring_in(self, 0) < 0 || expire_requests(self, now) < 0)
        pnl_load_fail(self);
    else
        advance(self, now);
}

static void on_closing(pnl_handle *handle)
{
    pnl_load *self = (pnl_load *)handle;
    self->ended = pnl_now();
    self->unfinished = self->in_flight;
    if (!pnl_list_empty(&self->busy))
        self->longest_unfinished = self->ended - pnl_load_lane_at(self->busy.next)->due;
    while (!pnl_list_empty(&self->busy))
        pnl_load_lane_drop(pnl_load_lane_at(self->busy.next));
    while (!pnl_list_empty(&self->idle))
        pnl_load_lane_drop(pnl_load_lane_at(self->idle.next));
    close(self->clock);
}

static void on_closed(pnl_handle *handle)
{
    pnl_load *self = (pnl_load *)handle;
    PyObject *failure = self->failure;
    self->failure = NULL;
    if (failure != NULL)
        pnl_raise(failure);
    pnl_completion_finish(&self->completion, handle->loop, failure ? NULL : pnl_load_report(self));
}

static const pnl_handle_kind kind = {"Load", on_closing, on_closed};

static int open_clock(pnl_load *self)
{
    if ((self->clock = pnl_alarm_open()) < 0)
        return pnl_raise_errno(errno, "timerfd_create");
    int status = pnl_handle_open_poll(&self->handle, &kind, &self->uv, self->clock);
    if (status == 0) {
        pnl_handle_set_active(&self->handle, true);
        status = uv_poll_start(&self->uv, UV_READABLE, on_alarm);
    }
    return status < 0 ? pnl_raise_errno(-status, "poll") : 0;
}

/* For "O&": a positive number, where infinity stands for no limit. */
static int to_amount(PyObject *value, void *place)
{
    double amount = PyFloat_AsDouble(value);
    if (amount > 0)
        *(uint64_t *)place = (uint64_t)Py_MIN(ceil(amount), (double)FOREVER);
    else if (!PyErr_Occurred())
        PyErr_Format(PyExc_ValueError, "%R is not a positive number", value);
    return amount > 0;
}

static int configure(pnl_load *self, PyObject *args)
{
    const char *address;
    int port, is_head, keep_alive;
    double rate;
    PyObject *tls, *request, *callback;
    if (!PyArg_ParseTuple(args, "siOSppO&O&O&O&dO", &address, &port, &tls, &request, &is_head,
                          &keep_alive, to_amount, &self->concurrency, to_amount, &self->limit,
                          to_amount, &self->duration, to_amount, &self->timeout, &rate,
                          &callback) ||
        pnl_ip_address_parse(address, port, &self->address) < 0)
        return -1;
    self->tls = Py_NewRef(tls);
    self->request = Py_NewRef(request);
    self->period = rate > 0 ? Py_MIN(SECOND / rate, (double)FOREVER) : 0;
    self->terms = (pnl_exchange_terms){
        /* No other method frames a response its own way. */
        .method = is_head ? PNL_HTTP_HEAD : PNL_HTTP_GET,
        .max_header_size = MAX_HEAD_SIZE,
        .idle_limit = keep_alive ? 3600 * SECOND : 0,
    };
    self->alarm = UINT64_MAX;
    pnl_list_init(&self->busy);
    pnl_list_init(&self->idle);
    if ((self->tally = PyMem_Calloc(1, sizeof(*self->tally))) == NULL)
        return pnl_discard(PyErr_NoMemory());
    if ((self->errors = PyDict_New()) == NULL)
        return -1;
    return pnl_discard(pnl_completion_init(&self->completion, self->handle.loop, callback, true));
}

static PyObject *start_load(PyObject *module, PyObject *args)
{
    pnl_loop *loop = pnl_loop_current(pnl_state_of(module));
    pnl_load *self = loop ? pnl_handle_new(loop, loop->state->types.Load, NULL) : NULL;
    if (self == NULL)
        return NULL;
    if (configure(self, args) < 0 || open_clock(self) < 0) {
        pnl_completion_clear(&self->completion);
        pnl_handle_close(&self->handle);
        Py_DECREF(self);
        return NULL;
    }
    self->began = pnl_now();
    advance(self, self->began);
    return (PyObject *)self;
}

static PyObject *check_field(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *name, *value;
    Py_ssize_t name_size, value_size;
    if (!PyArg_ParseTuple(args, "s#s#", &name, &name_size, &value, &value_size) ||
        pnl_http_field_check((pnl_http_span){name, (size_t)name_size},
                             (pnl_http_span){value, (size_t)value_size}) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *load_progress(pnl_load *self, PyObject *Py_UNUSED(ignored))
{
    if (pnl_loop_check(self->handle.loop) < 0)
        return NULL;
    return Py_BuildValue("KK", (unsigned long long)self->tally->count,
                         (unsigned long long)(pnl_now() - self->began));
}

static void load_dealloc(pnl_load *self)
{
    PyObject_GC_UnTrack(self);
    Py_XDECREF(self->tls);
    Py_XDECREF(self->request);
    Py_XDECREF(self->errors);
    PyMem_Free(self->tally);
    Py_TYPE(self)->tp_base->tp_dealloc((PyObject *)self);
}

static PyMethodDef methods[] = {
    {"progress", PNL_METHOD(load_progress), METH_NOARGS,
     "Return how many requests have ended, and the nanoseconds since the start."},
    {0},
};

static PyType_Spec spec = {
    .name = "pynodeloop._native.Load",
    .basicsize = sizeof(pnl_load),
    .flags = PNL_INTERNAL_TYPE_FLAGS,
    .slots = (PyType_Slot[]){{Py_tp_dealloc, load_dealloc}, {Py_tp_methods, methods}, {0}},
};

static PyMethodDef functions[] = {
    {"start_load", start_load, METH_VARARGS,
     "start_load(address, port, tls, request, is_head, keep_alive, concurrency, requests, "
     "duration, timeout, rate, callback, /)\n--\n\n"
     "Begin a load test, with times in nanoseconds and a rate of 0 for none. Once it has ended or "
     "been closed, call callback(err, report)."},
    {"check_field", check_field, METH_VARARGS,
     "check_field(name, value, /)\n--\n\nRaise ValueError unless a request may have this header."},
    {0},
};

int pnl_load_setup(PyObject *module, pnl_state *state)
{
    if (pnl_load_lane_setup(module, state) < 0 || PyModule_AddFunctions(module, functions) < 0)
        return -1;
    return pnl_type_add(module, &spec, state->types.Handle, &state->types.Load);
}
