/* Writing the framing of a request or a response. Small parts are staged on the wire, so that a
   head and its body share one system call. */
#ifndef PNL_HTTP_FRAMING_H
#define PNL_HTTP_FRAMING_H

#include "io/wire.h"
#include "proto/http_format.h"

#define PNL_HTTP_STAGE_LIMIT 65536

/* Stages a number and the end of its line. */
int pnl_http_stage_number(pnl_wire *wire, size_t (*format)(char *, uint64_t), uint64_t value);

/* Stages the field that frames the body, and the end of the head. A `length` of -1 is none. */
int pnl_http_stage_framing(pnl_wire *wire, int64_t length, bool chunked);

/* Stages bytes objects of `size` bytes in all, or sends them if they are large. */
int pnl_http_stage_content(pnl_wire *wire, PyObject *const *chunks, Py_ssize_t count, size_t size,
                           bool chunked);

int pnl_http_stage_last_chunk(pnl_wire *wire, pnl_http_span trailers);

static inline size_t pnl_http_content_size(PyObject *const *chunks, Py_ssize_t count)
{
    size_t size = 0;
    for (Py_ssize_t i = 0; i < count; i++)
        size += (size_t)PyBytes_GET_SIZE(chunks[i]);
    return size;
}

/* A sender that never has to wait, because its peer is fast or its writes are dropped, must let
   the loop turn now and then. Counts a write, as a little more than its size, and says when. */
static inline bool pnl_http_burst_is_over(size_t *burst, size_t size)
{
    *burst += size + 1024;
    return *burst > 4 * 1024 * 1024;
}

#endif
