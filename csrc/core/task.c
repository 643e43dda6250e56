#include "core/task.h"

#include "base/errors.h"
#include "base/import.h"
#include "core/guest.h"

/* The done callback of a task that outlived its first step. */
typedef struct {
    PyObject_HEAD
    pnl_promise *promise;
} task_end;

/* Initialised in a second step, so that we hold the task even when its first step raises. */
static int init_task(pnl_loop *loop, PyObject *task, PyObject *coroutine, PyObject *context)
{
    pnl_state *state = loop->state;
    /* The function's name tells more than a number does, and 3.11 is slow to format one. */
    PyObject *name = PyCoro_CheckExact(coroutine)
                         ? PyObject_GetAttr(coroutine, state->names.__qualname__)
                         : PyType_GetQualName(Py_TYPE(coroutine));
    PyObject *args = name ? PyTuple_Pack(1, coroutine) : NULL;
    PyObject *keywords = args ? PyDict_New() : NULL;
    int status = -1;
    if (keywords != NULL && PyDict_SetItem(keywords, state->names.loop, pnl_task_loop(loop)) == 0 &&
        PyDict_SetItem(keywords, state->names.name, name) == 0 &&
        PyDict_SetItem(keywords, state->names.context, context) == 0 &&
        (!PNL_HAS_EAGER_TASKS || PyDict_SetItem(keywords, state->names.eager_start, Py_True) == 0))
        status = Py_TYPE(task)->tp_init(task, args, keywords);
    Py_XDECREF(name);
    Py_XDECREF(args);
    Py_XDECREF(keywords);
    return status;
}

static int switch_task(PyObject *hook, PyObject *task_loop, PyObject *task)
{
    if (task == Py_None)
        return 0;
    return pnl_discard(PyObject_CallFunctionObjArgs(hook, task_loop, task, NULL));
}

/* What eager_start does from 3.12 on: set the current task aside, and step the new one. */
static int run_first_step(pnl_loop *loop, PyObject *step, PyObject *context)
{
    pnl_state *state = loop->state;
    PyObject *task_loop = Py_NewRef(pnl_task_loop(loop)); /* the step may make a guest leave it */
    PyObject *outer = PyObject_CallOneArg(state->hooks.current_task, task_loop);
    if (outer == NULL || switch_task(state->hooks.leave_task, task_loop, outer) < 0) {
        Py_XDECREF(outer);
        Py_DECREF(task_loop);
        return -1;
    }
    int status = PyContext_Enter(context);
    if (status == 0) {
        status = pnl_discard(PyObject_CallNoArgs(step));
        status |= PyContext_Exit(context);
    }
    PyObject *error = PyErr_GetRaisedException();
    status |= switch_task(state->hooks.enter_task, task_loop, outer);
    if (error != NULL)
        PyErr_SetRaisedException(error);
    Py_DECREF(outer);
    Py_DECREF(task_loop);
    return status;
}

/* The Task asks its own loop for the first step, so for a moment a host has our call_soon. One
   that cannot be given it takes that step on its next turn. */
static int init_hosted_task(pnl_loop *loop, PyObject *task, PyObject *coroutine, PyObject *context)
{
    PyObject *name = loop->state->names.call_soon;
    PyObject *attributes = PyObject_GenericGetDict(loop->guest.host, NULL);
    PyErr_Clear();
    if (attributes == NULL || PyDict_Contains(attributes, name) != 0) {
        Py_XDECREF(attributes);
        return init_task(loop, task, coroutine, context);
    }
    int collects = PyGC_Disable(); /* a finaliser might want the host's own */
    PyObject *ours = PyObject_GetAttr((PyObject *)loop, name);
    int status = ours ? PyDict_SetItem(attributes, name, ours) : -1;
    if (status == 0) {
        status = init_task(loop, task, coroutine, context);
        status |= PyDict_DelItem(attributes, name);
    }
    if (collects)
        PyGC_Enable();
    Py_XDECREF(ours);
    Py_DECREF(attributes);
    return status;
}

static int start(pnl_loop *loop, PyObject *task, PyObject *coroutine, PyObject *context)
{
    if (PNL_HAS_EAGER_TASKS)
        return init_task(loop, task, coroutine, context);
    PyObject *outer_context = loop->eager_context;
    loop->eager_context = context;
    int status = (loop->guest.host ? init_hosted_task : init_task)(loop, task, coroutine, context);
    PyObject *step = loop->eager_step;
    loop->eager_context = outer_context;
    loop->eager_step = NULL;
    if (status == 0 && step != NULL)
        status = run_first_step(loop, step, context);
    Py_XDECREF(step);
    return status;
}

/* An error that we pass on stays in the task too, which would log it as never retrieved. */
static void mark_retrieved(PyObject *task)
{
    PyObject *error = PyErr_GetRaisedException();
    if (PyObject_SetAttrString(task, "_log_traceback", Py_False) < 0)
        PyErr_WriteUnraisable(task);
    PyErr_SetRaisedException(error);
}

PyObject *pnl_task_start_now(pnl_loop *loop, PyObject *coroutine)
{
    PyTypeObject *type = (PyTypeObject *)loop->state->hooks.Task;
    if (!PyType_Check(type)) {
        pnl_raise_type("the Task hook", "a type", (PyObject *)type);
        return NULL;
    }
    PyObject *context = PyContext_CopyCurrent();
    PyObject *task = context ? type->tp_alloc(type, 0) : NULL;
    PyObject *stand_in = NULL;
    if (PNL_TRACING && task != NULL && loop->guest.host != NULL &&
        (stand_in = pnl_call_python("pynodeloop.trace._hosted", "HostedCoroutine", "(OO)", loop,
                                    coroutine)) == NULL)
        Py_CLEAR(task);
    if (task == NULL) {
        Py_XDECREF(context);
        return NULL;
    }
    pnl_span span;
    pnl_span_begin(&span, coroutine);
    if (start(loop, task, stand_in ? stand_in : coroutine, context) < 0) {
        if (pnl_is_exit(PyErr_Occurred()))
            mark_retrieved(task);
        Py_CLEAR(task);
    }
    pnl_span_end(&span);
    Py_XDECREF(stand_in);
    Py_XDECREF(context);
    return task;
}

/* A cancellation is never reported, but a response must not wait for ever for a handler that died
   of one. */
static int tell_scope(pnl_loop *loop, PyObject *error, PyObject *Py_UNUSED(argument))
{
    PyObject *scope;
    int status = PyContextVar_Get(loop->state->error_scope, NULL, &scope);
    if (status < 0 || scope == NULL)
        return status;
    status = pnl_discard(PyObject_CallMethodOneArg(scope, loop->state->names._answer_for, error));
    Py_DECREF(scope);
    return status;
}

static PyObject *result_of(pnl_state *state, PyObject *task)
{
    PNL_LOCK_OBJECT(task); /* its last step may hold this, for which the method would spin */
    return PyObject_CallMethodNoArgs(task, state->names.result);
}

static int settle_as(pnl_promise *promise, PyObject *task, bool *failed)
{
    pnl_state *state = promise->loop->state;
    PyObject *result = result_of(state, task);
    int status;
    *failed = result == NULL;
    if (result != NULL) {
        status = pnl_promise_resolve(promise, result);
    } else {
        result = PyErr_GetRaisedException();
        promise->handled |= pnl_is_exit(result); /* which reaches the loop by itself */
        status = pnl_promise_reject(promise, result);
        if (status == 0 && promise->launched && promise->loop->open &&
            PyErr_GivenExceptionMatches(result, state->hooks.CancelledError))
            status = pnl_enqueue_here(&promise->loop->microtasks, tell_scope, result, NULL);
    }
    Py_DECREF(result);
    return status;
}

static int forget_failed(pnl_loop *loop, PyObject *task, PyObject *Py_UNUSED(argument))
{
    mark_retrieved(task);
    return PySet_Discard(loop->tasks, task) < 0 ? -1 : 0;
}

static int end_task(task_end *self, PyObject *task)
{
    PNL_GUARD(self);
    pnl_promise *promise = self->promise;
    if (promise == NULL || !promise->loop->open) /* a host's Task can outlive the loop */
        return 0;
    if (pnl_loop_check(promise->loop) < 0)
        return -1;
    {
        PNL_LOCK_OBJECT(self);
        self->promise = NULL;
    }
    pnl_loop *loop = promise->loop;
    bool failed;
    int status = settle_as(promise, task, &failed);
    /* We are called while the task is finishing, and it has yet to mark its error as unseen. */
    if (failed)
        status |= pnl_enqueue(&loop->microtasks, NULL, forget_failed, task, NULL);
    else if (PySet_Discard(loop->tasks, task) < 0)
        status = -1;
    Py_DECREF(promise);
    return status;
}

static int follow_task(pnl_promise *promise, PyObject *task)
{
    pnl_loop *loop = promise->loop;
    PyObject *done = PyObject_CallMethodNoArgs(task, loop->state->names.done);
    bool finished = done == Py_True, failed;
    if (pnl_discard(done) < 0)
        return -1;
    if (finished)
        return settle_as(promise, task, &failed);
    task_end *end = (task_end *)PyType_GenericAlloc(loop->state->types.TaskEnd, 0);
    if (end == NULL)
        return -1;
    end->promise = (pnl_promise *)Py_NewRef(promise);
    int status = pnl_discard(
        PyObject_CallMethodOneArg(task, loop->state->names.add_done_callback, (PyObject *)end));
    Py_DECREF(end);
    return status < 0 ? -1 : PySet_Add(loop->tasks, task);
}

static pnl_promise *start_awaitable(pnl_loop *loop, PyObject *awaitable, bool launched)
{
    pnl_state *state = loop->state;
    int served = pnl_loop_is_served(loop);
    if (served < 0)
        return NULL;
    PyObject *coroutine = PyCoro_CheckExact(awaitable)
                              ? Py_NewRef(awaitable)
                              : PyObject_CallOneArg(state->hooks.as_coroutine, awaitable);
    if (coroutine == NULL)
        return NULL;
    PyObject *task = served ? pnl_task_start_now(loop, coroutine)
                            : PyObject_CallMethodOneArg((PyObject *)loop,
                                                        state->names._start_task_early, coroutine);
    pnl_promise *promise = task ? pnl_promise_new(loop) : NULL;
    if (promise != NULL)
        promise->launched = launched;
    if (promise != NULL && follow_task(promise, task) < 0)
        Py_CLEAR(promise);
    Py_XDECREF(task);
    Py_DECREF(coroutine);
    return promise;
}

pnl_promise *pnl_task_spawn(pnl_loop *loop, PyObject *awaitable)
{
    return start_awaitable(loop, awaitable, false);
}

int pnl_task_launch(pnl_state *state, PyObject *coroutine)
{
    pnl_loop *loop = pnl_loop_current(state);
    return loop ? pnl_discard((PyObject *)start_awaitable(loop, coroutine, true)) : -1;
}

int pnl_task_intercept(pnl_loop *loop, PNL_ARGUMENTS)
{
    if (count == 2 && Py_IS_TYPE(args[0], loop->state->types.TaskEnd))
        return end_task((task_end *)args[0], args[1]) < 0 ? -1 : 1;
    if (count == 1 && keywords != NULL && PyTuple_GET_SIZE(keywords) == 1 &&
        args[1] == loop->eager_context && loop->eager_step == NULL) {
        loop->eager_step = Py_NewRef(args[0]);
        return 1;
    }
    return 0;
}

static PyObject *task_end_call(task_end *self, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    PyObject *task;
    if (!PyArg_ParseTuple(args, "O", &task) || end_task(self, task) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static int task_end_traverse(task_end *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->promise);
    return 0;
}

static int task_end_clear(task_end *self)
{
    Py_CLEAR(self->promise);
    return 0;
}

static PyObject *spawn(PyObject *module, PyObject *awaitable)
{
    if (!pnl_is_awaitable(awaitable)) {
        pnl_raise_type("awaitable", "a coroutine or another awaitable", awaitable);
        return NULL;
    }
    pnl_loop *loop = pnl_loop_current(pnl_state_of(module));
    return loop ? (PyObject *)pnl_promise_from(loop, awaitable) : NULL;
}

static PyType_Slot slots[] = {
    {Py_tp_dealloc, pnl_object_dealloc},
    {Py_tp_traverse, task_end_traverse},
    {Py_tp_clear, task_end_clear},
    {Py_tp_call, task_end_call},
    PNL_COVERED_FOR_NOW_BY(task_end, promise),
};

static PyType_Spec spec = {
    .name = "pynodeloop._native.TaskEnd",
    .basicsize = sizeof(task_end),
    .flags = PNL_INTERNAL_TYPE_FLAGS | Py_TPFLAGS_HAVE_GC,
    .slots = slots,
};

static PyMethodDef functions[] = {
    {"spawn", spawn, METH_O,
     "spawn(awaitable, /)\n--\n\nStart it at once, in an asyncio Task, and return a Promise."},
    {0},
};

int pnl_task_setup(PyObject *module, pnl_state *state)
{
    if (pnl_type_add(module, &spec, NULL, &state->types.TaskEnd) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
