#include "core/completion.h"

#include "base/arguments.h"
#include "core/callback.h"
#include "core/promise.h"

static int pass_value(pnl_loop *loop, PyObject *callback, PyObject *value)
{
    return pnl_callback_run_error_first(loop->state, callback, NULL, value);
}

static int pass_error_for_value(pnl_loop *loop, PyObject *callback, PyObject *error)
{
    return pnl_callback_run_error_first(loop->state, callback, error, Py_None);
}

static int pass_success(pnl_loop *loop, PyObject *callback, PyObject *Py_UNUSED(value))
{
    return pnl_callback_run_error_first(loop->state, callback, NULL, NULL);
}

static int pass_error(pnl_loop *loop, PyObject *callback, PyObject *error)
{
    return pnl_callback_run_error_first(loop->state, callback, error, NULL);
}

static int resolve(pnl_loop *Py_UNUSED(loop), PyObject *promise, PyObject *value)
{
    return pnl_promise_resolve((pnl_promise *)promise, value);
}

static int reject(pnl_loop *Py_UNUSED(loop), PyObject *promise, PyObject *error)
{
    return pnl_promise_reject((pnl_promise *)promise, error);
}

int pnl_completion_init_native(pnl_completion *completion, void *target, pnl_action on_value,
                               pnl_action on_error)
{
    if (pnl_context_capture(&completion->context) < 0)
        return -1;
    completion->on_value = on_value;
    completion->on_error = on_error;
    completion->target = Py_NewRef(target);
    return 0;
}

PyObject *pnl_completion_init(pnl_completion *completion, pnl_loop *loop, PyObject *callback,
                              bool has_value)
{
    if (!pnl_given(callback)) {
        PyObject *promise = (PyObject *)pnl_promise_new(loop);
        if (promise != NULL && pnl_completion_init_native(completion, promise, resolve, reject) < 0)
            Py_CLEAR(promise);
        return promise;
    }
    if (pnl_callback_check(callback, "callback", has_value ? 2 : 1,
                           has_value ? "(err, value)" : "(err)") < 0 ||
        pnl_completion_init_native(completion, callback, has_value ? pass_value : pass_success,
                                   has_value ? pass_error_for_value : pass_error) < 0)
        return NULL;
    Py_RETURN_NONE;
}

void pnl_completion_finish(pnl_completion *completion, pnl_loop *loop, PyObject *value)
{
    pnl_completion taken = *completion;
    *completion = (pnl_completion){0};
    pnl_action action = value ? taken.on_value : taken.on_error;
    PyObject *outcome = value ? value : PyErr_GetRaisedException();
    if (taken.target != NULL)
        pnl_invoke(loop, taken.context, action, taken.target, outcome);
    Py_DECREF(outcome);
    pnl_completion_clear(&taken);
}

void pnl_completion_clear(pnl_completion *completion)
{
    Py_CLEAR(completion->target);
    Py_CLEAR(completion->context);
}
