/* What the fields of a request or a response say about its framing and its connection. */
#ifndef PNL_PROTO_HTTP_MESSAGE_H
#define PNL_PROTO_HTTP_MESSAGE_H

#include "proto/http_result.h"
#include "proto/http_syntax.h"

typedef enum {
    PNL_HTTP_FRAMING_NONE,   /* no body, which includes "Content-Length: 0" */
    PNL_HTTP_FRAMING_LENGTH, /* at least one byte */
    PNL_HTTP_FRAMING_CHUNKED,
    PNL_HTTP_FRAMING_CLOSE, /* only of a response: it ends when the connection does */
} pnl_http_framing;

/* Gathered field by field, starting zeroed, and judged when the head ends. */
typedef struct {
    uint64_t content_length;
    bool has_length : 1;
    bool has_transfer_encoding : 1;
    bool has_chunked : 1;
    bool has_other_coding : 1;
    bool chunked_is_last : 1;
    bool connection_close : 1;
    bool connection_keep_alive : 1;
    bool connection_upgrade : 1;
} pnl_http_message;

pnl_http_result pnl_http_message_note_length(pnl_http_message *message, pnl_http_span value);
pnl_http_result pnl_http_message_note_codings(pnl_http_message *message, pnl_http_span value);
void pnl_http_message_note_connection(pnl_http_message *message, pnl_http_span value);

/* For a message with Transfer-Encoding: whether that means chunks, and nothing else. */
pnl_http_result pnl_http_message_check_chunked(const pnl_http_message *message, int minor_version);

/* RFC 9112 9.3 */
static inline bool pnl_http_message_keeps_alive(const pnl_http_message *message, int minor_version)
{
    return !message->connection_close && (minor_version > 0 || message->connection_keep_alive);
}

#endif
