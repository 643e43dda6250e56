#include "core/timeout.h"

#include "base/arguments.h"
#include "base/errors.h"
#include "core/callback.h"
#include "core/guest.h"
#include "core/handle.h"
#include "core/promise.h"

#define LASTING (1000 * PNL_MILLISECOND)

/* While it is armed the loop holds it, and the collector need not see it. It is tracked only once
   it has fired and is still held for refresh(), when it may be part of a cycle. */
typedef struct {
    PyObject_HEAD
    pnl_timer timer;
    pnl_loop *loop; /* NULL once cleared, like the three below */
    PyObject *target, *argument, *context;
    PyObject *origin; /* NULL, or the user's (file, line) */
    uint64_t delay;
    bool referenced, repeats, tracked;
    bool sleeps; /* its target is a promise to resolve with the argument, and no callback */
    bool abandoned, was_referenced; /* nothing waits for the sleep, for now */
} timeout;

int pnl_delay_parse(PyObject *value, const char *argument, uint64_t *delay)
{
    double milliseconds = 0;
    if (pnl_given(value)) {
        if (!PyLong_CheckExact(value) && !PyNumber_Check(value))
            return pnl_raise_type(argument, "a number of milliseconds", value);
        milliseconds = PyLong_CheckExact(value) ? PyLong_AsDouble(value) : PyFloat_AsDouble(value);
        if (milliseconds == -1 && PyErr_Occurred())
            return -1;
    }
    *delay = pnl_timer_clamp(milliseconds * (double)PNL_MILLISECOND, PNL_MILLISECOND);
    return 0;
}

static int arm(timeout *self, uint64_t start)
{
    if (!self->loop->open) /* on 3.11, by a finaliser that ran while the timer was being made */
        return pnl_loop_refuse(self->loop);
    bool was_armed = self->timer.armed;
    if (pnl_timer_arm(&self->loop->timers, &self->timer, start, self->delay) < 0)
        return -1;
    if (!was_armed) {
        Py_INCREF(self);
        self->loop->alive += self->referenced;
    }
    return 0;
}

static int timeout_clear(timeout *self)
{
    PNL_LOCK_OBJECT(self);
    Py_CLEAR(self->loop); /* first: a finaliser of the others must find the timer cleared */
    Py_CLEAR(self->target);
    Py_CLEAR(self->argument);
    Py_CLEAR(self->context);
    Py_CLEAR(self->origin);
    return 0;
}

static int wake(pnl_loop *Py_UNUSED(loop), PyObject *promise, PyObject *value)
{
    return pnl_promise_resolve((pnl_promise *)promise, value);
}

/* An interval counts from the start of its callback, but as in Node it stays behind the timers of
   the same delay that the callback has set. */
static int repeat(timeout *self, uint64_t start)
{
    pnl_timer *last = self->loop->timers.tails[self->timer.run];
    if (last != NULL && last->due > start + self->delay &&
        last->due <= pnl_loop_now(self->loop) + self->delay)
        start = last->due - self->delay;
    return arm(self, start);
}

static void run(timeout *self)
{
    pnl_loop *loop = self->loop;
    uint64_t start = self->repeats ? pnl_loop_now(loop) : 0;
    /* The callback may clear the timer, and the next run must not see variables that it sets. */
    PyObject *target = Py_NewRef(self->target), *argument = Py_XNewRef(self->argument);
    PyObject *context = Py_XNewRef(self->context);
    bool has_context = context != NULL;
    if (has_context)
        Py_SETREF(context, PyContext_Copy(context));
    if (has_context && context == NULL) {
        pnl_report(loop);
    } else {
        if (PNL_TRACING)
            pnl_trace_scheduled_with(self->context);
        pnl_invoke_only(loop, context, self->sleeps ? wake : pnl_callback_action, target, argument);
    }
    if (self->repeats && self->loop != NULL && !self->timer.armed && repeat(self, start) < 0)
        pnl_report(loop);
    Py_DECREF(target);
    Py_XDECREF(argument);
    Py_XDECREF(context);
    if (pnl_checkpoint_due(loop))
        pnl_checkpoint(loop);
}

static void show_collector(timeout *self)
{
    if (!self->tracked)
        PyObject_GC_Track(self);
    self->tracked = true;
}

static void fire(pnl_timer *timer)
{
    timeout *self = PNL_CONTAINER(timer, timeout, timer);
    pnl_loop *loop = self->loop; /* held by whoever is running or closing it */
    loop->alive -= self->referenced;
    if (loop->open)
        run(self);
    if (!loop->open || (pnl_is_unique(self) && !self->tracked))
        timeout_clear(self);
    if (pnl_is_unique(self) && !self->tracked) {
        pnl_spares_put(&loop->spare_timeouts, self);
        return;
    }
    if (!timer->armed)
        show_collector(self);
    Py_DECREF(self);
}

/* Takes the reference to `argument`, which may be NULL. */
static timeout *timeout_new(pnl_loop *loop, PyObject *target, PyObject *argument)
{
    Py_XINCREF(loop); /* first, since allocating can run finalisers */
    timeout *self = loop ? pnl_spares_take(&loop->spare_timeouts) : NULL;
    if (self == NULL && loop != NULL)
        self = PyObject_GC_New(timeout, loop->state->types.Timeout);
    if (self == NULL) {
        Py_XDECREF(loop);
        Py_XDECREF(argument);
        return NULL;
    }
    self->timer = (pnl_timer){.fire = fire};
    self->loop = loop;
    self->target = Py_NewRef(target);
    self->argument = argument;
    self->context = self->origin = NULL;
    self->referenced = true;
    self->repeats = self->tracked = self->sleeps = self->abandoned = false;
    return self;
}

/* Takes the reference to `self`, which may be NULL, and returns it or NULL. */
static PyObject *start(timeout *self, uint64_t delay)
{
    if (self == NULL)
        return NULL;
    self->delay = delay;
    if (pnl_context_capture(&self->context) < 0 || arm(self, pnl_loop_now(self->loop)) < 0)
        Py_CLEAR(self);
    return (PyObject *)self;
}

PyObject *pnl_timeout_at(pnl_loop *loop, double when, PyObject *callback, PyObject *argument)
{
    PyObject *arguments = PyTuple_Pack(1, argument);
    timeout *self = arguments ? timeout_new(loop, callback, arguments) : NULL;
    if (self == NULL)
        return NULL;
    uint64_t due = pnl_timer_clamp(when * 1e9, 0), now = pnl_loop_now(loop);
    uint64_t from = Py_MIN(due, now);
    self->referenced = false;
    self->delay = due - from;
    if (arm(self, from) < 0)
        Py_CLEAR(self);
    return (PyObject *)self;
}

/* A Python function tells where it was written. A built-in one, such as print, does not: so a timer
   that lasts long enough for someone to ask what holds the loop notes who set it. */
static int note_origin(timeout *self, uint64_t delay)
{
    if (PyFunction_Check(self->target) || (!self->repeats && delay < LASTING) ||
        !PyCFunction_Check(self->target))
        return 0;
    self->origin = PyObject_CallNoArgs(self->loop->state->hooks.find_caller);
    return self->origin ? pnl_loop_check(self->loop) : -1;
}

static PyObject *schedule(PyObject *module, PNL_ARGUMENTS, bool repeats)
{
    const pnl_signature signature = {
        repeats ? "set_interval" : "set_timeout", 1, {"callback", "delay"}};
    PyObject *values[2] = {count > 0 ? args[0] : NULL, count > 1 ? args[1] : NULL}, *arguments;
    uint64_t delay;
    if ((keywords != NULL || count == 0) &&
        pnl_arguments_parse(&signature, args, count, keywords, values) < 0)
        return NULL;
    if (pnl_delay_parse(values[1], "delay", &delay) < 0 ||
        pnl_callback_split(count ? args : values, Py_MAX(count, 1), 2, &arguments) < 0)
        return NULL;
    pnl_loop *loop = pnl_loop_current(pnl_state_of(module));
    timeout *self = timeout_new(loop, values[0], arguments);
    if (self == NULL)
        return NULL;
    self->repeats = repeats;
    if (note_origin(self, delay) < 0)
        Py_CLEAR(self);
    return start(self, delay);
}

static PyObject *set_timeout(PyObject *module, PNL_ARGUMENTS)
{
    return schedule(module, args, count, keywords, false);
}

static PyObject *set_interval(PyObject *module, PNL_ARGUMENTS)
{
    return schedule(module, args, count, keywords, true);
}

static PyObject *start_sleep(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    static const pnl_signature signature = {"start_sleep", 2, {"delay", "value"}};
    PyObject *values[2];
    uint64_t delay;
    if (pnl_arguments_parse(&signature, args, count, NULL, values) < 0 ||
        pnl_delay_parse(values[0], "delay", &delay) < 0)
        return NULL;
    pnl_loop *loop = pnl_loop_current(pnl_state_of(module));
    PyObject *promise = loop ? (PyObject *)pnl_promise_new(loop) : NULL;
    if (promise == NULL)
        return NULL;
    timeout *self = timeout_new(loop, promise, Py_NewRef(values[1]));
    if (self != NULL)
        self->sleeps = true;
    PyObject *started = start(self, delay);
    if (started != NULL)
        ((pnl_promise *)promise)->value = Py_NewRef(started);
    PyObject *pair = started ? PyTuple_Pack(2, promise, started) : NULL;
    Py_XDECREF(started);
    Py_DECREF(promise);
    return pair;
}

void pnl_sleep_abandon(PyObject *sleep, PyObject *promise)
{
    timeout *self = (timeout *)sleep;
    if (!self->timer.armed || self->abandoned || self->loop != ((pnl_promise *)promise)->loop)
        return;
    self->abandoned = true;
    self->was_referenced = self->referenced;
    self->loop->alive -= self->referenced;
    self->referenced = false;
    if (self->target == promise) { /* otherwise there is tidying to do when it is due */
        pnl_timer_disarm(&self->loop->timers, &self->timer);
        show_collector(self);
        Py_DECREF(self);
    }
}

int pnl_sleep_resume(PyObject *sleep, PyObject *promise)
{
    timeout *self = (timeout *)sleep;
    if (!self->abandoned || self->loop != ((pnl_promise *)promise)->loop)
        return 0;
    if (self->target == promise && arm(self, self->timer.due - self->delay) < 0)
        return -1;
    self->abandoned = false;
    if (self->timer.armed)
        self->loop->alive += (int)self->was_referenced - (int)self->referenced;
    self->referenced = self->was_referenced;
    return 0;
}

static PyObject *timeout_close(timeout *self, PyObject *Py_UNUSED(ignored))
{
    if (self->loop != NULL && self->loop->open && pnl_loop_check(self->loop) < 0)
        return NULL;
    if (self->timer.armed) {
        pnl_timer_disarm(&self->loop->timers, &self->timer);
        self->loop->alive -= self->referenced;
        Py_DECREF(self);
    }
    timeout_clear(self);
    return Py_NewRef(self);
}

static PyObject *clear_timeout(PyObject *module, PyObject *object)
{
    if (object == Py_None)
        Py_RETURN_NONE;
    if (!Py_IS_TYPE(object, pnl_state_of(module)->types.Timeout)) {
        pnl_raise_type("timeout", "a Timeout", object);
        return NULL;
    }
    PyObject *self = timeout_close((timeout *)object, NULL);
    Py_XDECREF(self);
    return self ? Py_NewRef(Py_None) : NULL;
}

static PyObject *timeout_refresh(timeout *self, PyObject *Py_UNUSED(ignored))
{
    if (self->loop != NULL &&
        (pnl_loop_check(self->loop) < 0 || arm(self, pnl_loop_now(self->loop)) < 0))
        return NULL;
    return Py_NewRef(self);
}

static PyObject *change_reference(timeout *self, bool referenced)
{
    if (self->loop != NULL && pnl_loop_check(self->loop) < 0)
        return NULL;
    if (self->loop != NULL && self->timer.armed)
        self->loop->alive += (int)referenced - (int)self->referenced;
    self->referenced = referenced;
    return Py_NewRef(self);
}

static PyObject *timeout_ref(timeout *self, PyObject *Py_UNUSED(ignored))
{
    return change_reference(self, true);
}

static PyObject *timeout_unref(timeout *self, PyObject *Py_UNUSED(ignored))
{
    return change_reference(self, false);
}

static PyObject *timeout_has_ref(timeout *self, PyObject *Py_UNUSED(ignored))
{
    return PyBool_FromLong(self->referenced);
}

int pnl_timeouts_list(pnl_loop *loop, PyObject *holders)
{
    for (uint32_t i = 0; i < loop->timers.size; i++) {
        for (pnl_timer *timer = loop->timers.heap[i].timer; timer != NULL; timer = timer->next) {
            if (timer->fire != fire)
                continue;
            timeout *self = PNL_CONTAINER(timer, timeout, timer);
            PyObject *origin = self->origin ? self->origin : self->target;
            if (pnl_holders_add(holders, self->repeats ? "Interval" : "Timeout", origin,
                                self->referenced) < 0)
                return -1;
        }
    }
    return 0;
}

bool pnl_timeouts_serve(pnl_loop *loop, long cell)
{
    for (uint32_t i = 0; i < loop->timers.size; i++) {
        for (pnl_timer *timer = loop->timers.heap[i].timer; timer != NULL; timer = timer->next) {
            timeout *self = timer->fire == fire ? PNL_CONTAINER(timer, timeout, timer) : NULL;
            if (self != NULL && self->referenced && pnl_cell_of(loop, self->context) == cell)
                return true;
        }
    }
    return false;
}

static int timeout_traverse(timeout *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->loop);
    Py_VISIT(self->target);
    Py_VISIT(self->argument);
    Py_VISIT(self->context);
    return 0;
}

static void timeout_dealloc(timeout *self)
{
    PyObject_GC_UnTrack(self);
    timeout_clear(self);
    pnl_object_free(self);
}

static PyMethodDef methods[] = {
    {"ref", PNL_METHOD(timeout_ref), METH_NOARGS,
     "ref($self, /)\n--\n\nKeep the loop alive while it is pending. Returns self."},
    {"unref", PNL_METHOD(timeout_unref), METH_NOARGS,
     "unref($self, /)\n--\n\nLet the loop end while it is pending. Returns self."},
    {"has_ref", PNL_METHOD(timeout_has_ref), METH_NOARGS,
     "has_ref($self, /)\n--\n\nWhether it keeps the loop alive."},
    {"refresh", PNL_METHOD(timeout_refresh), METH_NOARGS,
     "refresh($self, /)\n--\n\nStart its delay anew, even if it has fired. Returns self."},
    {"close", PNL_METHOD(timeout_close), METH_NOARGS,
     "close($self, /)\n--\n\nCancel it for good. Returns self."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "What set_timeout() and set_interval() return."},
    {Py_tp_dealloc, timeout_dealloc},
    {Py_tp_traverse, timeout_traverse},
    {Py_tp_clear, timeout_clear},
    {Py_tp_methods, methods},
    PNL_COVERED_FOR_NOW_BY(timeout, loop),
};

static PyType_Spec spec = {
    .name = "pynodeloop.Timeout",
    .basicsize = sizeof(timeout),
    .flags = PNL_INTERNAL_TYPE_FLAGS | Py_TPFLAGS_HAVE_GC,
    .slots = slots,
};

static PyMethodDef functions[] = {
    {"set_timeout", PNL_METHOD(set_timeout), PNL_FASTCALL,
     "set_timeout(callback, delay=1, *args)\n--\n\n"
     "Call callback(*args) once, no sooner than delay milliseconds from now."},
    {"set_interval", PNL_METHOD(set_interval), PNL_FASTCALL,
     "set_interval(callback, delay=1, *args)\n--\n\n"
     "Call callback(*args) every delay milliseconds."},
    {"clear_timeout", clear_timeout, METH_O,
     "clear_timeout(timeout, /)\n--\n\nCancel a timeout. None is ignored."},
    {"clear_interval", clear_timeout, METH_O,
     "clear_interval(timeout, /)\n--\n\nCancel an interval. None is ignored."},
    {"start_sleep", PNL_METHOD(start_sleep), METH_FASTCALL,
     "start_sleep(delay, value, /)\n--\n\nA promise, and the Timeout that resolves it with value."},
    {0},
};

int pnl_timeout_setup(PyObject *module, pnl_state *state)
{
    if (pnl_type_add(module, &spec, NULL, &state->types.Timeout) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
