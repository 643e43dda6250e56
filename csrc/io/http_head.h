/* The head of an outgoing message, checked as it is built. The fields that decide framing and
   persistence are noted instead of written, since those are the connection's to send. */
#ifndef PNL_HTTP_HEAD_H
#define PNL_HTTP_HEAD_H

#include "base/buffer.h"
#include "proto/http_format.h"

/* A zeroed head is empty. */
typedef struct {
    pnl_buffer text; /* the start line and the other fields */
    uint64_t length;
    uint16_t status;
    bool has_length : 1, wants_chunks : 1, wants_close : 1, has_connection : 1;
    bool has_date : 1, has_keep_alive : 1;
} pnl_http_head;

/* All raise ValueError for what must not be sent. An empty `reason` means the usual one. */
int pnl_http_head_start(pnl_http_head *head, long status, pnl_http_span reason);
int pnl_http_head_add(pnl_http_head *head, pnl_http_span name, pnl_http_span value);
int pnl_http_field_check(pnl_http_span name, pnl_http_span value);

/* Appends "name: value\r\n", unchecked. */
int pnl_http_field_write(pnl_buffer *text, pnl_http_span name, pnl_http_span value);

/* Appends a request line, unchecked. */
int pnl_http_head_start_request(pnl_http_head *head, pnl_http_span method, pnl_http_span target);

void pnl_http_head_clear(pnl_http_head *head);

/* RFC 9110 6.4.1 */
static inline bool pnl_http_status_has_body(int status)
{
    return status >= 200 && status != 204 && status != 304;
}

#endif
