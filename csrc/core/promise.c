/* Settling promises and running their reactions. */
#include "core/promise.h"

#include "core/callback.h"
#include "core/task.h"
#include "core/timeout.h"

/* gather() and wait_for() await a promise from a Task of their own, a turn late each. */
#define TURNS_FOR_LATE_TASKS 4

static pnl_promise *new_untracked(pnl_loop *loop)
{
    Py_INCREF(loop); /* first, since allocating can run finalisers */
    pnl_promise *promise = PyObject_GC_New(pnl_promise, loop->state->types.Promise);
    if (promise == NULL) {
        Py_DECREF(loop);
        return NULL;
    }
    memset(&promise->reaction.link, 0, sizeof(*promise) - sizeof(PyObject));
    promise->loop = loop;
    pnl_list_init(&promise->reactions);
    return promise;
}

pnl_promise *pnl_promise_new(pnl_loop *loop)
{
    pnl_promise *promise = new_untracked(loop);
    if (promise != NULL)
        PyObject_GC_Track(promise);
    return promise;
}

/* Shows the collector a promise that the loop is letting go of, and the chain that waits for it. */
static void unanchor(pnl_promise *promise)
{
    while (promise->anchored) {
        promise->anchored = false;
        PyObject_GC_Track(promise);
        if (pnl_list_empty(&promise->reactions))
            return;
        pnl_reaction *first = PNL_CONTAINER(promise->reactions.next, pnl_reaction, link);
        if (!Py_IS_TYPE(first, Py_TYPE(promise)))
            return;
        promise = (pnl_promise *)first;
    }
}

void pnl_promises_unanchor(pnl_loop *loop)
{
    for (size_t i = 0; i < loop->microtasks.count; i++) {
        pnl_call *call = pnl_ring_at(&loop->microtasks, i, sizeof(*call));
        if (Py_IS_TYPE(call->target, loop->state->types.Promise))
            unanchor((pnl_promise *)call->target);
    }
}

static int queue_reaction(pnl_promise *promise, pnl_reaction *reaction)
{
    int status = pnl_enqueue(&promise->loop->microtasks, reaction->context, reaction->action,
                             (PyObject *)reaction, (PyObject *)promise);
    Py_CLEAR(reaction->context);
    return status;
}

/* For a pending promise. */
static bool is_sleep(const pnl_promise *promise)
{
    return promise->value != NULL &&
           Py_IS_TYPE(promise->value, promise->loop->state->types.Timeout);
}

int pnl_promise_subscribe(pnl_promise *promise, pnl_reaction *reaction)
{
    promise->handled = true;
    if (promise->outcome != PNL_PENDING)
        return queue_reaction(promise, reaction);
    if (is_sleep(promise) && promise->loop->open &&
        pnl_sleep_resume(promise->value, (PyObject *)promise) < 0)
        return -1;
    Py_INCREF(reaction);
    pnl_list_append(&promise->reactions, &reaction->link);
    return 0;
}

static int settle(pnl_promise *promise, pnl_outcome outcome, PyObject *value)
{
    if (promise->outcome != PNL_PENDING || !promise->loop->open)
        return 0;
    PyObject *on_abandoned = promise->value;
    promise->outcome = outcome;
    promise->value = Py_NewRef(value);
    int status = 0;
    for (pnl_link *link; (link = pnl_list_shift(&promise->reactions)) != NULL;) {
        pnl_reaction *reaction = PNL_CONTAINER(link, pnl_reaction, link);
        status |= queue_reaction(promise, reaction);
        Py_DECREF(reaction);
    }
    Py_XDECREF(on_abandoned);
    return status;
}

int pnl_promise_lose_waiter(pnl_promise *promise)
{
    if (promise->outcome != PNL_PENDING || promise->value == NULL ||
        !pnl_list_empty(&promise->reactions))
        return 0;
    if (is_sleep(promise)) {
        pnl_sleep_abandon(promise->value, (PyObject *)promise);
        return 0;
    }
    return pnl_enqueue_here(&promise->loop->ticks, pnl_callback_action, promise->value, NULL);
}

int pnl_promise_fulfill(pnl_promise *promise, PyObject *value)
{
    return settle(promise, PNL_FULFILLED, value);
}

static int report_unhandled(pnl_loop *loop, PyObject *target, PyObject *Py_UNUSED(argument))
{
    pnl_promise *promise = (pnl_promise *)target;
    if (promise->handled)
        return 0;
    PyObject *result =
        PyObject_CallFunctionObjArgs(loop->state->hooks.on_unhandled, promise->value, target, NULL);
    if (result == NULL)
        pnl_halt(loop);
    Py_XDECREF(result);
    return 0;
}

int pnl_promise_reject(pnl_promise *promise, PyObject *reason)
{
    pnl_loop *loop = promise->loop;
    if (promise->outcome != PNL_PENDING || !loop->open)
        return 0;
    if (PyExceptionInstance_Check(reason))
        promise->traceback = PyException_GetTraceback(reason);
    if (settle(promise, PNL_REJECTED, reason) < 0)
        return -1;
    /* A cancellation was asked for, so it is no news, however far down a chain it has come. */
    if (promise->handled || PyErr_GivenExceptionMatches(reason, loop->state->hooks.CancelledError))
        return 0;
    promise->rejected_turn = loop->turn;
    return pnl_enqueue_here(&loop->rejections, report_unhandled, (PyObject *)promise, NULL);
}

int pnl_promise_reject_raised(pnl_promise *promise)
{
    if (pnl_is_exit(PyErr_Occurred()))
        return -1;
    PyObject *error = PyErr_GetRaisedException();
    int status = pnl_promise_reject(promise, error);
    Py_DECREF(error);
    return status;
}

bool pnl_rejections_report(pnl_loop *loop)
{
    bool reported = false;
    while (loop->rejections.count > 0 && loop->halt == NULL) {
        pnl_call *oldest = pnl_ring_at(&loop->rejections, 0, sizeof(pnl_call));
        pnl_promise *promise = (pnl_promise *)oldest->target;
        bool handled = promise->handled;
        if (!handled && loop->turn - promise->rejected_turn <= TURNS_FOR_LATE_TASKS &&
            (loop->guest.host != NULL || loop->ready.count != 0))
            break;
        reported |= pnl_run_next(loop, &loop->rejections) && !handled;
    }
    return reported;
}

static int mirror(pnl_promise *promise, pnl_promise *source)
{
    return source->outcome == PNL_FULFILLED ? pnl_promise_fulfill(promise, source->value)
                                            : pnl_promise_reject(promise, source->value);
}

/* Takes the reference to `source`; NULL stands for the exception that is set. */
static int resolve_with_new(pnl_promise *promise, void *source)
{
    if (source == NULL)
        return pnl_promise_reject_raised(promise);
    int status = pnl_promise_resolve(promise, source);
    Py_DECREF(source);
    return status;
}

static int apply_handler(pnl_loop *loop, pnl_promise *promise, pnl_promise *source)
{
    PyObject *handler =
        Py_XNewRef(source->outcome == PNL_FULFILLED ? promise->on_fulfilled : promise->on_rejected);
    Py_CLEAR(promise->on_fulfilled);
    Py_CLEAR(promise->on_rejected);
    if (handler == NULL)
        return mirror(promise, source);
    PyObject *result = pnl_callback_call(handler, &source->value, 1);
    if (result != NULL && pnl_is_awaitable(result))
        Py_SETREF(result, (PyObject *)pnl_promise_from(loop, result));
    int status = resolve_with_new(promise, result);
    Py_DECREF(handler);
    return status;
}

static int run_handler(pnl_loop *loop, PyObject *promise, PyObject *source)
{
    int status = apply_handler(loop, (pnl_promise *)promise, (pnl_promise *)source);
    /* One that has settled and that only this microtask holds is about to be freed. */
    if (!pnl_is_unique(promise) || ((pnl_promise *)promise)->outcome == PNL_PENDING)
        unanchor((pnl_promise *)promise);
    return status;
}

static int follow(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *source)
{
    pnl_reaction *reaction = (pnl_reaction *)target;
    if (pnl_link_listed(&reaction->link))
        return 0; /* resolved twice: the first counts */
    reaction->action = run_handler;
    if (pnl_context_capture(&reaction->context) < 0)
        return -1;
    return pnl_promise_subscribe((pnl_promise *)source, reaction);
}

static int follow_thenable(pnl_loop *Py_UNUSED(loop), PyObject *promise, PyObject *then)
{
    return pnl_promise_execute((pnl_promise *)promise, then);
}

static int resolve_with_promise(pnl_promise *promise, pnl_promise *source)
{
    if (source == promise)
        PyErr_SetString(PyExc_TypeError, "a promise cannot be resolved with itself");
    else if (source->loop != promise->loop)
        PyErr_SetString(PyExc_RuntimeError, "that promise belongs to another loop");
    else
        return pnl_enqueue_here(&promise->loop->microtasks, follow, (PyObject *)promise,
                                (PyObject *)source);
    return pnl_promise_reject_raised(promise);
}

static bool is_plain(PyObject *value)
{
    PyTypeObject *type = Py_TYPE(value);
    return value == Py_None || type == &PyLong_Type || type == &PyUnicode_Type ||
           type == &PyBytes_Type || type == &PyDict_Type || type == &PyList_Type;
}

/* Other awaitables are values here: a server is awaitable, and awaiting it gives the server. */
static int is_task_like(pnl_state *state, PyObject *value)
{
    int is_coroutine = pnl_is_coroutine(state, value);
    if (is_coroutine != 0 || !pnl_is_awaitable(value))
        return is_coroutine;
    return pnl_has_attribute(value, state->names._asyncio_future_blocking);
}

int pnl_promise_resolve(pnl_promise *promise, PyObject *value)
{
    pnl_loop *loop = promise->loop;
    if (is_plain(value) || !loop->open)
        return pnl_promise_fulfill(promise, value);
    if (Py_IS_TYPE(value, loop->state->types.Promise))
        return resolve_with_promise(promise, (pnl_promise *)value);
    int task_like = is_task_like(loop->state, value);
    if (task_like > 0)
        return resolve_with_new(promise, pnl_task_spawn(loop, value));

    PyObject *then;
    if (task_like < 0 || PyObject_GetOptionalAttr(value, loop->state->names.then, &then) < 0)
        return pnl_promise_reject_raised(promise);
    int status =
        then != NULL && PyCallable_Check(then)
            ? pnl_enqueue_here(&loop->microtasks, follow_thenable, (PyObject *)promise, then)
            : pnl_promise_fulfill(promise, value);
    Py_XDECREF(then);
    return status;
}

pnl_promise *pnl_promise_from(pnl_loop *loop, PyObject *value)
{
    bool is_promise = Py_IS_TYPE(value, loop->state->types.Promise);
    if (is_promise && ((pnl_promise *)value)->loop == loop)
        return (pnl_promise *)Py_NewRef(value);
    if (!is_promise && pnl_is_awaitable(value))
        return pnl_task_spawn(loop, value);
    pnl_promise *promise = pnl_promise_new(loop);
    if (promise != NULL && pnl_promise_resolve(promise, value) < 0)
        Py_CLEAR(promise);
    return promise;
}

static PyObject *derive(pnl_promise *source, pnl_action action, PyObject *on_fulfilled,
                        PyObject *on_rejected)
{
    pnl_promise *promise = new_untracked(source->loop);
    if (promise == NULL)
        return NULL;
    promise->on_fulfilled = Py_XNewRef(on_fulfilled);
    promise->on_rejected = Py_XNewRef(on_rejected);
    promise->reaction.action = action;
    if (pnl_context_capture(&promise->reaction.context) < 0) {
        Py_DECREF(promise);
        return NULL;
    }
    promise->anchored =
        source->loop->open && (source->outcome != PNL_PENDING ||
                               (source->anchored && pnl_list_empty(&source->reactions)));
    if (!promise->anchored)
        PyObject_GC_Track(promise);
    if (pnl_promise_subscribe(source, &promise->reaction) < 0)
        Py_CLEAR(promise);
    return (PyObject *)promise;
}

PyObject *pnl_promise_then(pnl_promise *promise, PyObject *on_fulfilled, PyObject *on_rejected)
{
    return derive(promise, run_handler, on_fulfilled, on_rejected);
}

/* Waits for what the finally_() callback returned; `on_fulfilled` holds the original promise. */
static int restore_outcome(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *argument)
{
    pnl_promise *promise = (pnl_promise *)target, *cleanup = (pnl_promise *)argument;
    pnl_promise *original = (pnl_promise *)promise->on_fulfilled;
    int status = mirror(promise, cleanup->outcome == PNL_REJECTED ? cleanup : original);
    Py_CLEAR(promise->on_fulfilled);
    unanchor(promise);
    return status;
}

static int run_finally(pnl_loop *loop, PyObject *target, PyObject *source)
{
    pnl_promise *promise = (pnl_promise *)target;
    PyObject *result = pnl_callback_call(promise->on_fulfilled, NULL, 0);
    pnl_promise *cleanup = result ? pnl_promise_from(loop, result) : NULL;
    PyObject *restored = cleanup ? derive(cleanup, restore_outcome, source, NULL) : NULL;
    Py_CLEAR(promise->on_fulfilled);
    Py_XDECREF(result);
    Py_XDECREF(cleanup);
    int status = resolve_with_new(promise, restored);
    unanchor(promise);
    return status;
}

PyObject *pnl_promise_finally(pnl_promise *promise, PyObject *callback)
{
    return derive(promise, callback ? run_finally : run_handler, callback, NULL);
}
