/* A transform: each write is finished only once the readable side has room for more. */
#include "faces/node/stream.h"

int pnl_transform_read(pnl_stream *stream, Py_ssize_t Py_UNUSED(size))
{
    if (!stream->transform_held)
        return 0;
    stream->transform_held = false;
    return pnl_writable_written(stream, NULL);
}

static int fail_transform(pnl_stream *stream, PyObject *error)
{
    return pnl_transform_done(stream, error, NULL);
}

int pnl_transform_write(pnl_stream *stream, PyObject *const *chunks, Py_ssize_t Py_UNUSED(count))
{
    stream->length_before_transform = stream->reader.length;
    stream->transforming = true;
    if (stream->ops->transform(stream, chunks[0]) == 0)
        return 0;
    return stream->transforming ? pnl_stream_end_raised(stream, fail_transform) : -1;
}

static int finish_write(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *Py_UNUSED(argument))
{
    return pnl_writable_written((pnl_stream *)target, NULL);
}

int pnl_transform_done(pnl_stream *stream, PyObject *error, PyObject *chunk)
{
    pnl_reader *reader = &stream->reader;
    if (!stream->transforming)
        return pnl_stream_ended_twice(stream, error);
    stream->transforming = false;
    if (error != NULL)
        return pnl_writable_written(stream, error);
    if (chunk != NULL && pnl_readable_push(stream, chunk) < 0)
        return pnl_stream_end_raised(stream, pnl_writable_written);
    if (reader->at_eof)
        return pnl_tick(stream->loop, finish_write, stream, NULL);
    if (stream->writer.ended || reader->length == stream->length_before_transform ||
        reader->length < reader->high_water_mark)
        return pnl_writable_written(stream, NULL);
    stream->transform_held = true;
    return 0;
}

int pnl_transform_flushed(pnl_stream *stream, PyObject *error, PyObject *chunk)
{
    if (!stream->flushing)
        return pnl_stream_ended_twice(stream, error);
    stream->flushing = false;
    if (error == NULL && ((chunk != NULL && pnl_readable_push(stream, chunk) < 0) ||
                          pnl_readable_push(stream, NULL) < 0))
        return pnl_stream_end_raised(stream, pnl_writable_finalized);
    return pnl_writable_finalized(stream, error);
}

int pnl_transform_final(pnl_stream *stream)
{
    stream->flushing = true;
    return stream->ops->flush ? stream->ops->flush(stream)
                              : pnl_transform_flushed(stream, NULL, NULL);
}
