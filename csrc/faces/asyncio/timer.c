/* call_at and call_later, on the loop's timer queue. */
#include "faces/asyncio/handle.h"

typedef struct {
    pnl_aio_handle handle;
    PyObject *scheduled, *when; /* asyncio.TimerHandle's slots */
    pnl_aio_loop *loop;         /* borrowed while it is armed: closing the loop disarms it */
    pnl_timer timer;
} timer_handle;

/* The loop's reference passes to `due`. */
static void fire(pnl_timer *timer)
{
    timer_handle *self = PNL_CONTAINER(timer, timer_handle, timer);
    pnl_aio_loop *loop = self->loop;
    timer_handle **slot = loop->core.open ? pnl_ring_push(&loop->due, sizeof(*slot)) : NULL;
    if (slot != NULL) {
        *slot = self;
        pnl_aio_after_poll(loop);
        return;
    }
    if (loop->core.open)
        pnl_halt(&loop->core);
    loop->timer_count--;
    pnl_aio_handle_release(&self->handle);
}

void pnl_aio_timers_queue_due(pnl_aio_loop *loop)
{
    for (timer_handle *self; pnl_ring_shift(&loop->due, &self, sizeof(self));) {
        loop->timer_count--;
        Py_XSETREF(self->scheduled, Py_NewRef(Py_False));
        pnl_aio_inbox_collect(loop);
        pnl_aio_handle_hand_over(loop, &self->handle);
    }
}

static PyObject *schedule(pnl_aio_loop *loop, PNL_ARGUMENTS, bool is_delay)
{
    const char *method = is_delay ? "call_later" : "call_at";
    if (count == 0) { /* all by keyword */
        const pnl_signature signature = {
            method, 2, {is_delay ? "delay" : "when", "callback", "context"}};
        PyObject *values[3] = {NULL, NULL, Py_None};
        if (pnl_arguments_parse(&signature, args, count, keywords, values) < 0)
            return NULL;
        return schedule(loop, values, 2, loop->core.state->context_keyword, is_delay);
    }
    if (args[0] == Py_None)
        return PyErr_Format(PyExc_TypeError,
                            is_delay ? "delay must not be None" : "when cannot be None");
    double seconds = PyFloat_AsDouble(args[0]);
    if (seconds == -1 && PyErr_Occurred())
        return NULL;
    timer_handle *self = (timer_handle *)pnl_aio_handle_parse(
        loop, loop->core.state->types.AsyncioTimerHandle, method, args + 1, count - 1, keywords);
    if (self == NULL)
        return NULL;
    uint64_t now = pnl_loop_now(&loop->core);
    double when = is_delay ? (double)now / 1e9 + seconds : seconds;
    uint64_t due = pnl_timer_clamp(when * 1e9, 0), start = Py_MIN(due, now);
    self->when = is_delay ? PyFloat_FromDouble(when) : Py_NewRef(args[0]);
    self->scheduled = Py_NewRef(Py_True);
    self->loop = loop;
    self->timer.fire = fire;
    if (self->when == NULL || pnl_aio_check(loop) < 0 ||
        pnl_timer_arm(&loop->core.timers, &self->timer, start, due - start) < 0) {
        Py_DECREF(self);
        return NULL;
    }
    loop->timer_count++;
    pnl_aio_rouse(loop);
    return Py_NewRef(self);
}

PyObject *pnl_aio_call_at(pnl_aio_loop *loop, PNL_ARGUMENTS)
{
    return schedule(loop, args, count, keywords, false);
}

PyObject *pnl_aio_call_later(pnl_aio_loop *loop, PNL_ARGUMENTS)
{
    return schedule(loop, args, count, keywords, true);
}

PyObject *pnl_aio_timers(pnl_aio_loop *loop, PyObject *Py_UNUSED(ignored))
{
    PyObject *handles = PyList_New(0);
    pnl_timer_queue *queue = &loop->core.timers;
    for (uint32_t i = 0; handles != NULL && i < queue->size; i++) {
        for (pnl_timer *timer = queue->heap[i].timer; handles && timer; timer = timer->next) {
            if (timer->fire == fire &&
                PyList_Append(handles, (PyObject *)PNL_CONTAINER(timer, timer_handle, timer)) < 0)
                Py_CLEAR(handles);
        }
    }
    return handles;
}

static PyObject *timer_cancel(timer_handle *self, PyObject *Py_UNUSED(ignored))
{
    if (self->timer.armed) {
        pnl_timer_disarm(&self->loop->core.timers, &self->timer);
        self->loop->timer_count--;
        pnl_aio_handle_release(&self->handle);
        Py_XSETREF(self->scheduled, Py_NewRef(Py_False));
    }
    return pnl_aio_handle_cancel(&self->handle, NULL);
}

static int timer_traverse(timer_handle *self, visitproc visit, void *arg)
{
    Py_VISIT(self->when); /* call_at() keeps whatever it was given */
    return pnl_aio_handle_traverse(&self->handle, visit, arg);
}

static int timer_clear(timer_handle *self)
{
    Py_CLEAR(self->scheduled);
    Py_CLEAR(self->when);
    return pnl_aio_handle_clear(&self->handle);
}

static PyMethodDef methods[] = {
    {"cancel", PNL_METHOD(timer_cancel), METH_NOARGS,
     "cancel($self, /)\n--\n\nCancel the callback, unless it has run."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_dealloc, pnl_object_dealloc},
    {Py_tp_traverse, timer_traverse},
    {Py_tp_clear, timer_clear},
    {Py_tp_methods, methods},
    {Py_tp_getset, pnl_aio_handle_properties},
    PNL_COVERED_FOR_NOW_BY(pnl_aio_handle, loop),
};

static PyType_Spec spec = {
    .name = "pynodeloop._native.AsyncioTimerHandle",
    .basicsize = sizeof(timer_handle),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_HAVE_GC,
    .slots = slots,
};

int pnl_aio_timer_setup(PyObject *module, pnl_state *state)
{
    static const PyMemberDef inherited[] = {
        {.name = "_scheduled", .offset = offsetof(timer_handle, scheduled)},
        {.name = "_when", .offset = offsetof(timer_handle, when)},
        {0},
    };
    return pnl_aio_handle_type_add(module, &spec, "TimerHandle", inherited,
                                   &state->types.AsyncioTimerHandle);
}
