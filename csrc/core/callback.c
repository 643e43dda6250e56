#include "core/callback.h"

#include "base/arguments.h"
#include "base/errors.h"
#include "core/task.h"

typedef struct {
    Py_ssize_t least, most;
} arity;

/* Only Python functions and methods can be asked; anything else is passed all there is. */
static inline arity arity_of(PyObject *callback)
{
    Py_ssize_t bound = 0;
    if (PyMethod_Check(callback)) {
        callback = PyMethod_GET_FUNCTION(callback);
        bound = 1;
    }
    if (!PyFunction_Check(callback))
        return (arity){0, PY_SSIZE_T_MAX};
    PyCodeObject *code = (PyCodeObject *)PyFunction_GET_CODE(callback);
    PyObject *defaults = PyFunction_GET_DEFAULTS(callback);
    Py_ssize_t named = Py_MAX(code->co_argcount - bound, 0);
    return (arity){named - (defaults ? PyTuple_GET_SIZE(defaults) : 0),
                   code->co_flags & CO_VARARGS ? PY_SSIZE_T_MAX : named};
}

static int refuse_arity(PyObject *callback, Py_ssize_t count, const char *offered)
{
    Py_ssize_t least = arity_of(callback).least;
    if (PyMethod_Check(callback))
        callback = PyMethod_GET_FUNCTION(callback);
    PyCodeObject *code = (PyCodeObject *)PyFunction_GET_CODE(callback);
    return pnl_raise(pnl_error_new(PyExc_TypeError, "ERR_INVALID_ARG_TYPE",
                                   "%U() at %U:%d requires %zd argument%s, but is passed %zd%s%s",
                                   code->co_qualname, code->co_filename, code->co_firstlineno,
                                   least, least == 1 ? "" : "s", count, offered ? ": " : "",
                                   offered ? offered : ""));
}

int pnl_callback_check(PyObject *callback, const char *argument, Py_ssize_t count,
                       const char *offered)
{
    if (Py_TYPE(callback)->tp_call == NULL)
        return pnl_raise_type(argument, "callable", callback);
    return arity_of(callback).least > count ? refuse_arity(callback, count, offered) : 0;
}

int pnl_callback_split(PyObject *const *args, Py_ssize_t count, Py_ssize_t first,
                       PyObject **arguments)
{
    Py_ssize_t extra = Py_MAX(count - first, 0);
    *arguments = NULL;
    if (pnl_callback_check(count ? args[0] : Py_None, "callback", extra, NULL) < 0)
        return -1;
    if (extra > 0 && (*arguments = pnl_tuple_from(args + first, extra)) == NULL)
        return -1;
    return 0;
}

bool pnl_callback_takes(PyObject *callback, Py_ssize_t count)
{
    return arity_of(callback).most >= count;
}

static inline PyObject *call(PyObject *callback, PyObject *const *args, Py_ssize_t count)
{
    arity takes = arity_of(callback);
    if (takes.least > count) {
        refuse_arity(callback, count, NULL);
        return NULL;
    }
    count = Py_MIN(count, takes.most);
    if (PyFunction_Check(callback))
        return pnl_vectorcall_of(callback)(callback, args, count, NULL);
    /* A chain of our own callables has no Python frame in it that would notice the depth. */
    if (Py_EnterRecursiveCall(" in a callback"))
        return NULL;
    PyObject *result = PyObject_Vectorcall(callback, args, count, NULL);
    Py_LeaveRecursiveCall();
    return result;
}

static __attribute__((noinline)) PyObject *call_traced(PyObject *callback, PyObject *const *args,
                                                       Py_ssize_t count)
{
    pnl_span span;
    pnl_span_begin(&span, callback);
    PyObject *result = call(callback, args, count);
    pnl_span_end(&span);
    return result;
}

PyObject *pnl_callback_call(PyObject *callback, PyObject *const *args, Py_ssize_t count)
{
    return PNL_TRACING ? call_traced(callback, args, count) : call(callback, args, count);
}

int pnl_callback_run(pnl_state *state, PyObject *callback, PyObject *const *args, Py_ssize_t count)
{
    PyObject *result = pnl_callback_call(callback, args, count);
    if (result == NULL)
        return -1;
    int status = pnl_is_coroutine(state, result);
    if (status > 0)
        status = pnl_task_launch(state, result);
    Py_DECREF(result);
    return status;
}

int pnl_callback_run_error_first(pnl_state *state, PyObject *callback, PyObject *error,
                                 PyObject *value)
{
    if (pnl_given(error) && !pnl_callback_takes(callback, 1))
        return pnl_raise_reason(state, error);
    PyObject *args[] = {error ? error : Py_None, value};
    return pnl_callback_run(state, callback, args, value ? 2 : 1);
}

int pnl_callback_action(pnl_loop *loop, PyObject *callback, PyObject *arguments)
{
    if (arguments == NULL)
        return pnl_callback_run(loop->state, callback, NULL, 0);
    return pnl_callback_run(loop->state, callback, &PyTuple_GET_ITEM(arguments, 0),
                            PyTuple_GET_SIZE(arguments));
}

int pnl_raise_reason(pnl_state *state, PyObject *reason)
{
    /* Raised from an await, StopIteration would read as the result. */
    if (PyExceptionInstance_Check(reason) &&
        !PyErr_GivenExceptionMatches(reason, PyExc_StopIteration))
        return pnl_raise(Py_NewRef(reason));
    return pnl_raise(PyObject_CallOneArg(state->hooks.PromiseRejection, reason));
}

static PyObject *check_callback(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *callback;
    const char *argument, *offered;
    Py_ssize_t count;
    if (!PyArg_ParseTuple(args, "Osns", &callback, &argument, &count, &offered) ||
        pnl_callback_check(callback, argument, Py_MAX(count, 0), offered) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *run_callback(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    PyObject *callback = count ? args[0] : Py_None;
    if (pnl_callback_run(pnl_state_of(module), callback, args + 1, Py_MAX(count - 1, 0)) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *call_callback(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    return pnl_callback_call(count ? args[0] : Py_None, args + 1, Py_MAX(count - 1, 0));
}

static PyObject *run_error_first(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    if (count < 2 || !pnl_given(args[1]) || pnl_callback_takes(args[0], 1))
        return run_callback(module, args, count);
    pnl_raise_reason(pnl_state_of(module), args[1]);
    return NULL;
}

static PyMethodDef functions[] = {
    {"check_callback", check_callback, METH_VARARGS,
     "check_callback(callback, argument, count, offered, /)\n--\n\n"
     "Raise TypeError unless callback can be called with count arguments."},
    {"run_callback", PNL_METHOD(run_callback), METH_FASTCALL,
     "run_callback(callback, /, *args)\n--\n\n"
     "Call it with as many of args as it takes, and start the coroutine that it may return."},
    {"call_callback", PNL_METHOD(call_callback), METH_FASTCALL,
     "call_callback(callback, /, *args)\n--\n\n"
     "Call it with as many of args as it takes, and return its result."},
    {"run_error_first", PNL_METHOD(run_error_first), METH_FASTCALL,
     "As run_callback(callback, error, *values), but raise an error that it would not be passed."},
    {0},
};

int pnl_callback_setup(PyObject *module, pnl_state *Py_UNUSED(state))
{
    return PyModule_AddFunctions(module, functions);
}
