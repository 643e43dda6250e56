/* Streams whose operations are Python functions: _read, _write, _transform and the rest.

   A function is offered `done` as its last argument. One that does not take it is done when it
   returns, or when the coroutine that it returns has finished, and its result is done's value. */
#include "core/task.h"
#include "faces/node/stream.h"

typedef int (*ending)(pnl_stream *, PyObject *error, PyObject *value);

/* An operation's three callables, each bound to a stream: `done` itself, and the handlers for the
   promise of a coroutine. */
typedef struct {
    ending end;
    PyMethodDef done, on_value, on_error;
} operation;

static PyObject *end_with(pnl_stream *stream, ending end, PyObject *error, PyObject *value)
{
    PNL_GUARD(stream);
    if (pnl_loop_check(stream->loop) < 0 ||
        end(stream, pnl_given(error) && error != Py_False ? error : NULL,
            pnl_given(value) ? value : NULL) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *call_done(pnl_stream *stream, ending end, PNL_ARGUMENTS)
{
    static const pnl_signature signature = {"done", 0, {"error", "value"}};
    PyObject *values[2] = {0};
    if (pnl_arguments_parse(&signature, args, count, keywords, values) < 0)
        return NULL;
    return end_with(stream, end, values[0], values[1]);
}

#define OPERATION(name, end)                                                                       \
    static PyObject *name##_done(pnl_stream *stream, PNL_ARGUMENTS)                                \
    {                                                                                              \
        return call_done(stream, end, args, count, keywords);                                      \
    }                                                                                              \
    static PyObject *name##_value(pnl_stream *stream, PyObject *value)                             \
    {                                                                                              \
        return end_with(stream, end, NULL, value);                                                 \
    }                                                                                              \
    static PyObject *name##_error(pnl_stream *stream, PyObject *error)                             \
    {                                                                                              \
        return end_with(stream, end, error, NULL);                                                 \
    }                                                                                              \
    static operation name = {end,                                                                  \
                             {"done", PNL_METHOD(name##_done), PNL_FASTCALL, NULL},                \
                             {"done", PNL_METHOD(name##_value), METH_O, NULL},                     \
                             {"done", PNL_METHOD(name##_error), METH_O, NULL}};

static int end_construct(pnl_stream *stream, PyObject *error, PyObject *Py_UNUSED(value))
{
    return pnl_stream_constructed(stream, error);
}

static int end_read(pnl_stream *stream, PyObject *error, PyObject *Py_UNUSED(value))
{
    return error ? pnl_stream_fail(stream, error) : 0;
}

static int end_write(pnl_stream *stream, PyObject *error, PyObject *Py_UNUSED(value))
{
    return pnl_writable_written(stream, error);
}

static int end_final(pnl_stream *stream, PyObject *error, PyObject *Py_UNUSED(value))
{
    return pnl_writable_finalized(stream, error);
}

/* A transform's _final comes before its _flush. */
static int end_transform_final(pnl_stream *stream, PyObject *error, PyObject *Py_UNUSED(value))
{
    if (error != NULL || !stream->writer.finalizing || stream->flushing)
        return pnl_writable_finalized(stream, error);
    if (pnl_transform_final(stream) == 0)
        return 0;
    return pnl_stream_end_raised(stream, pnl_writable_finalized);
}

static int end_destroy(pnl_stream *stream, PyObject *error, PyObject *Py_UNUSED(value))
{
    return pnl_stream_destroyed(stream, error);
}

static int end_cleanup(pnl_stream *stream, PyObject *error, PyObject *Py_UNUSED(value))
{
    return pnl_stream_destroyed(stream, error ? error : stream->error);
}

static int end_with_output(pnl_stream *stream, ending end, PyObject *error, PyObject *value)
{
    if (error != NULL || value == NULL || stream->reader.object_mode)
        return end(stream, error, value);
    PyObject *chunk = pnl_chunk_encode(value, NULL);
    error = chunk ? NULL : PyErr_GetRaisedException();
    int status = end(stream, error, chunk);
    Py_XDECREF(chunk);
    Py_XDECREF(error);
    return status;
}

static int end_transform(pnl_stream *stream, PyObject *error, PyObject *value)
{
    return end_with_output(stream, pnl_transform_done, error, value);
}

static int end_flush(pnl_stream *stream, PyObject *error, PyObject *value)
{
    return end_with_output(stream, pnl_transform_flushed, error, value);
}

OPERATION(constructing, end_construct)
OPERATION(reading, end_read)
OPERATION(writing, end_write)
OPERATION(finalizing, end_final)
OPERATION(finalizing_transform, end_transform_final)
OPERATION(destroying, end_destroy)
OPERATION(cleaning_up, end_cleanup)
OPERATION(transforming, end_transform)
OPERATION(flushing, end_flush)

static int follow_awaitable(pnl_stream *stream, operation *self, PyObject *awaitable, bool has_done)
{
    pnl_promise *promise = pnl_promise_from(stream->loop, awaitable);
    PyObject *on_error = promise ? PyCFunction_New(&self->on_error, (PyObject *)stream) : NULL;
    PyObject *on_value =
        on_error && !has_done ? PyCFunction_New(&self->on_value, (PyObject *)stream) : NULL;
    int status = -1;
    if (on_error != NULL && (has_done || on_value != NULL))
        status = pnl_discard(pnl_promise_then(promise, on_value, on_error));
    Py_XDECREF(on_value);
    Py_XDECREF(on_error);
    Py_XDECREF(promise);
    return status;
}

/* Takes the reference to `function`. `args` has room for `done` after its `count` items. */
static int perform(pnl_stream *stream, operation *self, PyObject *function, PyObject **args,
                   Py_ssize_t count)
{
    bool has_done = self != &reading && pnl_callback_takes(function, count + 1);
    args[count] = has_done ? PyCFunction_New(&self->done, (PyObject *)stream) : NULL;
    PyObject *result =
        !has_done || args[count] ? pnl_callback_call(function, args, count + has_done) : NULL;
    int status = result ? 0 : -1;
    if (result != NULL && (has_done ? PyCoro_CheckExact(result) : pnl_is_awaitable(result)))
        status = follow_awaitable(stream, self, result, has_done);
    else if (result != NULL && !has_done)
        status = self->end(stream, NULL, pnl_given(result) ? result : NULL);
    Py_XDECREF(result);
    Py_XDECREF(args[count]);
    Py_DECREF(function);
    return status;
}

/* 1 with a new reference in `function`, 0 where the stream has none, or -1. */
static int find(pnl_stream *stream, PyObject *name, PyObject **function)
{
    int found = PyObject_GetOptionalAttr((PyObject *)stream, name, function);
    if (*function != Py_None)
        return found;
    Py_CLEAR(*function);
    return 0;
}

static int perform_required(pnl_stream *stream, operation *self, PyObject *name, PyObject **args,
                            Py_ssize_t count)
{
    PyObject *function;
    int found = find(stream, name, &function);
    if (found != 0)
        return found < 0 ? -1 : perform(stream, self, function, args, count);
    return pnl_raise(pnl_error_new(PyExc_NotImplementedError, "ERR_METHOD_NOT_IMPLEMENTED",
                                   "%s has no %U()", Py_TYPE(stream)->tp_name, name));
}

static int user_construct(pnl_stream *stream)
{
    PyObject *args[1];
    return perform_required(stream, &constructing, PNL_NAME(stream, _construct), args, 0);
}

static int user_read(pnl_stream *stream, Py_ssize_t size)
{
    PyObject *args[2] = {PyLong_FromSsize_t(size)};
    int status =
        args[0] ? perform_required(stream, &reading, PNL_NAME(stream, _read), args, 1) : -1;
    Py_XDECREF(args[0]);
    return status;
}

static PyObject *encoding_of(pnl_stream *stream, PyObject *chunk)
{
    return PyBytes_Check(chunk) ? PNL_NAME(stream, buffer) : PNL_NAME(stream, utf8);
}

static int user_write(pnl_stream *stream, PyObject *const *chunks, Py_ssize_t count)
{
    PyObject *function = NULL, *args[3] = {chunks[0], encoding_of(stream, chunks[0])};
    if (!stream->writer.batches)
        return perform_required(stream, &writing, PNL_NAME(stream, _write), args, 2);
    int found = count == 1 ? find(stream, PNL_NAME(stream, _write), &function) : 0;
    if (found != 0)
        return found < 0 ? -1 : perform(stream, &writing, function, args, 2);
    args[0] = pnl_tuple_from(chunks, count);
    int status =
        args[0] ? perform_required(stream, &writing, PNL_NAME(stream, _writev), args, 1) : -1;
    Py_XDECREF(args[0]);
    return status;
}

static int user_final(pnl_stream *stream)
{
    PyObject *function, *args[1];
    int found = find(stream, PNL_NAME(stream, _final), &function);
    if (found <= 0)
        return found < 0 ? -1 : 1;
    return perform(stream, &finalizing, function, args, 0);
}

static int user_transform_final(pnl_stream *stream)
{
    PyObject *function, *args[1];
    int found = find(stream, PNL_NAME(stream, _final), &function);
    if (found <= 0)
        return found < 0 ? -1 : pnl_transform_final(stream);
    return perform(stream, &finalizing_transform, function, args, 0);
}

static int user_destroy(pnl_stream *stream, PyObject *error)
{
    PyObject *function, *args[2] = {error ? error : Py_None};
    int found = find(stream, PNL_NAME(stream, _destroy), &function);
    if (found <= 0)
        return found < 0 ? -1 : pnl_stream_destroyed(stream, error);
    /* Only done(None) swallows the error; merely returning passes it on. */
    operation *self = pnl_callback_takes(function, 2) ? &destroying : &cleaning_up;
    return perform(stream, self, function, args, 1);
}

static int user_transform(pnl_stream *stream, PyObject *chunk)
{
    PyObject *args[3] = {chunk, encoding_of(stream, chunk)};
    return perform_required(stream, &transforming, PNL_NAME(stream, _transform), args, 2);
}

static int user_flush(pnl_stream *stream)
{
    PyObject *function, *args[1];
    int found = find(stream, PNL_NAME(stream, _flush), &function);
    if (found <= 0)
        return found < 0 ? -1 : pnl_transform_flushed(stream, NULL, NULL);
    return perform(stream, &flushing, function, args, 0);
}

static int pass_through(pnl_stream *stream, PyObject *chunk)
{
    PyObject *function, *args[3] = {chunk, encoding_of(stream, chunk)};
    int found = find(stream, PNL_NAME(stream, _transform), &function);
    if (found <= 0)
        return found < 0 ? -1 : end_transform(stream, NULL, chunk);
    return perform(stream, &transforming, function, args, 2);
}

static const pnl_stream_ops plain_ops = {
    .construct = user_construct,
    .read = user_read,
    .write = user_write,
    .final = user_final,
    .destroy = user_destroy,
};

#define TRANSFORM_OPS(function)                                                                    \
    {                                                                                              \
        .construct = user_construct,                                                               \
        .read = pnl_transform_read,                                                                \
        .write = pnl_transform_write,                                                              \
        .final = user_transform_final,                                                             \
        .destroy = user_destroy,                                                                   \
        .transform = function,                                                                     \
        .flush = user_flush,                                                                       \
    }

static const pnl_stream_ops transform_ops = TRANSFORM_OPS(user_transform);
static const pnl_stream_ops pass_through_ops = TRANSFORM_OPS(pass_through);

PyObject *pnl_user_stream_new(PyTypeObject *type, PyObject *Py_UNUSED(args),
                              PyObject *Py_UNUSED(kw))
{
    pnl_state *state = pnl_state_of_type(type);
    pnl_loop *loop = state ? pnl_loop_current(state) : NULL;
    if (loop == NULL)
        return NULL;
    const pnl_stream_ops *ops = &plain_ops;
    if (PyType_IsSubtype(type, state->types.Transform))
        ops = PyType_IsSubtype(type, state->types.PassThrough) ? &pass_through_ops : &transform_ops;
    pnl_sides sides = (PyType_IsSubtype(type, state->types.Readable) ? PNL_READABLE : 0) |
                      (PyType_IsSubtype(type, state->types.Writable) ? PNL_WRITABLE : 0);
    return pnl_stream_new(loop, type, ops, sides);
}

bool pnl_stream_is_users(const pnl_stream *stream)
{
    return stream->ops->construct == user_construct;
}

bool pnl_user_stream_calls(const pnl_stream *stream, const char *name)
{
    bool transforms = stream->ops->transform != NULL;
    if (!pnl_stream_is_users(stream))
        return false;
    if (strcmp(name, "transform") == 0 || strcmp(name, "flush") == 0)
        return transforms;
    if (strcmp(name, "read") == 0)
        return stream->reader.exists && !transforms;
    if (strcmp(name, "write") == 0 || strcmp(name, "writev") == 0)
        return stream->writer.exists && !transforms;
    if (strcmp(name, "final") == 0)
        return stream->writer.exists;
    return strcmp(name, "construct") == 0 || strcmp(name, "destroy") == 0;
}

static int has_function(pnl_stream *stream, PyObject *name)
{
    PyObject *function;
    int found = find(stream, name, &function);
    Py_XDECREF(function);
    return found;
}

int pnl_user_stream_init(pnl_stream *stream, PyObject *args, PyObject *keywords)
{
    if (PyTuple_GET_SIZE(args) > 0) {
        PyErr_Format(PyExc_TypeError, "%s() takes its options as keywords",
                     Py_TYPE(stream)->tp_name);
        return -1;
    }
    if (pnl_stream_check(stream) < 0 || pnl_stream_configure(stream, keywords) < 0)
        return -1;
    if (!pnl_stream_is_users(stream))
        return 0;
    int batches = stream->ops == &plain_ops ? has_function(stream, PNL_NAME(stream, _writev)) : 0;
    int constructs = batches < 0 ? -1 : has_function(stream, PNL_NAME(stream, _construct));
    stream->writer.batches = batches > 0;
    return constructs > 0 ? pnl_stream_construct(stream) : constructs;
}
