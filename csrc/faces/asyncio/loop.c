/* The loop's asyncio methods. */
#include "core/task.h"
#include "faces/asyncio/handle.h"
#include "faces/asyncio/transport.h"

PyObject *pnl_aio_import(const char *module, const char *name)
{
    PyObject *imported = PyImport_ImportModule(module);
    PyObject *value = imported ? PyObject_GetAttrString(imported, name) : NULL;
    Py_XDECREF(imported);
    return value;
}

PyObject *pnl_aio_call(void *object, const char *method, PyObject *first, PyObject *second)
{
    PyObject *name = PyUnicode_InternFromString(method); /* or it would miss the method cache */
    PyObject *result = name ? PyObject_CallMethodObjArgs(object, name, first, second, NULL) : NULL;
    Py_XDECREF(name);
    return result;
}

static PyObject *call_soon(pnl_aio_loop *loop, PNL_ARGUMENTS)
{
    int taken = pnl_task_intercept(&loop->core, args, count, keywords);
    if (taken != 0)
        return taken < 0 ? NULL : Py_NewRef(Py_None);
    PyObject *handle = (PyObject *)pnl_aio_handle_parse(loop, loop->core.state->types.AsyncioHandle,
                                                        "call_soon", args, count, keywords);
    if (handle != NULL && pnl_aio_handle_queue(loop, handle) < 0)
        Py_CLEAR(handle);
    return handle;
}

static PyObject *call_soon_threadsafe(pnl_aio_loop *loop, PNL_ARGUMENTS)
{
    bool is_home = pnl_aio_is_home(loop);
    PNL_LOCK(is_home ? &loop->core.lock : NULL);
    PyObject *handle = (PyObject *)pnl_aio_handle_parse(
        loop, loop->core.state->types.AsyncioHandle, "call_soon_threadsafe", args, count, keywords);
    if (handle == NULL)
        return NULL;
    if ((is_home ? pnl_aio_handle_queue(loop, handle) : pnl_aio_inbox_post(loop, handle)) < 0)
        Py_CLEAR(handle);
    else if (is_home)
        pnl_aio_wake(loop);
    return handle;
}

static PyObject *add_callback(pnl_aio_loop *loop, PyObject *handle)
{
    return pnl_aio_handle_queue(loop, handle) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *loop_time(pnl_loop *loop, PyObject *Py_UNUSED(ignored))
{
    return PyFloat_FromDouble((double)pnl_loop_now(loop) / 1e9);
}

/* type(*args, loop=loop, **keywords), with no dict made where there are no keywords. */
static PyObject *construct(pnl_aio_loop *loop, PyObject *type, PNL_ARGUMENTS)
{
    if (loop->loop_keyword == NULL &&
        !(loop->loop_keyword = Py_BuildValue("{OO}", loop->core.state->names.loop, loop)))
        return NULL;
    PyObject *options = keywords ? PyDict_Copy(loop->loop_keyword) : Py_NewRef(loop->loop_keyword);
    for (Py_ssize_t i = 0; options && keywords && i < PyTuple_GET_SIZE(keywords); i++) {
        if (PyDict_SetItem(options, PyTuple_GET_ITEM(keywords, i), args[count + i]) < 0)
            Py_CLEAR(options);
    }
    PyObject *positional = options ? pnl_tuple_from(args, count) : NULL;
    PyObject *object = positional ? PyObject_Call(type, positional, options) : NULL;
    Py_XDECREF(positional);
    Py_XDECREF(options);
    if (!loop->core.open)
        Py_CLEAR(loop->loop_keyword);
    return object;
}

PyObject *pnl_aio_create_future(pnl_aio_loop *loop, PyObject *Py_UNUSED(ignored))
{
    return construct(loop, loop->core.state->hooks.Future, NULL, 0, NULL);
}

static PyObject *create_task(pnl_aio_loop *loop, PNL_ARGUMENTS)
{
    pnl_state *state = loop->core.state;
    if (count == 1 && loop->core.open && !pnl_given(loop->task_factory) && !pnl_aio_debugs(loop))
        return construct(loop, state->hooks.Task, args, count, keywords);
    PyObject *inherited = PyMethod_New(state->hooks.base_create_task, (PyObject *)loop);
    PyObject *task = inherited ? PyObject_Vectorcall(inherited, args, count, keywords) : NULL;
    Py_XDECREF(inherited);
    return task;
}

static void release(pnl_deferred *work)
{
    pnl_aio_loop *loop = PNL_CONTAINER(work, pnl_aio_loop, close_work);
    pnl_aio_inbox_close(loop); /* first, since it rings the bell */
    pnl_aio_selector_close(loop);
    pnl_aio_timers_queue_due(loop);
    pnl_ring_free(&loop->due);
    Py_CLEAR(loop->loop_keyword);
}

static PyObject *loop_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    pnl_state *state = pnl_state_of_type(type);
    pnl_aio_loop *loop =
        state ? (pnl_aio_loop *)state->types.Loop->tp_new(type, args, keywords) : NULL;
    if (loop == NULL)
        return NULL;
    pnl_defer(&loop->core.at_close, &loop->close_work, release);
    if (pnl_aio_selector_open(loop) < 0 || !(loop->read_buffer = pnl_read_buffer_new()))
        Py_CLEAR(loop);
    return (PyObject *)loop;
}

static int loop_traverse(pnl_aio_loop *loop, visitproc visit, void *arg)
{
    Py_VISIT(loop->task_factory);
    Py_VISIT(loop->signal_handlers);
    Py_VISIT(loop->loop_keyword);
    int status = pnl_aio_selector_traverse(loop, visit, arg);
    return status ? status : pnl_loop_traverse(&loop->core, visit, arg);
}

static int loop_clear(pnl_aio_loop *loop)
{
    Py_CLEAR(loop->task_factory);
    Py_CLEAR(loop->signal_handlers);
    Py_CLEAR(loop->loop_keyword);
    pnl_aio_selector_clear(loop);
    return pnl_loop_clear(&loop->core);
}

static void loop_dealloc(pnl_aio_loop *loop)
{
    PyObject_GC_UnTrack(loop);
    Py_CLEAR(loop->task_factory);
    Py_CLEAR(loop->signal_handlers);
    free(loop->read_buffer);
    pnl_loop_dealloc(&loop->core);
}

static PyMethodDef methods[] = {
    {"call_soon", PNL_METHOD(call_soon), PNL_FASTCALL,
     "call_soon($self, callback, *args, context=None)\n--\n\n"
     "Call callback(*args) in the next check phase."},
    {"call_soon_threadsafe", PNL_METHOD(call_soon_threadsafe), PNL_FASTCALL,
     "call_soon_threadsafe($self, callback, *args, context=None)\n--\n\n"
     "As call_soon(), from any thread."},
    {"call_later", PNL_METHOD(pnl_aio_call_later), PNL_FASTCALL,
     "call_later($self, delay, callback, *args, context=None)\n--\n\n"
     "Call callback(*args) no sooner than delay seconds from now."},
    {"call_at", PNL_METHOD(pnl_aio_call_at), PNL_FASTCALL,
     "call_at($self, when, callback, *args, context=None)\n--\n\n"
     "Call callback(*args) once time() has reached when."},
    {"time", PNL_METHOD(loop_time), METH_NOARGS,
     "time($self, /)\n--\n\nThe seconds of time.monotonic()."},
    {"create_future", PNL_METHOD(pnl_aio_create_future), METH_NOARGS,
     "create_future($self, /)\n--\n\nMake an asyncio.Future of this loop."},
    {"create_task", PNL_METHOD(create_task), PNL_FASTCALL,
     "create_task($self, coro, **options)\n--\n\nSchedule a coroutine, and return its Task."},
    {"_add_callback", PNL_METHOD(add_callback), METH_O, "Queue a handle for the check phase."},
    {"_add_reader", PNL_METHOD(pnl_aio_add_reader), METH_FASTCALL, NULL},
    {"_add_writer", PNL_METHOD(pnl_aio_add_writer), METH_FASTCALL, NULL},
    {"_remove_reader", PNL_METHOD(pnl_aio_remove_reader), METH_O, NULL},
    {"_remove_writer", PNL_METHOD(pnl_aio_remove_writer), METH_O, NULL},
    {"_when_ready", PNL_METHOD(pnl_aio_when_ready), METH_FASTCALL,
     "A Future that takes the place of the file's reader, or writer, for one event."},
    {"_receive", PNL_METHOD(pnl_aio_receive), METH_FASTCALL,
     "As sock.recv(size), or None where that would block."},
    {"_accept", PNL_METHOD(pnl_aio_accept), METH_O,
     "The (descriptor, address) of an IP listener's next connection, non-blocking; or None."},
    {"_is_literal", PNL_METHOD(pnl_aio_is_literal), METH_O,
     "Whether an address is an IPv4 number and a port, and so needs no look-up."},
    {"_watched", PNL_METHOD(pnl_aio_watched), METH_O,
     "A list of (file, descriptor, reader, writer), for one descriptor or, given None, for all."},
    {"_timers", PNL_METHOD(pnl_aio_timers), METH_NOARGS, "The handles that wait for their time."},
    {0},
};

static PyMemberDef members[] = {
    {"_task_factory", T_OBJECT, offsetof(pnl_aio_loop, task_factory), 0, NULL},
    {"_signal_handlers", T_OBJECT_EX, offsetof(pnl_aio_loop, signal_handlers), 0, NULL},
    {"_timer_count", T_PYSSIZET, offsetof(pnl_aio_loop, timer_count), READONLY, NULL},
    {"_watch_count", T_PYSSIZET, offsetof(pnl_aio_loop, watch_count), READONLY, NULL},
    {0},
};

static PyObject *get_ready_count(pnl_aio_loop *loop, void *Py_UNUSED(closure))
{
    pnl_aio_inbox_collect(loop);
    return PyLong_FromSize_t(loop->core.ready.count);
}

static PyGetSetDef properties[] = {
    {"_ready_count", (getter)get_ready_count, NULL, NULL, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, loop_new},           {Py_tp_dealloc, loop_dealloc},
    {Py_tp_traverse, loop_traverse}, {Py_tp_clear, loop_clear},
    {Py_tp_methods, methods},        {Py_tp_members, members},
    {Py_tp_getset, properties},      {0},
};

static PyType_Spec spec = {
    .name = "pynodeloop._native.AsyncioLoop",
    .basicsize = sizeof(pnl_aio_loop),
    .flags = PNL_TYPE_FLAGS | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .slots = slots,
};

int pnl_aio_setup(PyObject *module, pnl_state *state)
{
    if (pnl_aio_handle_setup(module, state) < 0 || pnl_aio_timer_setup(module, state) < 0 ||
        pnl_aio_stream_setup(module, state) < 0 || pnl_aio_datagram_setup(module, state) < 0)
        return -1;
    return pnl_type_add(module, &spec, state->types.Loop, &state->types.AsyncioLoop);
}
