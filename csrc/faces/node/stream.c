/* A stream's life: construction, failure and destruction. */
#include "faces/node/stream.h"

void *pnl_stream_new_unbound(pnl_state *state, PyTypeObject *type, const pnl_stream_ops *ops,
                             pnl_sides sides)
{
    pnl_stream *stream = pnl_emitter_new(state, type);
    if (stream == NULL)
        return NULL;
    stream->emitter.listeners_changed = pnl_readable_listeners_changed;
    stream->ops = ops;
    stream->auto_destroy = stream->emit_close = stream->allow_half_open = true;
    stream->reader.exists = sides & PNL_READABLE;
    stream->reader.in_call = ops->write != pnl_transform_write;
    stream->writer.exists = sides & PNL_WRITABLE;
    stream->reader.high_water_mark = stream->writer.high_water_mark = PNL_HIGH_WATER_MARK;
    return stream;
}

void *pnl_stream_new(pnl_loop *loop, PyTypeObject *type, const pnl_stream_ops *ops, pnl_sides sides)
{
    pnl_stream *stream = pnl_stream_new_unbound(loop->state, type, ops, sides);
    if (stream != NULL)
        stream->loop = (pnl_loop *)Py_NewRef(loop);
    return stream;
}

int pnl_stream_bind(pnl_stream *stream)
{
    pnl_loop *loop = pnl_loop_current(stream->emitter.state);
    if (loop == NULL)
        return -1;
    /* Making the loop runs Python code, during which another thread may have come first. */
    {
        PNL_LOCK_OBJECT(stream);
        if (stream->loop == NULL)
            __atomic_store_n(&stream->loop, (pnl_loop *)Py_NewRef(loop), __ATOMIC_RELEASE);
    }
    return pnl_loop_check(stream->loop);
}

int pnl_stream_traverse(pnl_stream *stream, visitproc visit, void *arg)
{
    for (size_t i = 0; i < stream->reader.chunks.count; i++)
        Py_VISIT(*(PyObject **)pnl_ring_at(&stream->reader.chunks, i, sizeof(PyObject *)));
    for (size_t i = 0; i < stream->writer.queue.count; i++) {
        pnl_queued_write *write = pnl_ring_at(&stream->writer.queue, i, sizeof(*write));
        Py_VISIT(write->chunk);
        Py_VISIT(write->callback);
    }
    Py_VISIT(stream->loop);
    Py_VISIT(stream->error);
    Py_VISIT(stream->reader.decoder);
    Py_VISIT(stream->reader.encoding);
    Py_VISIT(stream->reader.pipes);
    Py_VISIT(stream->writer.callbacks);
    Py_VISIT(stream->writer.end_callbacks);
    Py_VISIT(stream->writer.drained);
    return pnl_emitter_traverse(&stream->emitter, visit, arg);
}

int pnl_stream_clear(pnl_stream *stream)
{
    if (stream->reader.chunks.items != NULL)
        pnl_chunks_clear(&stream->reader);
    for (pnl_queued_write write; pnl_ring_shift(&stream->writer.queue, &write, sizeof(write));) {
        Py_DECREF(write.chunk);
        Py_XDECREF(write.callback);
    }
    if (stream->writer.queue.items != NULL)
        pnl_ring_free(&stream->writer.queue);
    Py_CLEAR(stream->error);
    Py_CLEAR(stream->reader.decoder);
    Py_CLEAR(stream->reader.encoding);
    Py_CLEAR(stream->reader.pipes);
    Py_CLEAR(stream->writer.callbacks);
    Py_CLEAR(stream->writer.end_callbacks);
    Py_CLEAR(stream->writer.encoding);
    Py_CLEAR(stream->writer.drained);
    pnl_emitter_clear(&stream->emitter);
    Py_CLEAR(stream->loop);
    return 0;
}

int pnl_stream_end_raised(pnl_stream *stream, int (*end)(pnl_stream *, PyObject *))
{
    if (pnl_is_exit(PyErr_Occurred()))
        return -1;
    PyObject *error = PyErr_GetRaisedException();
    int status = end(stream, error);
    Py_DECREF(error);
    return status;
}

int pnl_stream_misused(pnl_stream *stream, const char *code, const char *message)
{
    pnl_raise(pnl_error_new(PyExc_RuntimeError, code, "%s", message));
    return pnl_stream_end_raised(stream, pnl_stream_fail);
}

int pnl_stream_ended_twice(pnl_stream *stream, PyObject *error)
{
    if (error != NULL)
        return pnl_stream_fail(stream, error);
    return pnl_stream_misused(stream, "ERR_MULTIPLE_CALLBACK", "done() was called twice");
}

static void remember(pnl_stream *stream, PyObject *error)
{
    if (stream->error == NULL)
        stream->error = Py_XNewRef(error);
}

static int emit_error(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *error)
{
    pnl_stream *stream = (pnl_stream *)target;
    if (stream->error_emitted)
        return 0;
    stream->error_emitted = true;
    if (stream->quiet_errors && pnl_listener_count(stream, PNL_NAME(stream, error)) == 0)
        return 0;
    return pnl_notify(stream, PNL_NAME(stream, error), error);
}

static int emit_close(pnl_loop *loop, PyObject *target, PyObject *error)
{
    pnl_stream *stream = (pnl_stream *)target;
    /* A program that survives the error still waits for the close. */
    if (error != NULL && emit_error(loop, target, error) < 0) {
        pnl_report(loop);
        return pnl_tick(loop, emit_close, stream, NULL);
    }
    stream->close_emitted = true;
    PyObject *had_error = stream->error ? Py_True : Py_False;
    if (!stream->emit_close)
        return 0;
    return pnl_notify(stream, PNL_NAME(stream, close), stream->is_socket ? had_error : NULL);
}

int pnl_stream_destroyed(pnl_stream *stream, PyObject *error)
{
    if (!stream->destroying)
        return 0;
    stream->destroying = false;
    stream->closed = true;
    remember(stream, error);
    return pnl_tick(stream->loop, emit_close, stream, error);
}

static int run_destroy(pnl_stream *stream, PyObject *error)
{
    stream->destroying = true;
    if (stream->ops->destroy == NULL)
        return pnl_stream_destroyed(stream, error);
    if (stream->ops->destroy(stream, error) == 0)
        return 0;
    return stream->destroying ? pnl_stream_end_raised(stream, pnl_stream_destroyed) : -1;
}

int pnl_stream_destroy(pnl_stream *stream, PyObject *error)
{
    if (stream->destroyed)
        return 0;
    remember(stream, error);
    stream->destroyed = true;
    if (pnl_writable_abort(stream) < 0)
        return -1;
    return stream->constructing ? 0 : run_destroy(stream, error);
}

static int fail(pnl_stream *stream, PyObject *error, bool now)
{
    if (stream->destroyed || stream->auto_destroy)
        return pnl_stream_destroy(stream, error);
    remember(stream, error);
    if (pnl_writable_reject_drain(stream) < 0)
        return -1;
    return now ? emit_error(stream->loop, (PyObject *)stream, error)
               : pnl_tick(stream->loop, emit_error, stream, error);
}

int pnl_stream_fail(pnl_stream *stream, PyObject *error)
{
    return fail(stream, error, false);
}

int pnl_stream_fail_now(pnl_stream *stream, PyObject *error)
{
    return fail(stream, error, true);
}

int pnl_stream_abandon(pnl_stream *stream)
{
    if (stream->destroyed)
        return 0;
    return stream->ops->abandon ? stream->ops->abandon(stream) : pnl_stream_destroy(stream, NULL);
}

int pnl_stream_side_done(pnl_stream *stream)
{
    if (!stream->auto_destroy || (stream->reader.exists && !stream->reader.end_emitted) ||
        (stream->writer.exists && !stream->writer.finished))
        return 0;
    return pnl_stream_destroy(stream, NULL);
}

static int after_construct(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *error)
{
    pnl_stream *stream = (pnl_stream *)target;
    stream->constructing = false;
    stream->constructed = true;
    if (stream->destroyed)
        return run_destroy(stream, stream->error ? stream->error : error);
    if (error != NULL)
        return pnl_stream_fail(stream, error);
    if (stream->reader.wants_notice && pnl_readable_fill_later(stream) < 0)
        return -1;
    return pnl_writable_begin(stream);
}

int pnl_stream_constructed(pnl_stream *stream, PyObject *error)
{
    if (!stream->construct_called)
        return pnl_stream_ended_twice(stream, error);
    stream->construct_called = false;
    return pnl_tick(stream->loop, after_construct, stream, error);
}

static int run_construct(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *Py_UNUSED(argument))
{
    pnl_stream *stream = (pnl_stream *)target;
    stream->construct_called = true;
    if (stream->ops->construct(stream) == 0)
        return 0;
    return stream->construct_called ? pnl_stream_end_raised(stream, pnl_stream_constructed) : -1;
}

int pnl_stream_construct(pnl_stream *stream)
{
    if (stream->constructing || stream->constructed || stream->destroyed ||
        stream->ops->construct == NULL)
        return 0;
    stream->constructing = true;
    return pnl_tick(stream->loop, run_construct, stream, NULL);
}
