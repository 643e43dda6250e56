/* The writable side: one write in flight, a queue behind it, back-pressure, and the finish. */
#include "faces/node/stream.h"

static int try_finish(pnl_stream *stream);

PyObject *pnl_stream_chunk(pnl_stream *stream, PyObject *value, PyObject *encoding)
{
    pnl_writer *writer = &stream->writer;
    if (value == Py_None) {
        pnl_chunk_refuse_none();
        return NULL;
    }
    if (writer->object_mode || (writer->keeps_strings && PyUnicode_Check(value)))
        return Py_NewRef(value);
    encoding = pnl_given(encoding) ? encoding : writer->encoding;
    return pnl_chunk_encode(value, encoding);
}

static int add_callback(PyObject **list, PyObject *callback)
{
    if (callback == NULL)
        return 0;
    if (*list == NULL) {
        PyObject *empty = PyList_New(0);
        if (empty == NULL)
            return -1;
        Py_XSETREF(*list, empty);
    }
    return PyList_Append(*list, callback);
}

static PyObject *take_list(PyObject **list)
{
    PyObject *taken = *list;
    *list = NULL;
    return taken;
}

/* A callback need not take the error, since the stream emits it too. */
static int call_back(pnl_loop *loop, PyObject *callback, PyObject *error)
{
    error = error ? error : Py_None;
    return pnl_callback_run(loop->state, callback, &error, 1);
}

/* One callback's exception must not stall the stream, or keep the others waiting. */
static void call_all(pnl_stream *stream, PyObject *callbacks, PyObject *error)
{
    for (Py_ssize_t i = 0; callbacks != NULL && i < PyList_GET_SIZE(callbacks); i++) {
        if (stream->loop->halt == NULL &&
            call_back(stream->loop, PyList_GET_ITEM(callbacks, i), error) < 0)
            pnl_report(stream->loop);
    }
}

static void call_end_callbacks(pnl_stream *stream, PyObject *error)
{
    PyObject *callbacks = take_list(&stream->writer.end_callbacks);
    call_all(stream, callbacks, error);
    Py_XDECREF(callbacks);
}

static PyObject *destroyed_error(pnl_stream *stream)
{
    if (stream->error != NULL)
        return Py_NewRef(stream->error);
    return pnl_error_new(PyExc_BrokenPipeError, "ERR_STREAM_DESTROYED", "the stream is closed");
}

static int settle_drained(pnl_stream *stream, PyObject *error)
{
    pnl_promise *promise = stream->writer.drained;
    if (promise == NULL)
        return 0;
    stream->writer.drained = NULL;
    int status = error ? pnl_promise_reject(promise, error) : pnl_promise_fulfill(promise, Py_None);
    Py_DECREF(promise);
    return status;
}

/* Fails every queued write, and end(). A write in flight does this again when it ends. */
static int fail_queue(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *Py_UNUSED(argument))
{
    pnl_stream *stream = (pnl_stream *)target;
    pnl_writer *writer = &stream->writer;
    if (writer->writing || (writer->queue.count == 0 && writer->end_callbacks == NULL))
        return 0;
    PyObject *error = destroyed_error(stream), *callbacks = NULL;
    int status = error ? 0 : -1;
    for (pnl_queued_write write;
         status == 0 && pnl_ring_shift(&writer->queue, &write, sizeof(write));) {
        writer->length -= pnl_chunk_length(writer->object_mode, write.chunk);
        status = add_callback(&callbacks, write.callback);
        Py_DECREF(write.chunk);
        Py_XDECREF(write.callback);
    }
    if (status == 0) {
        call_all(stream, callbacks, error);
        call_end_callbacks(stream, error);
    }
    Py_XDECREF(callbacks);
    Py_XDECREF(error);
    return status;
}

int pnl_writable_reject_drain(pnl_stream *stream)
{
    if (stream->writer.drained == NULL)
        return 0;
    PyObject *error = destroyed_error(stream);
    int status = error ? settle_drained(stream, error) : -1;
    Py_XDECREF(error);
    return status;
}

int pnl_writable_abort(pnl_stream *stream)
{
    if (pnl_writable_reject_drain(stream) < 0)
        return -1;
    if (stream->writer.queue.count == 0 && stream->writer.end_callbacks == NULL)
        return 0;
    return pnl_tick(stream->loop, fail_queue, stream, NULL);
}

static int start_write(pnl_stream *stream, PyObject *const *chunks, Py_ssize_t count)
{
    pnl_writer *writer = &stream->writer;
    writer->in_flight = 0;
    for (Py_ssize_t i = 0; i < count; i++)
        writer->in_flight += pnl_chunk_length(writer->object_mode, chunks[i]);
    writer->writing = writer->in_call = true;
    writer->unreported++;
    int status = stream->ops->write(stream, chunks, count);
    if (status < 0 && (writer->writing || !stream->destroyed))
        status = pnl_stream_end_raised(stream, pnl_writable_written);
    writer->in_call = false;
    return status;
}

static int write_queued(pnl_stream *stream)
{
    pnl_writer *writer = &stream->writer;
    Py_ssize_t count = writer->batches ? (Py_ssize_t)writer->queue.count : 1, taken = 0;
    PyObject *one, **chunks = count > 1 ? PyMem_New(PyObject *, count) : &one;
    if (chunks == NULL) {
        PyErr_NoMemory();
        return -1;
    }
    int status = 0;
    for (pnl_queued_write write;
         status == 0 && taken < count && pnl_ring_shift(&writer->queue, &write, sizeof(write));) {
        chunks[taken++] = write.chunk;
        status = add_callback(&writer->callbacks, write.callback);
        Py_XDECREF(write.callback);
    }
    if (status == 0)
        status = start_write(stream, chunks, taken);
    while (taken > 0)
        Py_DECREF(chunks[--taken]);
    if (chunks != &one)
        PyMem_Free(chunks);
    return status;
}

static bool must_queue(const pnl_stream *stream)
{
    return stream->writer.writing || stream->writer.corks > 0 || stream->constructing ||
           stream->error != NULL || stream->destroyed;
}

static int empty_queue(pnl_stream *stream)
{
    pnl_writer *writer = &stream->writer;
    if (writer->emptying)
        return 0;
    writer->emptying = true;
    int status = 0;
    while (status == 0 && writer->queue.count > 0 && !must_queue(stream))
        status = write_queued(stream);
    writer->emptying = false;
    return status;
}

int pnl_writable_proceed(pnl_stream *stream)
{
    return empty_queue(stream) < 0 ? -1 : try_finish(stream);
}

static int report_written(pnl_loop *loop, PyObject *target, PyObject *callbacks)
{
    pnl_stream *stream = (pnl_stream *)target;
    pnl_writer *writer = &stream->writer;
    writer->report_queued = false;
    if (writer->needs_drain && writer->length == 0 && !writer->ending && !stream->destroyed) {
        writer->needs_drain = false;
        if (settle_drained(stream, NULL) < 0 ||
            pnl_notify(stream, PNL_NAME(stream, drain), NULL) < 0)
            pnl_report(loop);
    }
    writer->unreported--;
    call_all(stream, callbacks, NULL);
    return stream->destroyed ? fail_queue(loop, target, NULL) : try_finish(stream);
}

static int report_failed(pnl_stream *stream, PyObject *callbacks, PyObject *error)
{
    stream->writer.unreported--;
    call_all(stream, callbacks, error);
    if (fail_queue(stream->loop, (PyObject *)stream, NULL) < 0)
        return -1;
    return pnl_stream_fail_now(stream, stream->error);
}

static int failure_due(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *callbacks)
{
    pnl_stream *stream = (pnl_stream *)target;
    return report_failed(stream, callbacks, stream->error);
}

/* A write that ends inside write() is reported a tick later, and only if anybody could tell. */
static int report_later(pnl_stream *stream, PyObject *callbacks)
{
    pnl_writer *writer = &stream->writer;
    bool observable = writer->object_mode || (writer->needs_drain && writer->length == 0);
    if (callbacks != NULL || (observable && !writer->report_queued)) {
        writer->report_queued = true;
        return pnl_tick(stream->loop, report_written, stream, callbacks);
    }
    writer->unreported--;
    return try_finish(stream);
}

int pnl_writable_written(pnl_stream *stream, PyObject *error)
{
    pnl_writer *writer = &stream->writer;
    if (!writer->writing)
        return pnl_stream_ended_twice(stream, error);
    bool in_call = writer->in_call;
    PyObject *callbacks = take_list(&writer->callbacks);
    writer->writing = false;
    writer->length -= writer->in_flight;
    int status;
    if (error != NULL) {
        if (stream->error == NULL)
            stream->error = Py_NewRef(error);
        status = in_call ? pnl_tick(stream->loop, failure_due, stream, callbacks)
                         : report_failed(stream, callbacks, error);
    } else if ((status = empty_queue(stream)) == 0) {
        status = in_call ? report_later(stream, callbacks)
                         : report_written(stream->loop, (PyObject *)stream, callbacks);
    }
    Py_XDECREF(callbacks);
    return status;
}

/* Node drops such a write silently once the stream has closed. If the program itself closed it and
   no callback would hear of the loss, we raise. */
static int refuse_write(pnl_stream *stream, PyObject *callback, bool last)
{
    PyObject *error =
        stream->writer.ending
            ? pnl_error_new(PyExc_RuntimeError, "ERR_STREAM_WRITE_AFTER_END", "write after end")
            : pnl_error_new(PyExc_BrokenPipeError, "ERR_STREAM_DESTROYED", "write after destroy");
    if (error == NULL)
        return -1;
    if (callback == NULL && stream->destroyed && stream->error == NULL &&
        (stream->writer.ending || stream->destroyed_by_user))
        return pnl_raise(error);
    /* The callback of write() comes before the "error" event, and that of end() after it. */
    int status = last ? pnl_stream_fail(stream, error) : 0;
    if (status == 0 && callback != NULL)
        status = pnl_tick(stream->loop, call_back, callback, error);
    if (status == 0 && !last)
        status = pnl_stream_fail(stream, error);
    Py_DECREF(error);
    return status;
}

static int accept_chunk(pnl_stream *stream, PyObject *chunk, PyObject *callback)
{
    pnl_writer *writer = &stream->writer;
    Py_ssize_t length = pnl_chunk_length(writer->object_mode, chunk);
    if (!must_queue(stream) && writer->queue.count == 0) {
        if (add_callback(&writer->callbacks, callback) < 0)
            return -1;
        writer->length += length;
        return start_write(stream, &chunk, 1);
    }
    pnl_queued_write *write = pnl_ring_push(&writer->queue, sizeof(*write));
    if (write == NULL)
        return -1;
    *write = (pnl_queued_write){Py_NewRef(chunk), Py_XNewRef(callback)};
    writer->length += length;
    return empty_queue(stream);
}

/* Whether more is wanted. */
static int write_chunk(pnl_stream *stream, PyObject *chunk, PyObject *callback)
{
    pnl_writer *writer = &stream->writer;
    if (accept_chunk(stream, chunk, callback) < 0)
        return -1;
    bool has_room = writer->length < writer->high_water_mark || writer->length == 0;
    writer->needs_drain |= !has_room;
    return has_room && !stream->destroyed && stream->error == NULL;
}

/* 1 if the call is to do nothing; its callback is then told that the stream is closed. */
static int admit(pnl_stream *stream, PyObject *chunk, bool last, PyObject *callback)
{
    int verdict = stream->ops->admit ? stream->ops->admit(stream, chunk, last) : 0;
    if (verdict <= 0 || callback == NULL)
        return verdict;
    PyObject *error = destroyed_error(stream);
    int status = error ? pnl_tick(stream->loop, call_back, callback, error) : -1;
    Py_XDECREF(error);
    return status < 0 ? -1 : 1;
}

int pnl_writable_write(pnl_stream *stream, PyObject *chunk, PyObject *callback)
{
    pnl_writer *writer = &stream->writer;
    int verdict = admit(stream, chunk, false, callback);
    if (verdict != 0)
        return verdict < 0 ? -1 : 0;
    if (writer->ending || stream->destroyed)
        return refuse_write(stream, callback, false);
    return write_chunk(stream, chunk, callback);
}

static bool can_finish(const pnl_stream *stream)
{
    const pnl_writer *writer = &stream->writer;
    return writer->ending && !writer->finished && !must_queue(stream) && !writer->emptying &&
           writer->queue.count == 0;
}

static int finish(pnl_loop *loop, PyObject *target, PyObject *Py_UNUSED(argument))
{
    pnl_stream *stream = (pnl_stream *)target;
    stream->writer.unreported--;
    stream->writer.finished = true;
    if (settle_drained(stream, NULL) < 0 ||
        (stream->ops->finished != NULL && stream->ops->finished(stream) < 0))
        pnl_report(loop);
    call_end_callbacks(stream, NULL);
    if (pnl_notify(stream, PNL_NAME(stream, finish), NULL) < 0)
        pnl_report(loop);
    return pnl_stream_side_done(stream);
}

static int finish_unless_broken(pnl_loop *loop, PyObject *target, PyObject *argument)
{
    pnl_stream *stream = (pnl_stream *)target;
    if (can_finish(stream))
        return finish(loop, target, argument);
    stream->writer.unreported--;
    return 0;
}

static int prefinish(pnl_stream *stream)
{
    stream->writer.prefinished = true;
    return pnl_notify(stream, PNL_NAME(stream, prefinish), NULL);
}

int pnl_writable_finalized(pnl_stream *stream, PyObject *error)
{
    pnl_writer *writer = &stream->writer;
    if (!writer->finalizing)
        return pnl_stream_ended_twice(stream, error);
    writer->finalizing = false;
    if (error != NULL) {
        call_end_callbacks(stream, error);
        return pnl_stream_fail(stream, error);
    }
    if (!can_finish(stream))
        return 0;
    return prefinish(stream) < 0 ? -1 : pnl_tick(stream->loop, finish, stream, NULL);
}

static int run_final(pnl_stream *stream)
{
    pnl_writer *writer = &stream->writer;
    writer->final_called = writer->finalizing = true;
    writer->unreported++;
    int status = stream->ops->final ? stream->ops->final(stream) : 1;
    if (status < 0 && writer->finalizing)
        return pnl_stream_end_raised(stream, pnl_writable_finalized);
    if (status <= 0)
        return status;
    writer->finalizing = false;
    writer->unreported--;
    return prefinish(stream);
}

/* 1 if "finish" is due, which then counts as unreported. */
static int approach_finish(pnl_stream *stream)
{
    if (!can_finish(stream))
        return 0;
    if (!stream->writer.final_called && run_final(stream) < 0)
        return -1;
    if (stream->writer.unreported > 0)
        return 0;
    stream->writer.unreported++;
    return 1;
}

static int try_finish(pnl_stream *stream)
{
    int due = approach_finish(stream);
    return due > 0 ? pnl_tick(stream->loop, finish_unless_broken, stream, NULL) : due;
}

int pnl_writable_begin(pnl_stream *stream)
{
    int due = empty_queue(stream) < 0 ? -1 : approach_finish(stream);
    return due > 0 ? finish_unless_broken(stream->loop, (PyObject *)stream, NULL) : due;
}

static int wait_for_finish(pnl_stream *stream, PyObject *callback)
{
    if (!stream->writer.finished && !stream->destroyed && stream->error == NULL)
        return add_callback(&stream->writer.end_callbacks, callback);
    PyObject *error = stream->writer.finished
                          ? pnl_error_new(PyExc_RuntimeError, "ERR_STREAM_ALREADY_FINISHED",
                                          "end() after the stream has finished")
                          : destroyed_error(stream);
    int status = error ? pnl_tick(stream->loop, call_back, callback, error) : -1;
    Py_XDECREF(error);
    return status;
}

int pnl_writable_end(pnl_stream *stream, PyObject *chunk, PyObject *callback)
{
    pnl_writer *writer = &stream->writer;
    int verdict = admit(stream, chunk, true, callback);
    if (verdict != 0)
        return verdict < 0 ? -1 : 0;
    if (chunk != NULL && (writer->ending || stream->destroyed))
        return refuse_write(stream, callback, true);
    if (chunk != NULL && write_chunk(stream, chunk, NULL) < 0)
        return -1;
    writer->corks = 0;
    if (empty_queue(stream) < 0)
        return -1;
    writer->ending |= stream->error == NULL;
    int status = try_finish(stream);
    writer->ended = writer->ending;
    if (status < 0)
        return -1;
    return callback ? wait_for_finish(stream, callback) : 0;
}

PyObject *pnl_writable_drain(pnl_stream *stream)
{
    pnl_writer *writer = &stream->writer;
    if (writer->drained == NULL) {
        pnl_promise *promise = pnl_promise_new(stream->loop);
        if (promise == NULL)
            return NULL;
        /* The stream reports its own error, so one that nobody awaits is not unhandled. */
        promise->handled = true;
        Py_XSETREF(writer->drained, promise);
    }
    PyObject *promise = Py_NewRef(writer->drained);
    int status = 0;
    if (!writer->finished && (stream->destroyed || stream->error != NULL))
        status = pnl_writable_reject_drain(stream);
    else if (writer->finished || !(writer->needs_drain || writer->ending))
        status = settle_drained(stream, NULL);
    if (status < 0)
        Py_CLEAR(promise);
    return promise;
}

int pnl_writable_cancel(pnl_stream *stream)
{
    if (!stream->writer.writing)
        return 0;
    PyObject *error = destroyed_error(stream);
    int status = error ? pnl_writable_written(stream, error) : -1;
    Py_XDECREF(error);
    return status;
}
