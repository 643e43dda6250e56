/* The functions of pynodeloop.fs, each made from a row: its operation and its parameters. */
#include "base/arguments.h"
#include "faces/node/fs_parameters.h"

#define MAX_PARAMETERS 8

typedef struct {
    const char *name;
    const pnl_fs_operation *operation;
    int required;
    struct {
        const char *name;
        pnl_fs_converter *take;
    } parameters[MAX_PARAMETERS];
} function;

/* Fills `values` in the order of the parameters, with the callback after them. Returns the number
   of parameters, or -1. */
static int parse(const function *self, PNL_ARGUMENTS, PyObject **values)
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
    PyObject *others[MAX_PARAMETERS];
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
static int take_arguments(const function *self, pnl_fs_job *job, PyObject **values, int total)
{
    for (int i = total - 1; i >= 0; i--) {
        if (self->parameters[i].take(job, values[i], self->parameters[i].name) < 0)
            return -1;
    }
    return 0;
}

static PyObject *call(const function *self, PyObject *module, PNL_ARGUMENTS)
{
    PyObject *values[MAX_PARAMETERS];
    int total = parse(self, args, count, keywords, values);
    pnl_loop *loop = total < 0 ? NULL : pnl_loop_current(pnl_state_of(module));
    pnl_fs_job *job = loop ? pnl_fs_job_new(loop, self->operation) : NULL;
    if (job == NULL)
        return NULL;
    PyObject *result = take_arguments(self, job, values, total) < 0
                           ? NULL
                           : pnl_completion_init(&job->job.completion, loop, values[total],
                                                 self->operation->value != NULL);
    if (result == NULL)
        pnl_job_free(&job->job);
    else if (pnl_fs_submit(job) < 0)
        Py_CLEAR(result);
    return result;
}

/* clang-format off */
#define P(name, converter) {#name, pnl_fs_take_##converter}

/* A row is: name, operation, required arguments, signature, description, parameters. */
#define FUNCTIONS(X)                                                                               \
    X(read_file, read_file, 1, "path, encoding=None, flag='r'",                                    \
      "Read a whole file: as bytes, or as text with an encoding.",                                 \
      P(path, path_or_fd), P(encoding, encoding), P(flag, read_flags))                             \
    X(write_file, write_file, 2, "path, data, encoding='utf8', mode=0o666, flag='w', flush=False", \
      "Replace a file's contents, creating it if needed.",                                         \
      P(path, path_or_fd), P(data, data), P(encoding, encoding), P(mode, file_mode),               \
      P(flag, write_flags), P(flush, flush))                                                       \
    X(append_file, write_file, 2, "path, data, encoding='utf8', mode=0o666, flag='a', flush=False",\
      "Add to the end of a file, creating it if needed.",                                          \
      P(path, path_or_fd), P(data, data), P(encoding, encoding), P(mode, file_mode),               \
      P(flag, append_flags), P(flush, flush))

#define DEFINE(name, operation, required, signature, description, ...)                             \
    static PyObject *call_##name(PyObject *module, PNL_ARGUMENTS)                                  \
    {                                                                                              \
        static const function row = {#name, &pnl_fs_##operation, required, {__VA_ARGS__}};         \
        return call(&row, module, args, count, keywords);                                          \
    }

#define DECLARE(name, operation, required, signature, description, ...)                            \
    {#name, PNL_METHOD(call_##name), PNL_FASTCALL,                                                 \
     #name "(" signature ", callback=None)\n--\n\n" description},

FUNCTIONS(DEFINE)
static PyMethodDef functions[] = {FUNCTIONS(DECLARE)};
/* clang-format on */

/* They go into a dict of their own, since names such as `open` would be unclear in the module. */
int pnl_fs_functions_setup(PyObject *module, pnl_state *Py_UNUSED(state))
{
    PyObject *home = PyUnicode_FromString("pynodeloop.fs");
    PyObject *table = home ? PyDict_New() : NULL;
    int status = table ? PyModule_AddObjectRef(module, "fs_functions", table) : -1;
    for (size_t i = 0; status == 0 && i < Py_ARRAY_LENGTH(functions); i++) {
        PyObject *made = PyCFunction_NewEx(&functions[i], module, home);
        status = made ? PyDict_SetItemString(table, functions[i].ml_name, made) : -1;
        Py_XDECREF(made);
    }
    Py_XDECREF(table);
    Py_XDECREF(home);
    return status;
}
