#include "faces/node/zlib_work.h"

#include "base/import.h"

/* The most that one call of zlib takes or gives, so that a cancellation is noticed soon. */
#define SLICE (256 * 1024)
#define FIRST_OUTPUT_CAPACITY (64 * 1024)

typedef struct {
    PyObject *chunk; /* bytes or NULL */
    int flush;
} piece;

int pnl_zlib_work_init(pnl_zlib_work *work, PyObject *settings)
{
    pnl_codec *codec = &work->codec;
    PyObject *dictionary;
    int compresses;
    if (!PyArg_ParseTuple(settings, "piiiiS", &compresses, &codec->window_bits, &codec->level,
                          &codec->mem_level, &codec->strategy, &dictionary))
        return -1;
    if ((size_t)PyBytes_GET_SIZE(dictionary) > UINT_MAX)
        return pnl_raise(
            pnl_error_new(PyExc_ValueError, "ERR_OUT_OF_RANGE", "dictionary must be under 4 GiB"));
    codec->compresses = compresses;
    codec->dictionary_size = (unsigned)PyBytes_GET_SIZE(dictionary);
    if (codec->dictionary_size > 0)
        codec->dictionary = (unsigned char *)PyBytes_AS_STRING(dictionary);
    work->dictionary = Py_NewRef(dictionary);
    return 0;
}

static void drop_input(pnl_zlib_work *work, size_t count)
{
    for (piece used; count > 0 && pnl_ring_shift(&work->input, &used, sizeof(used)); count--)
        Py_XDECREF(used.chunk);
    work->pieces_done = 0;
}

static void drop_output(pnl_zlib_work *work)
{
    free(work->output);
    work->output = NULL;
    work->output_size = work->output_capacity = 0;
}

void pnl_zlib_work_clear(pnl_zlib_work *work)
{
    pnl_codec_close(&work->codec);
    drop_input(work, work->input.count);
    pnl_ring_free(&work->input);
    drop_output(work);
    Py_CLEAR(work->dictionary);
}

int pnl_zlib_work_add(pnl_zlib_work *work, PyObject *chunk, int flush)
{
    piece *slot = pnl_ring_push(&work->input, sizeof(*slot));
    if (slot == NULL)
        return -1;
    *slot = (piece){Py_XNewRef(chunk), flush};
    return 0;
}

static bool make_room(pnl_zlib_work *work, size_t limit)
{
    if (work->output_size < work->output_capacity)
        return true;
    size_t capacity = Py_MIN(Py_MAX(work->output_capacity * 2, FIRST_OUTPUT_CAPACITY), limit);
    unsigned char *output = realloc(work->output, capacity);
    if (output == NULL) {
        work->codec.status = Z_MEM_ERROR;
        return false;
    }
    work->output = output;
    work->output_capacity = capacity;
    return true;
}

static bool run_slice(pnl_zlib_work *work)
{
    const piece *next = pnl_ring_at(&work->input, work->pieces_done, sizeof(*next));
    z_stream *z = &work->codec.z;
    size_t left = next->chunk ? (size_t)PyBytes_GET_SIZE(next->chunk) - work->offset : 0;
    uInt offered = (uInt)Py_MIN(left, SLICE);
    z->next_in = left ? (unsigned char *)PyBytes_AS_STRING(next->chunk) + work->offset : NULL;
    z->avail_in = offered;
    z->next_out = work->output + work->output_size;
    z->avail_out = (uInt)Py_MIN(work->output_capacity - work->output_size, SLICE);

    bool succeeded = pnl_codec_run(&work->codec, offered == left ? next->flush : Z_NO_FLUSH);

    size_t taken = offered - z->avail_in;
    work->consumed += taken;
    work->offset += taken;
    work->output_size = (size_t)(z->next_out - work->output);
    /* Where the output is full, zlib may hold more of it. */
    if (work->codec.has_excess || (taken == left && z->avail_out > 0)) {
        work->pieces_done++;
        work->offset = 0;
    }
    return succeeded;
}

void pnl_zlib_work_run(pnl_zlib_work *work, size_t limit, const atomic_bool *cancelled)
{
    while (work->pieces_done < work->input.count && work->output_size < limit && !*cancelled) {
        if (!make_room(work, limit) || !run_slice(work))
            return;
    }
}

PyObject *pnl_zlib_work_collect(pnl_zlib_work *work)
{
    drop_input(work, work->pieces_done);
    PyObject *output =
        PyBytes_FromStringAndSize((char *)work->output, (Py_ssize_t)work->output_size);
    drop_output(work);
    return output;
}

int pnl_zlib_work_raise(const pnl_zlib_work *work)
{
    if (work->codec.status == Z_MEM_ERROR)
        return pnl_discard(PyErr_NoMemory());
    return pnl_raise(pnl_call_python("pynodeloop.zlib", "ZlibError", "si", work->codec.message,
                                     work->codec.status));
}
