/* A finished load test's figures, as the plain data that pynodeloop/bench/_measurements.py reads.
 */
#include "io/load.h"

static uint64_t status_at(size_t index)
{
    return index;
}

/* A dict of the counts that are not zero, in order. */
static PyObject *counts_by(uint64_t (*key_at)(size_t), const uint64_t *counts, size_t size)
{
    PyObject *result = PyDict_New();
    for (size_t i = 0; result != NULL && i < size; i++) {
        if (counts[i] == 0)
            continue;
        PyObject *key = PyLong_FromUnsignedLongLong(key_at(i));
        PyObject *count = key ? PyLong_FromUnsignedLongLong(counts[i]) : NULL;
        if (count == NULL || PyDict_SetItem(result, key, count) < 0)
            Py_CLEAR(result);
        Py_XDECREF(key);
        Py_XDECREF(count);
    }
    return result;
}

PyObject *pnl_load_report(const pnl_load *load)
{
    const pnl_tally *tally = load->tally;
    size_t samples = Py_MIN(tally->count, PNL_TALLY_SAMPLES);
    PyObject *statuses = counts_by(status_at, tally->statuses, PNL_TALLY_STATUSES);
    PyObject *latencies =
        statuses ? counts_by(pnl_tally_bucket_middle, tally->buckets, PNL_TALLY_BUCKETS) : NULL;
#define NUMBER(name, value) name, (unsigned long long)(value)
#define BYTES(name, data, size) name, (const char *)(data), (Py_ssize_t)(size)
    /* clang-format off */
    return Py_BuildValue(
        "{sNsNsO sKsKsKsKsKsKsKsKsK sdsd sy#sy#}",
        "statuses", statuses,
        "latencies", latencies,
        "errors", load->errors,
        NUMBER("elapsed", load->ended - load->began),
        NUMBER("connections", load->connections),
        NUMBER("bytes_read", load->bytes_read),
        NUMBER("body_bytes", load->body_bytes),
        NUMBER("unfinished", load->unfinished),
        NUMBER("longest_unfinished", load->longest_unfinished),
        NUMBER("fastest", tally->fastest),
        NUMBER("slowest", tally->slowest),
        NUMBER("interval_length", pnl_tally_interval_length(tally)),
        "mean", tally->mean,
        "squared_deviations", tally->squared_deviations,
        BYTES("intervals", tally->intervals, sizeof(tally->intervals)),
        BYTES("samples", tally->samples, samples * sizeof(*tally->samples)));
    /* clang-format on */
}
