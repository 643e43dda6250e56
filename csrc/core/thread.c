#include "core/thread.h"

#include "base/errors.h"
#include "core/guest.h"
#include "core/pool.h"

#define CAPSULE_NAME "pynodeloop.thread"

/* Owned by a capsule in the thread state's dict, so it ends with the thread. */
typedef struct {
    pnl_loop *running; /* owned, or NULL */
    pnl_loop *fallback;
    PyObject *module; /* owned: keeps the key valid */
} thread_loops;

unsigned pnl_fork_count;

static void count_fork(void)
{
    pnl_fork_count++;
}

static bool usable(const pnl_loop *loop)
{
    return loop != NULL && loop->open && !pnl_loop_inherited(loop);
}

static void free_thread_loops(PyObject *capsule)
{
    thread_loops *loops = PyCapsule_GetPointer(capsule, CAPSULE_NAME);
    pnl_state *state = pnl_state_of(loops->module);
    if (PyThread_tss_get(&state->thread_key) == loops) {
        if (usable(loops->fallback) && !Py_IsFinalizing() &&
            pnl_discard(PyObject_CallOneArg(state->hooks.retire_loop, (PyObject *)loops->fallback)))
            PyErr_WriteUnraisable(state->hooks.retire_loop);
        PyThread_tss_set(&state->thread_key, NULL);
    }
    /* Closing an inherited loop would unregister the parent's descriptors. */
    if (loops->fallback != NULL && !pnl_loop_inherited(loops->fallback))
        Py_DECREF(loops->fallback);
    Py_DECREF(loops->module);
    PyMem_Free(loops);
}

static thread_loops *new_thread_loops(pnl_state *state)
{
    PyObject *module = PyType_GetModule(state->types.Loop);
    if (module == NULL)
        return NULL;
    PyObject *dict = PyThreadState_GetDict();
    thread_loops *loops = PyMem_Calloc(1, sizeof(*loops));
    PyObject *capsule =
        dict && loops ? PyCapsule_New(loops, CAPSULE_NAME, free_thread_loops) : NULL;
    if (capsule == NULL) {
        PyMem_Free(loops);
        PyErr_NoMemory();
        return NULL;
    }
    loops->module = Py_NewRef(module);
    int status = PyDict_SetItem(dict, module, capsule);
    Py_DECREF(capsule);
    if (status < 0)
        return NULL;
    if (PyThread_tss_set(&state->thread_key, loops) != 0) {
        PyErr_NoMemory();
        return NULL;
    }
    return loops;
}

static thread_loops *get_thread_loops(pnl_state *state)
{
    thread_loops *loops = PyThread_tss_get(&state->thread_key);
    return loops ? loops : new_thread_loops(state);
}

static pnl_loop *new_fallback(pnl_state *state, thread_loops *loops)
{
    if (pnl_pool_owns_thread()) {
        PyErr_SetString(PyExc_RuntimeError,
                        "a pool thread has no loop: return the result from the submitted function, "
                        "or use loop.call_soon_threadsafe()");
        return NULL;
    }
    PyObject *loop = PyObject_CallNoArgs(state->hooks.new_default_loop);
    if (loop == NULL)
        return NULL;
    if (!PyObject_TypeCheck(loop, state->types.Loop) || !usable((pnl_loop *)loop)) {
        PyErr_SetString(PyExc_TypeError, "the default loop must be an open Loop");
        Py_DECREF(loop);
        return NULL;
    }
    pnl_loop *old = loops->fallback;
    loops->fallback = (pnl_loop *)loop;
    if (old != NULL && !pnl_loop_inherited(old))
        Py_DECREF(old);
    return loops->fallback;
}

static pnl_loop *find_loop(pnl_state *state)
{
    thread_loops *loops = get_thread_loops(state);
    if (loops == NULL)
        return NULL;
    if (usable(loops->running))
        return loops->running;
    if (!usable(loops->fallback) && new_fallback(state, loops) == NULL)
        return NULL;
    pnl_loop *loop = (pnl_loop *)Py_NewRef(loops->fallback);
    int status = pnl_loop_adopt(loop) < 0 ? -1 : pnl_guest_find_host(loop);
    Py_DECREF(loop);
    return status < 0 ? NULL : loops->fallback;
}

int pnl_loop_is_served(pnl_loop *loop)
{
    if (loop->running)
        return 1;
    thread_loops *loops = get_thread_loops(loop->state);
    if (loops == NULL || (loop == loops->fallback && pnl_guest_find_host(loop) < 0))
        return -1;
    return loop == loops->fallback && loop->guest.host != NULL;
}

void pnl_loop_rouse(pnl_loop *loop)
{
    loop->guest.parked = false;
    uv_async_send(&loop->doorbell);
}

pnl_loop *pnl_loop_current(pnl_state *state)
{
    pnl_loop *loop = find_loop(state);
    if (loop != NULL)
        loop->used = true;
    return loop;
}

pnl_loop *pnl_loop_running(pnl_state *state)
{
    thread_loops *loops = PyThread_tss_get(&state->thread_key);
    return loops != NULL && usable(loops->running) ? loops->running : NULL;
}

int pnl_thread_set_running(pnl_state *state, pnl_loop *loop)
{
    thread_loops *loops = get_thread_loops(state);
    if (loops == NULL)
        return -1;
    if (loop != NULL && usable(loops->running)) {
        PyErr_SetString(PyExc_RuntimeError, "a loop is already running in this thread");
        return -1;
    }
    Py_XINCREF(loop);
    Py_XSETREF(loops->running, loop);
    return 0;
}

int pnl_loop_refuse(const pnl_loop *loop)
{
    const char *reason = "this belongs to the loop of another thread: "
                         "reach it with loop.call_soon_threadsafe()";
    if (!loop->open)
        reason = "Event loop is closed";
    else if (pnl_loop_inherited(loop))
        reason = "this belongs to the loop of the process that this one was forked from";
    PyErr_SetString(PyExc_RuntimeError, reason);
    return -1;
}

static PyObject *current_loop(PyObject *module, PyObject *Py_UNUSED(ignored))
{
    return Py_XNewRef(find_loop(pnl_state_of(module)));
}

static PyObject *existing_loop(PyObject *module, PyObject *Py_UNUSED(ignored))
{
    thread_loops *loops = get_thread_loops(pnl_state_of(module));
    if (loops == NULL)
        return NULL;
    pnl_loop *loop = usable(loops->running) ? loops->running : loops->fallback;
    return Py_NewRef(usable(loop) ? (PyObject *)loop : Py_None);
}

static PyObject *swap_default_loop(PyObject *module, PyObject *loop)
{
    pnl_state *state = pnl_state_of(module);
    if (loop != Py_None && !PyObject_TypeCheck(loop, state->types.Loop)) {
        pnl_raise_type("loop", "a Loop", loop);
        return NULL;
    }
    thread_loops *loops = get_thread_loops(state);
    if (loops == NULL)
        return NULL;
    pnl_loop *old = loops->fallback;
    loops->fallback = loop == Py_None ? NULL : (pnl_loop *)Py_NewRef(loop);
    return old == NULL || pnl_loop_inherited(old) ? Py_NewRef(Py_None) : (PyObject *)old;
}

#if !PNL_HAS_GIL
static PyObject *loop_to_guard(PyObject *module)
{
    thread_loops *loops = PyThread_tss_get(&pnl_state_of(module)->thread_key);
    return loops ? (PyObject *)(usable(loops->running) ? loops->running : loops->fallback) : NULL;
}
#endif

static PyMethodDef functions[] = {
    {"swap_default_loop", swap_default_loop, METH_O,
     "swap_default_loop(loop, /)\n--\n\nSet this thread's default loop, and return the old one."},
    {"current_loop", current_loop, METH_NOARGS,
     "current_loop()\n--\n\nThe running loop, otherwise this thread's default one."},
    {"existing_loop", existing_loop, METH_NOARGS,
     "existing_loop()\n--\n\nAs current_loop(), but None where that would make a loop."},
    {0},
};

int pnl_thread_setup(PyObject *module, pnl_state *state)
{
    if (PyThread_tss_create(&state->thread_key) != 0 || pthread_atfork(NULL, NULL, count_fork)) {
        PyErr_NoMemory();
        return -1;
    }
#if !PNL_HAS_GIL
    pnl_guard_default = loop_to_guard;
#endif
    return PyModule_AddFunctions(module, functions);
}
