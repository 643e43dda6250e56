#include "faces/node/fs_call.h"

#include "core/callback.h"

/* Fills `values` in the order of the parameters, with the callback after them. Returns the number
   of parameters, or -1. */
static int parse(const pnl_fs_function *self, PNL_ARGUMENTS, PyObject **values)
{
    pnl_signature signature = {self->name, self->required, {0}};
    int total = 0;
    for (; self->parameters[total].name != NULL; total++) {
        signature.names[total] = self->parameters[total].name;
        values[total] = Py_None;
    }
    signature.names[total] = "callback";
    values[total] = Py_None;
    if (count == 0 || Py_TYPE(args[count - 1])->tp_call == NULL)
        return pnl_arguments_parse(&signature, args, count, keywords, values) < 0 ? -1 : total;

    /* The last positional argument is the callback, whichever parameter it has landed on. */
    PyObject *others[PNL_FS_MAX_ARGUMENTS];
    Py_ssize_t named = keywords ? PyTuple_GET_SIZE(keywords) : 0;
    if (count + named > total + 1) {
        PyErr_Format(PyExc_TypeError, "%s() takes at most %d arguments (%zd given)", self->name,
                     total + 1, count + named);
        return -1;
    }
    memcpy(others, args, (size_t)(count - 1) * sizeof(*args));
    memcpy(others + count - 1, args + count, (size_t)named * sizeof(*args));
    if (pnl_arguments_parse(&signature, others, count - 1, keywords, values) < 0)
        return -1;
    if (values[total] != Py_None) {
        PyErr_Format(PyExc_TypeError, "%s() got two callbacks", self->name);
        return -1;
    }
    values[total] = args[count - 1];
    return total;
}

/* From the last parameter to the first, because an option may decide how data is taken. */
static int take_arguments(const pnl_fs_function *self, pnl_fs_job *job, PyObject **values,
                          int total)
{
    for (int i = total - 1; i >= 0; i--) {
        if (self->parameters[i].take(job, values[i], self->parameters[i].name) < 0)
            return -1;
    }
    return 0;
}

static int pass_transfer(pnl_loop *loop, PyObject *callback, PyObject *result)
{
    PyObject *args[] = {Py_None, PyTuple_GET_ITEM(result, 0), PyTuple_GET_ITEM(result, 1)};
    return pnl_callback_run(loop->state, callback, args, 3);
}

static int pass_transfer_error(pnl_loop *loop, PyObject *callback, PyObject *error)
{
    PyObject *args[] = {error, Py_None, Py_None};
    return pnl_callback_takes(callback, 1) ? pnl_callback_run(loop->state, callback, args, 3)
                                           : pnl_raise_reason(loop->state, error);
}

static int ask_for_handle(pnl_fs_job *job, pnl_state *state)
{
    PyObject *type = state->hooks.FileHandle;
    if (!PyType_Check(type) || !PyType_IsSubtype((PyTypeObject *)type, state->types.File))
        return pnl_raise_type("the FileHandle hook", "a subclass of File", type);
    job->file_type = (PyTypeObject *)Py_NewRef(type);
    return 0;
}

/* As in Node, three operations give a callback something else than they give a promise. */
static PyObject *set_completion(pnl_fs_job *job, const pnl_fs_operation *operation,
                                PyObject *callback)
{
    pnl_job *base = &job->job;
    if (callback == Py_None && operation == &pnl_fs_open &&
        ask_for_handle(job, base->loop->state) < 0)
        return NULL;
    if (callback == Py_None || (operation != &pnl_fs_read && operation != &pnl_fs_write))
        return pnl_completion_init(&base->completion, base->loop, callback,
                                   operation->value != NULL);
    if (pnl_callback_check(callback, "callback", 3, "(err, count, buffer)") < 0 ||
        pnl_completion_init_native(&base->completion, callback, pass_transfer,
                                   pass_transfer_error) < 0)
        return NULL;
    Py_RETURN_NONE;
}

PyObject *pnl_fs_call(const pnl_fs_function *self, PyObject *module, PNL_ARGUMENTS)
{
    PyObject *values[PNL_FS_MAX_ARGUMENTS];
    int total = parse(self, args, count, keywords, values);
    pnl_loop *loop = total < 0 ? NULL : pnl_loop_current(pnl_state_of(module));
    pnl_fs_job *job = loop ? pnl_fs_job_new(loop, self->operation) : NULL;
    if (job == NULL)
        return NULL;
    PyObject *result = set_completion(job, self->operation, values[total]);
    if (result != NULL && take_arguments(self, job, values, total) < 0)
        Py_CLEAR(result);
    if (result == NULL)
        pnl_job_free(&job->job);
    else if (pnl_fs_submit(job) < 0)
        Py_CLEAR(result);
    return result;
}
