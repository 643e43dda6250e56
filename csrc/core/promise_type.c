/* Promise as Python sees it. */
#include "base/arguments.h"
#include "base/errors.h"
#include "core/callback.h"
#include "core/promise.h"

static pnl_loop *loop_for(PyTypeObject *type)
{
    pnl_state *state = PyType_GetModuleState(type);
    return state ? pnl_loop_current(state) : NULL;
}

static PyObject *promise_call(PyObject *type, PyObject *const *args, size_t flags, PyObject *names)
{
    static const pnl_signature signature = {"Promise", 1, {"executor"}};
    PyObject *executor;
    if (pnl_arguments_parse(&signature, args, PyVectorcall_NARGS(flags), names, &executor) < 0 ||
        pnl_callback_check(executor, "executor", 2, "(resolve, reject)") < 0)
        return NULL;
    pnl_loop *loop = loop_for((PyTypeObject *)type);
    if (loop == NULL)
        return NULL;
    PNL_GUARD(loop);
    pnl_promise *promise = pnl_promise_new(loop);
    if (promise != NULL && pnl_promise_execute(promise, executor) < 0)
        Py_CLEAR(promise);
    return (PyObject *)promise;
}

static PyObject *promise_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    return PyVectorcall_Call((PyObject *)type, args, keywords);
}

static int check_handler(PyObject **handler, const char *argument, const char *offered)
{
    if (!pnl_given(*handler)) {
        *handler = NULL;
        return 0;
    }
    return pnl_callback_check(*handler, argument, offered != NULL, offered);
}

static PyObject *chain(pnl_promise *self, PyObject *on_fulfilled, PyObject *on_rejected)
{
    if (pnl_loop_check(self->loop) < 0 ||
        check_handler(&on_fulfilled, "on_fulfilled", "(value)") < 0 ||
        check_handler(&on_rejected, "on_rejected", "(reason)") < 0)
        return NULL;
    return pnl_promise_then(self, on_fulfilled, on_rejected);
}

static PyObject *promise_then(pnl_promise *self, PNL_ARGUMENTS)
{
    static const pnl_signature signature = {"then", 0, {"on_fulfilled", "on_rejected"}};
    PyObject *handlers[2] = {0};
    if (pnl_arguments_parse(&signature, args, count, keywords, handlers) < 0)
        return NULL;
    return chain(self, handlers[0], handlers[1]);
}

static PyObject *promise_catch(pnl_promise *self, PyObject *on_rejected)
{
    return chain(self, NULL, on_rejected);
}

static PyObject *promise_finally(pnl_promise *self, PyObject *callback)
{
    if (pnl_loop_check(self->loop) < 0 || check_handler(&callback, "on_finally", NULL) < 0)
        return NULL;
    return pnl_promise_finally(self, callback);
}

static PyObject *promise_resolve(PyTypeObject *type, PNL_ARGUMENTS)
{
    static const pnl_signature signature = {"resolve", 0, {"value"}};
    PyObject *value = Py_None;
    if (pnl_arguments_parse(&signature, args, count, keywords, &value) < 0)
        return NULL;
    pnl_loop *loop = loop_for(type);
    return loop ? (PyObject *)pnl_promise_from(loop, value) : NULL;
}

static PyObject *promise_reject(PyTypeObject *type, PNL_ARGUMENTS)
{
    static const pnl_signature signature = {"reject", 0, {"reason"}};
    PyObject *reason = Py_None;
    if (pnl_arguments_parse(&signature, args, count, keywords, &reason) < 0)
        return NULL;
    pnl_loop *loop = loop_for(type);
    pnl_promise *promise = loop ? pnl_promise_new(loop) : NULL;
    if (promise != NULL && pnl_promise_reject(promise, reason) < 0)
        Py_CLEAR(promise);
    return (PyObject *)promise;
}

static PyObject *promise_with_resolvers(PyTypeObject *type, PyObject *Py_UNUSED(ignored))
{
    pnl_loop *loop = loop_for(type);
    pnl_promise *promise = loop ? pnl_promise_new(loop) : NULL;
    if (promise == NULL)
        return NULL;
    PyObject *functions[2], *deferred = pnl_record_new(loop->state->types.Deferred);
    if (deferred == NULL || pnl_promise_resolvers(promise, functions) < 0) {
        Py_XDECREF(deferred);
        Py_DECREF(promise);
        return NULL;
    }
    PyStructSequence_SET_ITEM(deferred, 0, (PyObject *)promise);
    PyStructSequence_SET_ITEM(deferred, 1, functions[0]);
    PyStructSequence_SET_ITEM(deferred, 2, functions[1]);
    return deferred;
}

#define COMBINATOR(name, kind)                                                                     \
    static PyObject *name(PyTypeObject *type, PyObject *iterable)                                  \
    {                                                                                              \
        pnl_loop *loop = loop_for(type);                                                           \
        return loop ? pnl_promise_combine(loop, kind, iterable) : NULL;                            \
    }

COMBINATOR(promise_all, PNL_ALL)
COMBINATOR(promise_all_settled, PNL_ALL_SETTLED)
COMBINATOR(promise_any, PNL_ANY)
COMBINATOR(promise_race, PNL_RACE)

static PyObject *promise_when_abandoned(pnl_promise *self, PyObject *callback)
{
    if (pnl_loop_check(self->loop) < 0)
        return NULL;
    if (self->outcome == PNL_PENDING)
        Py_XSETREF(self->value, Py_NewRef(callback));
    Py_RETURN_NONE;
}

static PyObject *promise_repr(pnl_promise *self)
{
    if (self->outcome == PNL_PENDING)
        return PyUnicode_FromString("<Promise pending>");
    return PyUnicode_FromFormat(
        "<Promise %s: %R>", self->outcome == PNL_FULFILLED ? "fulfilled" : "rejected", self->value);
}

static int promise_traverse(pnl_promise *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->reaction.context);
    Py_VISIT(self->on_fulfilled);
    Py_VISIT(self->on_rejected);
    Py_VISIT(self->loop);
    Py_VISIT(self->value);
    Py_VISIT(self->traceback);
    PNL_LIST_EACH (link, &self->reactions)
        Py_VISIT(PNL_CONTAINER(link, pnl_reaction, link));
    return 0;
}

static int promise_clear(pnl_promise *self)
{
    for (pnl_link *link; (link = pnl_list_shift(&self->reactions)) != NULL;)
        Py_DECREF(PNL_CONTAINER(link, pnl_reaction, link));
    Py_CLEAR(self->reaction.context);
    Py_CLEAR(self->on_fulfilled);
    Py_CLEAR(self->on_rejected);
    Py_CLEAR(self->value);
    Py_CLEAR(self->traceback);
    Py_CLEAR(self->loop);
    return 0;
}

static PyMethodDef methods[] = {
    {"then", PNL_METHOD(promise_then), PNL_FASTCALL,
     "then($self, on_fulfilled=None, on_rejected=None)\n--\n\n"
     "A promise for what the matching handler returns or raises."},
    {"catch", PNL_METHOD(promise_catch), METH_O,
     "catch($self, on_rejected, /)\n--\n\nThe same as then(None, on_rejected)."},
    {"finally_", PNL_METHOD(promise_finally), METH_O,
     "finally_($self, on_finally, /)\n--\n\nCall on_finally() either way, and keep the outcome."},
    {"resolve", PNL_METHOD(promise_resolve), PNL_FASTCALL | METH_CLASS,
     "resolve($type, value=None)\n--\n\nA promise for a value, a thenable or an awaitable."},
    {"reject", PNL_METHOD(promise_reject), PNL_FASTCALL | METH_CLASS,
     "reject($type, reason=None)\n--\n\nA promise rejected with reason, which may be any value."},
    {"with_resolvers", PNL_METHOD(promise_with_resolvers), METH_NOARGS | METH_CLASS,
     "with_resolvers($type, /)\n--\n\nA named tuple (promise, resolve, reject)."},
    {"all", PNL_METHOD(promise_all), METH_O | METH_CLASS,
     "all($type, iterable, /)\n--\n\nA promise for the list of values, or the first rejection."},
    {"all_settled", PNL_METHOD(promise_all_settled), METH_O | METH_CLASS,
     "all_settled($type, iterable, /)\n--\n\nA promise for a list of (status, value, reason)."},
    {"any", PNL_METHOD(promise_any), METH_O | METH_CLASS,
     "any($type, iterable, /)\n--\n\nA promise for the first value, or an AggregateError."},
    {"race", PNL_METHOD(promise_race), METH_O | METH_CLASS,
     "race($type, iterable, /)\n--\n\nA promise that settles as the first of them does."},
    {"_when_abandoned", PNL_METHOD(promise_when_abandoned), METH_O,
     "Call callback() if the last Task that awaits it is cancelled, and nothing else waits. "
     "A Timeout in its place lets go of the loop until something waits again."},
    {"__class_getitem__", Py_GenericAlias, METH_O | METH_CLASS, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "Promise(executor)\n--\n\n"
                "A value that will come. executor(resolve, reject) is called at once."},
    {Py_tp_new, promise_new},
    {Py_tp_dealloc, pnl_object_dealloc},
    {Py_tp_traverse, promise_traverse},
    {Py_tp_clear, promise_clear},
    {Py_tp_repr, promise_repr},
    {Py_tp_methods, methods},
    {Py_am_await, pnl_promise_await},
    PNL_COVERED_BY(pnl_promise, loop),
};

static PyType_Spec spec = {
    .name = "pynodeloop.Promise",
    .basicsize = sizeof(pnl_promise),
    .flags = PNL_TYPE_FLAGS | Py_TPFLAGS_HAVE_GC,
    .slots = slots,
};

static PyStructSequence_Field deferred_fields[] = {
    {"promise", "The pending promise."},
    {"resolve", "Fulfils it with a value, or has it follow an awaitable."},
    {"reject", "Rejects it with a reason."},
    {0}};

static PyStructSequence_Desc deferred_description = {
    "pynodeloop.Deferred", "A promise and the functions that settle it.", deferred_fields, 3};

int pnl_promise_setup(PyObject *module, pnl_state *state)
{
    if (pnl_type_add(module, &spec, NULL, &state->types.Promise) < 0 ||
        pnl_record_type_add(module, &deferred_description, &state->types.Deferred) < 0 ||
        pnl_resolvers_setup(module, state) < 0 || pnl_waiter_setup(module, state) < 0)
        return -1;
    state->types.Promise->tp_vectorcall = promise_call; /* it has no slot before 3.14 */
    return pnl_combination_setup(module, state);
}
