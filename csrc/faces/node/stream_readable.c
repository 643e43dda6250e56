/* The readable side: paused and flowing reads, read-ahead to the high-water mark, and the end. */
#include "base/import.h"
#include "faces/node/stream.h"

#define UNSPECIFIED (-1)
/* A source that answers at once asks for a notice with each chunk, and no tick runs until it has
   ended. Those past the first few tell nothing new, and would take memory without bound. */
#define MOST_NOTICES_QUEUED 32

static bool is_broken(const pnl_stream *stream)
{
    return stream->destroyed || stream->error != NULL;
}

static bool wants_more(const pnl_reader *reader)
{
    return !reader->at_eof && (reader->length < reader->high_water_mark || reader->length == 0);
}

int pnl_readable_prod(pnl_stream *stream)
{
    return pnl_discard(pnl_readable_read(stream, 0));
}

static int flow(pnl_stream *stream)
{
    for (bool more = true; more && stream->reader.flow == PNL_FLOWING;) {
        PyObject *chunk = pnl_readable_read(stream, UNSPECIFIED);
        more = chunk != Py_None;
        if (pnl_discard(chunk) < 0)
            return -1;
    }
    return 0;
}

static int give_notice(pnl_stream *stream)
{
    pnl_reader *reader = &stream->reader;
    if (!is_broken(stream) && (reader->length > 0 || reader->at_eof)) {
        int status = pnl_notify(stream, PNL_NAME(stream, readable), NULL);
        reader->notice_given = false;
        if (status < 0)
            return -1;
    }
    if (reader->flow != PNL_FLOWING && !reader->at_eof && reader->length <= reader->high_water_mark)
        reader->wants_notice = true;
    return flow(stream);
}

static int notice_due(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *Py_UNUSED(argument))
{
    pnl_stream *stream = (pnl_stream *)target;
    stream->reader.notices_queued--;
    return give_notice(stream);
}

static int give_notice_later(pnl_stream *stream)
{
    pnl_reader *reader = &stream->reader;
    bool needless = reader->notice_given || reader->notices_queued == MOST_NOTICES_QUEUED;
    reader->wants_notice = false;
    reader->notice_given = true;
    if (needless)
        return 0;
    reader->notices_queued++;
    return pnl_tick(stream->loop, notice_due, stream, NULL);
}

static int fill(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *Py_UNUSED(argument))
{
    pnl_stream *stream = (pnl_stream *)target;
    pnl_reader *reader = &stream->reader;
    int status = 0;
    for (Py_ssize_t before = -1; status == 0 && before != reader->length;) {
        before = reader->length;
        bool starved = reader->flow == PNL_FLOWING && reader->length == 0;
        if (!reader->fetching && !reader->at_eof && (before < reader->high_water_mark || starved))
            status = pnl_readable_prod(stream);
    }
    reader->fill_queued = false;
    return status;
}

int pnl_readable_fill_later(pnl_stream *stream)
{
    if (stream->reader.fill_queued || stream->reader.fetching || stream->constructing)
        return 0;
    stream->reader.fill_queued = true;
    return pnl_tick(stream->loop, fill, stream, NULL);
}

static int end_writer(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *Py_UNUSED(argument))
{
    pnl_stream *stream = (pnl_stream *)target;
    return pnl_writable_is_open(stream) ? pnl_writable_end(stream, NULL, NULL) : 0;
}

static int emit_end(pnl_loop *loop, PyObject *target, PyObject *Py_UNUSED(argument))
{
    pnl_stream *stream = (pnl_stream *)target;
    pnl_reader *reader = &stream->reader;
    reader->end_queued = false;
    if (stream->error || stream->close_emitted || reader->end_emitted || reader->length > 0)
        return 0;
    reader->end_emitted = true;
    /* A listener's error must not keep the stream's resource open. */
    if (pnl_notify(stream, PNL_NAME(stream, end), NULL) < 0)
        pnl_report(loop);
    if (!stream->allow_half_open && pnl_writable_is_open(stream))
        return pnl_tick(loop, end_writer, stream, NULL);
    return pnl_stream_side_done(stream);
}

static int end_later(pnl_stream *stream)
{
    if (stream->reader.end_emitted || stream->reader.end_queued)
        return 0;
    stream->reader.end_queued = true;
    return pnl_tick(stream->loop, emit_end, stream, NULL);
}

static int go_on_flowing(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *Py_UNUSED(argument))
{
    return is_broken((pnl_stream *)target) ? 0 : flow((pnl_stream *)target);
}

/* A program that survives a listener's exception still gets the chunks after it. */
static int emit_data(pnl_stream *stream, PyObject *chunk)
{
    stream->reader.did_read = true;
    if (pnl_notify(stream, PNL_NAME(stream, data), chunk) == 0)
        return 0;
    PyObject *error = PyErr_GetRaisedException();
    if (pnl_tick(stream->loop, go_on_flowing, stream, NULL) < 0)
        PyErr_Clear();
    PyErr_SetRaisedException(error);
    return -1;
}

static int deliver(pnl_stream *stream, PyObject *chunk, bool in_front)
{
    pnl_reader *reader = &stream->reader;
    int status = 0;
    if (reader->flow == PNL_FLOWING && reader->has_data_listener && !reader->in_call &&
        reader->length == 0)
        status = emit_data(stream, chunk);
    else if (pnl_chunks_add(reader, chunk, in_front) < 0) /* it must not go on with a gap */
        return pnl_stream_end_raised(stream, pnl_stream_fail);
    else if (reader->wants_notice)
        status = give_notice_later(stream);
    return status < 0 ? -1 : pnl_readable_fill_later(stream);
}

static PyObject *decode(pnl_stream *stream, PyObject *chunk, bool last)
{
    PyObject *decoder = Py_NewRef(stream->reader.decoder);
    PyObject *text = chunk ? PyObject_CallMethodOneArg(decoder, PNL_NAME(stream, decode), chunk)
                           : PyUnicode_New(0, 0);
    if (text != NULL && last)
        PyUnicode_AppendAndDel(&text, PyObject_CallMethod(decoder, "decode", "yO", "", Py_True));
    Py_DECREF(decoder);
    return text;
}

/* Buffers what the decoder gives for `chunk`, which may be NULL. */
static int add_decoded(pnl_stream *stream, PyObject *chunk, bool last)
{
    PyObject *text = decode(stream, chunk, last);
    int status = text ? 0 : -1;
    if (text != NULL && pnl_chunk_length(false, text) > 0)
        status = pnl_chunks_add(&stream->reader, text, false);
    Py_XDECREF(text);
    return status;
}

static int reach_eof(pnl_stream *stream)
{
    pnl_reader *reader = &stream->reader;
    reader->fetching = false;
    if (reader->at_eof)
        return 0;
    if (reader->decoder != NULL && add_decoded(stream, NULL, true) < 0)
        return pnl_stream_end_raised(stream, pnl_stream_fail);
    reader->at_eof = true;
    if (!reader->in_call) {
        reader->wants_notice = false;
        reader->notice_given = true;
        return give_notice(stream);
    }
    if (reader->flow == PNL_FLOWING || reader->wants_notice || reader->has_readable_listener)
        return give_notice_later(stream);
    reader->eof_unannounced = true;
    return 0;
}

static bool is_empty(const pnl_reader *reader, PyObject *chunk)
{
    return pnl_chunk_length(reader->object_mode, chunk) == 0;
}

int pnl_readable_push(pnl_stream *stream, PyObject *chunk)
{
    pnl_reader *reader = &stream->reader;
    if (chunk == NULL)
        return reach_eof(stream);
    if (!is_empty(reader, chunk)) {
        if (reader->at_eof)
            return pnl_stream_misused(stream, "ERR_STREAM_PUSH_AFTER_EOF", "push() after the end");
        if (is_broken(stream))
            return 0;
    }
    reader->fetching = false;
    chunk =
        reader->decoder && PyBytes_Check(chunk) ? decode(stream, chunk, false) : Py_NewRef(chunk);
    if (chunk == NULL) /* A peer's bytes may fail its stream, but not the program. */
        return pnl_stream_end_raised(stream, pnl_stream_fail);
    int status =
        is_empty(reader, chunk) ? pnl_readable_fill_later(stream) : deliver(stream, chunk, false);
    Py_DECREF(chunk);
    return status < 0 ? -1 : wants_more(reader);
}

int pnl_readable_push_bytes(pnl_stream *stream, const char *data, size_t size)
{
    PyObject *chunk = PyBytes_FromStringAndSize(data, (Py_ssize_t)size);
    int status = chunk ? pnl_readable_push(stream, chunk) : -1;
    Py_XDECREF(chunk);
    return status;
}

int pnl_readable_unshift(pnl_stream *stream, PyObject *chunk)
{
    pnl_reader *reader = &stream->reader;
    if (chunk == NULL)
        return reach_eof(stream);
    if (is_empty(reader, chunk))
        return wants_more(reader);
    if (reader->end_emitted)
        return pnl_stream_misused(stream, "ERR_STREAM_UNSHIFT_AFTER_END_EVENT",
                                  "unshift() after the 'end' event");
    if (is_broken(stream))
        return 0;
    return deliver(stream, chunk, true) < 0 ? -1 : wants_more(reader);
}

/* How much read(size) can give now. */
static Py_ssize_t available(const pnl_reader *reader, Py_ssize_t size)
{
    if (size == 0 || reader->length == 0)
        return 0;
    if (reader->object_mode)
        return 1;
    if (size == UNSPECIFIED) {
        bool joins = reader->decoder != NULL && reader->flow != PNL_FLOWING;
        return joins ? reader->length : pnl_chunks_first_length(reader);
    }
    if (size <= reader->length)
        return size;
    return reader->at_eof ? reader->length : 0;
}

static int fetch(pnl_stream *stream)
{
    pnl_reader *reader = &stream->reader;
    reader->fetching = reader->in_call = true;
    reader->wants_notice |= reader->length == 0;
    int status = stream->ops->read ? stream->ops->read(stream, reader->high_water_mark) : 0;
    if (status < 0)
        status = pnl_stream_end_raised(stream, pnl_stream_fail);
    reader->in_call = false;
    return status;
}

static bool should_fetch(const pnl_stream *stream, Py_ssize_t taking)
{
    const pnl_reader *reader = &stream->reader;
    if (reader->fetching || reader->at_eof || stream->constructing || is_broken(stream))
        return false;
    return reader->wants_notice || reader->length == 0 ||
           reader->length - taking < reader->high_water_mark;
}

static PyObject *none_unless_failed(int status)
{
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static Py_ssize_t power_of_two_from(Py_ssize_t least)
{
    Py_ssize_t power = 1;
    while (power < least && power <= PY_SSIZE_T_MAX / 2)
        power *= 2;
    return power;
}

PyObject *pnl_readable_read(pnl_stream *stream, Py_ssize_t size)
{
    pnl_reader *reader = &stream->reader;
    if (size > reader->high_water_mark)
        reader->high_water_mark = power_of_two_from(size);
    if (size != 0)
        reader->notice_given = reader->eof_unannounced = false;
    if (reader->at_eof && reader->length == 0)
        return none_unless_failed(end_later(stream));
    if (size == 0 && reader->wants_notice && !wants_more(reader))
        return none_unless_failed(give_notice_later(stream));
    if (size == 0 && reader->at_eof)
        Py_RETURN_NONE;
    if (should_fetch(stream, available(reader, size)) && fetch(stream) < 0)
        return NULL;

    Py_ssize_t taking = available(reader, size);
    PyObject *chunk = taking > 0 ? pnl_chunks_take(reader, taking) : Py_NewRef(Py_None);
    if (chunk == NULL)
        return NULL;
    if ((taking == 0 && reader->length <= reader->high_water_mark) ||
        (reader->length == 0 && !reader->at_eof))
        reader->wants_notice = true;
    if ((reader->length == 0 && reader->at_eof && size != taking && end_later(stream) < 0) ||
        (taking > 0 && !stream->error_emitted && !stream->close_emitted &&
         emit_data(stream, chunk) < 0))
        Py_CLEAR(chunk);
    return chunk;
}

static int start_flowing(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *Py_UNUSED(argument))
{
    pnl_stream *stream = (pnl_stream *)target;
    pnl_reader *reader = &stream->reader;
    int status = reader->fetching ? 0 : pnl_readable_prod(stream);
    reader->resume_queued = false;
    if (status < 0 || pnl_notify(stream, PNL_NAME(stream, resume), NULL) < 0 || flow(stream) < 0)
        return -1;
    return reader->flow == PNL_FLOWING && !reader->fetching ? pnl_readable_prod(stream) : 0;
}

int pnl_readable_resume(pnl_stream *stream)
{
    pnl_reader *reader = &stream->reader;
    if (stream->destroyed)
        return 0;
    reader->paused_by_user = false;
    reader->resumed_by_user = true;
    if (reader->flow == PNL_FLOWING)
        return 0;
    reader->flow = reader->has_readable_listener ? PNL_PAUSED : PNL_FLOWING;
    if (reader->resume_queued)
        return 0;
    reader->resume_queued = true;
    return pnl_tick(stream->loop, start_flowing, stream, NULL);
}

int pnl_readable_pause(pnl_stream *stream)
{
    pnl_reader *reader = &stream->reader;
    if (stream->destroyed)
        return 0;
    bool changes = reader->flow != PNL_PAUSED;
    reader->flow = PNL_PAUSED;
    reader->paused_by_user = true;
    reader->resumed_by_user = false;
    return changes ? pnl_notify(stream, PNL_NAME(stream, pause), NULL) : 0;
}

int pnl_readable_set_encoding(pnl_stream *stream, PyObject *encoding)
{
    pnl_reader *reader = &stream->reader;
    /* A new decoder would lose the part of a character that this one holds. */
    if (reader->encoding != NULL && PyUnicode_CheckExact(encoding) &&
        PyUnicode_Compare(reader->encoding, encoding) == 0)
        return 0;
    PyObject *decoder = pnl_call_python("pynodeloop._encoding", "new_decoder", "(O)", encoding);
    if (decoder == NULL)
        return -1;
    bool holds_bytes = !reader->decoder && !reader->object_mode && reader->length > 0;
    PyObject *held = holds_bytes ? pnl_chunks_take(reader, reader->length) : NULL;
    Py_XSETREF(reader->decoder, decoder);
    Py_XSETREF(reader->encoding, Py_NewRef(encoding));
    if (!holds_bytes)
        return 0;
    int status = held ? add_decoded(stream, held, reader->at_eof) : -1;
    Py_XDECREF(held);
    return status;
}

static int prod(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *Py_UNUSED(argument))
{
    return pnl_readable_prod((pnl_stream *)target);
}

static int start_noticing(pnl_stream *stream)
{
    pnl_reader *reader = &stream->reader;
    if (reader->end_emitted || reader->has_readable_listener)
        return 0;
    reader->has_readable_listener = reader->wants_notice = true;
    reader->notice_given = false;
    reader->flow = PNL_PAUSED;
    if (reader->length > 0)
        return give_notice_later(stream);
    if (reader->eof_unannounced && give_notice_later(stream) < 0)
        return -1;
    reader->eof_unannounced = false;
    return reader->fetching ? 0 : pnl_tick(stream->loop, prod, stream, NULL);
}

static int choose_flow(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *Py_UNUSED(argument))
{
    pnl_stream *stream = (pnl_stream *)target;
    pnl_reader *reader = &stream->reader;
    reader->has_readable_listener = pnl_listener_count(stream, PNL_NAME(stream, readable)) > 0;
    if (reader->resume_queued && reader->resumed_by_user)
        reader->flow = PNL_FLOWING;
    else if (reader->has_data_listener)
        return pnl_readable_resume(stream);
    else if (!reader->has_readable_listener)
        reader->flow = PNL_UNDECIDED;
    return 0;
}

int pnl_readable_listeners_changed(pnl_emitter *emitter, PyObject *event, bool added)
{
    pnl_stream *stream = (pnl_stream *)emitter;
    pnl_reader *reader = &stream->reader;
    bool is_data = pnl_is_name(event, PNL_NAME(stream, data));
    if (!reader->exists || !(is_data || pnl_is_name(event, PNL_NAME(stream, readable))))
        return 0;
    if (!added && (stream->loop == NULL || !stream->loop->open))
        return 0;
    if (pnl_stream_check(stream) < 0)
        return -1;
    if (!is_data)
        return added ? start_noticing(stream) : pnl_tick(stream->loop, choose_flow, stream, NULL);
    reader->has_data_listener = pnl_listener_count(stream, PNL_NAME(stream, data)) > 0;
    return added && reader->flow != PNL_PAUSED ? pnl_readable_resume(stream) : 0;
}
