/* Readers and writers. Python owns their descriptors and may close one at any time, so they
   are in a poll set.

   An event queues its handle behind those already waiting, as in asyncio. Programs rely on it: the
   code after `await create_connection()` runs before the first `data_received()`. */
#include "faces/asyncio/handle.h"

#define EVENTS_AT_ONCE 1024

enum { READER, WRITER };

struct pnl_aio_watch {
    /* Each is NULL, a handle to run at every event, or a Future that the next event resolves. */
    PyObject *waiters[2];
    PyObject *file; /* by which it can be found once it is closed */
    bool in_set;    /* as far as we know: closing a descriptor takes it out */
};

static int raise_errno(void)
{
    PyErr_SetFromErrno(PyExc_OSError);
    return -1;
}

static bool is_handle(pnl_aio_loop *loop, PyObject *waiter)
{
    return waiter != NULL && Py_IS_TYPE(waiter, loop->core.state->types.AsyncioHandle);
}

static bool is_watched(const pnl_aio_watch *watch)
{
    return watch->waiters[READER] != NULL || watch->waiters[WRITER] != NULL;
}

static bool is_one_shot(pnl_aio_loop *loop, const pnl_aio_watch *watch)
{
    return !is_handle(loop, watch->waiters[READER]) && !is_handle(loop, watch->waiters[WRITER]);
}

/* Brings the kernel into step. -1 with errno set. */
static int update(pnl_aio_loop *loop, int descriptor)
{
    pnl_aio_watch *watch = &loop->watches[descriptor];
    if (pnl_loop_inherited(&loop->core))
        return 0; /* the set is the parent's too */
    uint32_t events = (watch->waiters[READER] ? PNL_POLL_READ : 0) |
                      (watch->waiters[WRITER] ? PNL_POLL_WRITE : 0);
    if (events != 0 && is_one_shot(loop, watch))
        events |= PNL_POLL_ONCE;
    int status = pnl_poll_set_watch(&loop->set, descriptor, events, watch->in_set);
    watch->in_set = events != 0 && status == 0;
    if (status == 0)
        return 0;
    errno = -status;
    return -1;
}

/* Takes the reference to `waiter`, and gives that to the one before it. Either may be NULL. */
static PyObject *exchange(pnl_aio_loop *loop, int descriptor, int side, PyObject *waiter)
{
    pnl_aio_watch *watch = &loop->watches[descriptor];
    PyObject *before = watch->waiters[side];
    loop->watch_count -= is_watched(watch);
    watch->waiters[side] = waiter;
    loop->watch_count += is_watched(watch);
    return before;
}

static void forget_file(pnl_aio_loop *loop, int descriptor)
{
    if (!is_watched(&loop->watches[descriptor]))
        Py_CLEAR(loop->watches[descriptor].file);
}

/* Takes the reference. A handle may be in the ready queue already. */
static int dismiss(pnl_aio_loop *loop, PyObject *waiter)
{
    int status = is_handle(loop, waiter)
                     ? pnl_discard(pnl_aio_handle_cancel((pnl_aio_handle *)waiter, NULL))
                     : 0;
    Py_XDECREF(waiter);
    return status;
}

static int descriptor_of(pnl_aio_loop *loop, PyObject *file)
{
    int descriptor = PyObject_AsFileDescriptor(file);
    if (descriptor >= 0)
        return descriptor;
    PyErr_Clear();
    for (int i = 0; i < loop->watch_capacity; i++) {
        if (loop->watches[i].file == file)
            return i;
    }
    PyErr_Format(PyExc_ValueError, "Invalid file %s: %R",
                 PyLong_Check(file) ? "descriptor" : "object", file);
    return -1;
}

static int make_room(pnl_aio_loop *loop, int descriptor)
{
    if (descriptor < loop->watch_capacity)
        return 0;
    if (fcntl(descriptor, F_GETFD) < 0) /* before a wild number sets the size */
        return raise_errno();
    size_t capacity = Py_MIN((size_t)descriptor * 2 + 16, INT_MAX),
           before = (size_t)loop->watch_capacity;
    pnl_aio_watch *watches = PyMem_Realloc(loop->watches, capacity * sizeof(*watches));
    if (watches == NULL) {
        PyErr_NoMemory();
        return -1;
    }
    memset(watches + before, 0, (capacity - before) * sizeof(*watches));
    loop->watches = watches;
    loop->watch_capacity = (int)capacity;
    return 0;
}

/* Takes the reference to `waiter`, which may be NULL, and returns it or NULL. */
static PyObject *add(pnl_aio_loop *loop, PyObject *file, int side, PyObject *waiter)
{
    int descriptor = waiter ? descriptor_of(loop, file) : -1;
    if (descriptor < 0 || pnl_aio_check(loop) < 0 || make_room(loop, descriptor) < 0) {
        Py_XDECREF(waiter);
        return NULL;
    }
    PyObject *before = exchange(loop, descriptor, side, Py_NewRef(waiter));
    if (update(loop, descriptor) < 0) {
        raise_errno();
        Py_DECREF(exchange(loop, descriptor, side, before));
        Py_DECREF(waiter);
        return NULL;
    }
    if (loop->watches[descriptor].file == NULL)
        loop->watches[descriptor].file = Py_NewRef(file);
    if (!PNL_LINUX)
        pnl_aio_rouse(loop); /* libuv takes up a descriptor only when it polls */
    if (dismiss(loop, before) < 0)
        Py_CLEAR(waiter);
    return waiter;
}

static PyObject *add_handle(pnl_aio_loop *loop, PyObject *const *args, Py_ssize_t count, int side)
{
    if (count < 2)
        return PyErr_Format(PyExc_TypeError, "a file and a callback are needed");
    pnl_aio_handle *handle =
        pnl_aio_handle_new(loop, loop->core.state->types.AsyncioHandle, args + 1, count - 1, NULL);
    if (handle != NULL)
        PyObject_GC_Track(handle); /* the self-pipe's must not keep a forgotten loop */
    return add(loop, args[0], side, (PyObject *)handle);
}

PyObject *pnl_aio_add_reader(pnl_aio_loop *loop, PyObject *const *args, Py_ssize_t count)
{
    return add_handle(loop, args, count, READER);
}

PyObject *pnl_aio_add_writer(pnl_aio_loop *loop, PyObject *const *args, Py_ssize_t count)
{
    return add_handle(loop, args, count, WRITER);
}

PyObject *pnl_aio_when_ready(pnl_aio_loop *loop, PyObject *const *args, Py_ssize_t count)
{
    if (count != 2)
        return PyErr_Format(PyExc_TypeError, "a file and a direction are needed");
    return add(loop, args[0], args[1] == Py_True, pnl_aio_create_future(loop, NULL));
}

static PyObject *remove_waiter(pnl_aio_loop *loop, PyObject *file, int side)
{
    int descriptor = loop->core.open ? descriptor_of(loop, file) : INT_MAX;
    if (descriptor < 0)
        return NULL;
    if (descriptor >= loop->watch_capacity || loop->watches[descriptor].waiters[side] == NULL)
        Py_RETURN_FALSE;
    PyObject *waiter = exchange(loop, descriptor, side, NULL);
    loop->removals++;
    update(loop, descriptor); /* fails only for one that was closed, and so has left the set */
    forget_file(loop, descriptor);
    return dismiss(loop, waiter) < 0 ? NULL : Py_NewRef(Py_True);
}

PyObject *pnl_aio_remove_reader(pnl_aio_loop *loop, PyObject *file)
{
    return remove_waiter(loop, file, READER);
}

PyObject *pnl_aio_remove_writer(pnl_aio_loop *loop, PyObject *file)
{
    return remove_waiter(loop, file, WRITER);
}

static PyObject *or_none(PyObject *object)
{
    return Py_NewRef(object ? object : Py_None);
}

static int list_watch(pnl_aio_loop *loop, Py_ssize_t descriptor, PyObject *rows)
{
    if (descriptor < 0 || descriptor >= loop->watch_capacity ||
        !is_watched(&loop->watches[descriptor]))
        return 0;
    pnl_aio_watch *watch = &loop->watches[descriptor];
    PyObject *row = Py_BuildValue("NnNN", or_none(watch->file), descriptor,
                                  or_none(watch->waiters[READER]), or_none(watch->waiters[WRITER]));
    int status = row ? PyList_Append(rows, row) : -1;
    Py_XDECREF(row);
    return status;
}

PyObject *pnl_aio_watched(pnl_aio_loop *loop, PyObject *descriptor)
{
    Py_ssize_t only = descriptor == Py_None ? 0 : PyLong_AsSsize_t(descriptor);
    PyObject *rows = only == -1 && PyErr_Occurred() ? NULL : PyList_New(0);
    for (int i = 0; rows != NULL && i < (descriptor == Py_None ? loop->watch_capacity : 1); i++) {
        if (list_watch(loop, only + i, rows) < 0)
            Py_CLEAR(rows);
    }
    return rows;
}

/* Takes the reference. */
static int resolve(pnl_aio_loop *loop, PyObject *future)
{
    pnl_state *state = loop->core.state;
    PyObject *result = PyObject_CallMethodNoArgs(future, state->names.done);
    if (result == Py_False)
        Py_SETREF(result, PyObject_CallMethodOneArg(future, state->names.set_result, Py_None));
    Py_DECREF(future);
    return pnl_discard(result);
}

static void dispatch(pnl_aio_loop *loop, int descriptor, uint32_t events)
{
    pnl_aio_watch *watch = &loop->watches[descriptor];
    /* An error or a hang-up concerns both sides. */
    bool concerns[2] = {events & ~(uint32_t)PNL_POLL_WRITE, events & ~(uint32_t)PNL_POLL_READ};
    bool disarmed = is_watched(watch) && is_one_shot(loop, watch);
    PyObject *futures[2] = {0};
    for (int side = READER; side <= WRITER; side++) {
        if (!concerns[side] || watch->waiters[side] == NULL)
            continue;
        pnl_aio_handle *handle = (pnl_aio_handle *)watch->waiters[side];
        if (!is_handle(loop, (PyObject *)handle) || handle->cancelled == Py_True)
            futures[side] = exchange(loop, descriptor, side, NULL);
        else if (pnl_aio_handle_queue_now(loop, (PyObject *)handle) < 0)
            pnl_halt(&loop->core);
    }
    if (disarmed ? is_watched(watch) : futures[READER] || futures[WRITER])
        update(loop, descriptor);
    forget_file(loop, descriptor);
    for (int side = READER; side <= WRITER; side++) {
        if (is_handle(loop, futures[side]))
            Py_DECREF(futures[side]);
        else if (futures[side] != NULL && resolve(loop, futures[side]) < 0)
            pnl_halt(&loop->core);
    }
}

static void dispatch_all(pnl_aio_loop *loop, const pnl_poll_event *events, int count)
{
    /* Only here: waiting for the inbox's lock lets other threads change the watches. */
    pnl_aio_inbox_collect(loop);
    for (int i = 0; i < count; i++) {
        if (events[i].data.fd == PNL_POLL_BELL)
            loop->rung = false;
        else if (events[i].data.fd < loop->watch_capacity)
            dispatch(loop, events[i].data.fd, events[i].events);
    }
}

/* The one watch is then the self-pipe's, which only ever has to end a wait. */
static bool expects_nothing(const pnl_aio_loop *loop)
{
    PyObject *handlers = loop->signal_handlers;
    return loop->watch_count == 1 && handlers != NULL && PyDict_CheckExact(handlers) &&
           PyDict_GET_SIZE(handlers) == 0;
}

/* A signal ends the wait early, and its Python handler then runs between two turns. */
static void wait_alone(pnl_loop *core, int milliseconds)
{
    pnl_aio_loop *loop = (pnl_aio_loop *)core;
    pnl_poll_event events[EVENTS_AT_ONCE];
    bool polls = milliseconds != 0 || !expects_nothing(loop);
    /* A monitor learns that the poll is over as the GIL is taken back. */
    if (milliseconds != 0 || PNL_MEASURING || !pnl_thread_is_alone())
        core->detached = PyEval_SaveThread();
    int count = polls ? pnl_poll_set_take(&loop->set, events, EVENTS_AT_ONCE, milliseconds) : 0;
    pnl_loop_attach(core);
    dispatch_all(loop, events, count);
}

static void collect(pnl_deferred *work)
{
    pnl_aio_loop *loop = PNL_CONTAINER(work, pnl_aio_loop, poll_work);
    pnl_poll_event events[EVENTS_AT_ONCE];
    if (loop->has_events && loop->core.open)
        dispatch_all(loop, events, pnl_poll_set_take(&loop->set, events, EVENTS_AT_ONCE, 0));
    loop->has_events = false;
    pnl_aio_timers_queue_due(loop);
}

void pnl_aio_after_poll(pnl_aio_loop *loop)
{
    pnl_defer(&loop->core.polled, &loop->poll_work, collect);
}

static void on_ready(pnl_poll_set *set)
{
    pnl_aio_loop *loop = PNL_CONTAINER(set, pnl_aio_loop, set);
    loop->has_events = true;
    pnl_aio_after_poll(loop);
}

void pnl_aio_wake(pnl_aio_loop *loop)
{
    if (!loop->rung && loop->core.open && !pnl_loop_inherited(&loop->core))
        loop->rung = pnl_poll_set_ring(&loop->set) == 0;
}

int pnl_aio_selector_open(pnl_aio_loop *loop)
{
    int status = pnl_poll_set_open(&loop->set, &loop->core.uv);
    loop->polls = status == 0;
    if (status < 0 || (status = pnl_poll_set_add_bell(&loop->set)) < 0 ||
        (status = pnl_poll_set_start(&loop->set, on_ready)) < 0)
        return pnl_raise_errno(-status, "epoll_create");
    loop->core.wait_alone = PNL_LINUX ? wait_alone : NULL;
    return 0;
}

void pnl_aio_selector_close(pnl_aio_loop *loop)
{
    if (loop->polls) {
        uv_close((uv_handle_t *)&loop->set.uv, NULL);
        pnl_poll_set_release(&loop->set);
    }
    loop->polls = false;
    pnl_aio_selector_clear(loop);
}

int pnl_aio_selector_traverse(pnl_aio_loop *loop, visitproc visit, void *arg)
{
    for (int i = 0; i < loop->watch_capacity; i++) {
        Py_VISIT(loop->watches[i].waiters[READER]);
        Py_VISIT(loop->watches[i].waiters[WRITER]);
        Py_VISIT(loop->watches[i].file);
    }
    return 0;
}

void pnl_aio_selector_clear(pnl_aio_loop *loop)
{
    pnl_aio_watch *watches = loop->watches;
    int capacity = loop->watch_capacity;
    loop->watches = NULL;
    loop->watch_count = loop->watch_capacity = 0;
    for (int i = 0; i < capacity; i++) {
        Py_XDECREF(watches[i].waiters[READER]);
        Py_XDECREF(watches[i].waiters[WRITER]);
        Py_XDECREF(watches[i].file);
    }
    PyMem_Free(watches);
}
