#include "io/http_framing.h"

/* Below this, copying a chunk costs less than the system call that it saves. */
#define COPY_LIMIT 16384

#define STAGE(wire, literal) PNL_BUFFER_APPEND_LITERAL(&(wire)->staged, literal)

int pnl_http_stage_number(pnl_wire *wire, size_t (*format)(char *, uint64_t), uint64_t value)
{
    char *end = pnl_buffer_reserve(&wire->staged, PNL_HTTP_DECIMAL_MAX);
    if (end == NULL)
        return -1;
    wire->staged.size += format(end, value);
    return STAGE(wire, "\r\n");
}

int pnl_http_stage_framing(pnl_wire *wire, int64_t length, bool chunked)
{
    if (length >= 0 && (STAGE(wire, "Content-Length: ") < 0 ||
                        pnl_http_stage_number(wire, pnl_http_decimal_format, (uint64_t)length) < 0))
        return -1;
    return chunked ? STAGE(wire, "Transfer-Encoding: chunked\r\n\r\n") : STAGE(wire, "\r\n");
}

int pnl_http_stage_content(pnl_wire *wire, PyObject *const *chunks, Py_ssize_t count, size_t size,
                           bool chunked)
{
    if (size == 0)
        return 0;
    if (chunked && pnl_http_stage_number(wire, pnl_http_hex_format, size) < 0)
        return -1;
    if (size > COPY_LIMIT || wire->staged.size > PNL_HTTP_STAGE_LIMIT)
        return pnl_wire_send(wire, chunks, count, chunked ? "\r\n" : NULL);
    for (Py_ssize_t i = 0; i < count; i++) {
        if (pnl_buffer_append(&wire->staged, PyBytes_AS_STRING(chunks[i]),
                              (size_t)PyBytes_GET_SIZE(chunks[i])) < 0)
            return -1;
    }
    return chunked ? STAGE(wire, "\r\n") : 0;
}

int pnl_http_stage_last_chunk(pnl_wire *wire, pnl_http_span trailers)
{
    if (STAGE(wire, "0\r\n") < 0 ||
        pnl_buffer_append(&wire->staged, trailers.data, trailers.size) < 0)
        return -1;
    return STAGE(wire, "\r\n");
}
