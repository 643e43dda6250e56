/* The response head: the status line and the header section (RFC 9112 4 to 6). */
#ifndef PNL_PROTO_HTTP_RESPONSE_H
#define PNL_PROTO_HTTP_RESPONSE_H

#include "proto/http_request.h"

/* The spans point into the bytes given to the call that completed the head. */
typedef struct {
    size_t size; /* bytes to consume: the head and its final empty line */
    pnl_http_span reason;
    pnl_http_span fields;    /* the field lines with their CRLFs, for pnl_http_field_next */
    uint64_t content_length; /* 0 unless the framing is PNL_HTTP_FRAMING_LENGTH */
    pnl_http_framing framing;
    int32_t idle_seconds; /* from "Keep-Alive: timeout=N", or -1 */
    uint16_t status;      /* from 100 to 999 */
    uint8_t minor_version;
    bool keep_alive; /* another request may follow on this connection */
    bool interim;    /* another head follows, for the same request */
    bool tunnel;     /* what follows is not HTTP: 101, or 2xx to CONNECT */
} pnl_http_response;

/* Private, and zeroed to start. It holds offsets, so the bytes may move between calls. */
typedef struct {
    pnl_http_message message;
    pnl_http_field_scanner scanner;
    uint32_t scanned;
    uint32_t fields_start;
    int32_t idle_seconds;
    uint8_t phase;
    bool tunnel;
} pnl_http_response_parser;

/* Works as pnl_http_request_parse does. `method` is that of the request being answered. */
pnl_http_result pnl_http_response_parse(pnl_http_response_parser *parser, pnl_http_span input,
                                        uint32_t limit, pnl_http_method method,
                                        pnl_http_response *response);

#endif
