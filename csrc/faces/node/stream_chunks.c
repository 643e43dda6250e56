/* The buffer of a stream's readable side. Outside object mode its chunks are all bytes or all str.
 */
#include "base/buffer.h"
#include "base/import.h"
#include "faces/node/stream.h"

static PyObject **chunk_at(const pnl_reader *reader, size_t index)
{
    return pnl_ring_at(&reader->chunks, index, sizeof(PyObject *));
}

PyObject *pnl_chunk_encode(PyObject *value, PyObject *encoding)
{
    if (!pnl_given(encoding) || !PyUnicode_Check(value))
        return pnl_bytes_from(value, "chunk");
    PyObject *encoded = pnl_call_python("pynodeloop._encoding", "encode", "OO", value, encoding);
    PyObject *chunk = encoded ? pnl_bytes_from(encoded, "chunk") : NULL;
    Py_XDECREF(encoded);
    return chunk;
}

int pnl_chunk_refuse_none(void)
{
    return pnl_raise(
        pnl_error_new(PyExc_TypeError, "ERR_STREAM_NULL_VALUES", "chunk cannot be None"));
}

Py_ssize_t pnl_chunk_length(bool object_mode, PyObject *chunk)
{
    if (!object_mode && PyBytes_Check(chunk))
        return PyBytes_GET_SIZE(chunk);
    return !object_mode && PyUnicode_Check(chunk) ? PyUnicode_GET_LENGTH(chunk) : 1;
}

Py_ssize_t pnl_chunks_first_length(const pnl_reader *reader)
{
    return pnl_chunk_length(reader->object_mode, *chunk_at(reader, 0)) - reader->offset;
}

/* Takes up to `size` from the first chunk. The rest is not copied, so small reads stay linear. */
static PyObject *take_piece(pnl_reader *reader, Py_ssize_t size)
{
    PyObject *first = *chunk_at(reader, 0), *piece;
    Py_ssize_t start = reader->offset, left = pnl_chunks_first_length(reader);
    size = Py_MIN(size, left);
    if (start == 0 && size == left)
        piece = Py_NewRef(first);
    else if (PyBytes_Check(first))
        piece = PyBytes_FromStringAndSize(PyBytes_AS_STRING(first) + start, size);
    else
        piece = PyUnicode_Substring(first, start, start + size);
    if (piece == NULL)
        return NULL;
    reader->length -= size;
    reader->offset = size < left ? start + size : 0;
    if (size == left && pnl_ring_shift(&reader->chunks, &first, sizeof(first)))
        Py_DECREF(first);
    return piece;
}

PyObject *pnl_chunks_take(pnl_reader *reader, Py_ssize_t size)
{
    if (size <= pnl_chunks_first_length(reader))
        return take_piece(reader, size);
    PyObject *pieces = PyList_New(0);
    while (pieces != NULL && size > 0 && reader->chunks.count > 0) {
        PyObject *piece = take_piece(reader, size);
        if (piece == NULL || PyList_Append(pieces, piece) < 0)
            Py_CLEAR(pieces);
        else
            size -= pnl_chunk_length(false, piece);
        Py_XDECREF(piece);
    }
    if (pieces == NULL)
        return NULL;
    PyObject *nothing = reader->decoder ? PyUnicode_New(0, 0) : PyBytes_FromStringAndSize(NULL, 0);
    PyObject *joined = nothing ? PyObject_CallMethod(nothing, "join", "(O)", pieces) : NULL;
    Py_XDECREF(nothing);
    Py_DECREF(pieces);
    return joined;
}

int pnl_chunks_add(pnl_reader *reader, PyObject *chunk, bool in_front)
{
    if (in_front && reader->offset > 0) {
        PyObject *rest = take_piece(reader, PY_SSIZE_T_MAX);
        int status = rest ? pnl_chunks_add(reader, rest, true) : -1;
        Py_XDECREF(rest);
        if (status < 0)
            return -1;
    }
    PyObject **slot = in_front ? pnl_ring_unshift(&reader->chunks, sizeof(*slot))
                               : pnl_ring_push(&reader->chunks, sizeof(*slot));
    if (slot == NULL)
        return -1;
    *slot = Py_NewRef(chunk);
    reader->length += pnl_chunk_length(reader->object_mode, chunk);
    return 0;
}

void pnl_chunks_clear(pnl_reader *reader)
{
    pnl_ring chunks = reader->chunks;
    reader->chunks = (pnl_ring){0};
    reader->length = reader->offset = 0;
    for (PyObject *chunk; pnl_ring_shift(&chunks, &chunk, sizeof(chunk));)
        Py_DECREF(chunk);
    pnl_ring_free(&chunks);
}
