/* The request head: the request line and the header section (RFC 9112 2 to 6). */
#ifndef PNL_PROTO_HTTP_REQUEST_H
#define PNL_PROTO_HTTP_REQUEST_H

#include "proto/http_fields.h"
#include "proto/http_message.h"
#include "proto/http_result.h"
#include "proto/http_syntax.h"

typedef enum {
    PNL_HTTP_GET,
    PNL_HTTP_POST,
    PNL_HTTP_HEAD,
    PNL_HTTP_PUT,
    PNL_HTTP_DELETE,
    PNL_HTTP_PATCH,
    PNL_HTTP_OPTIONS,
    PNL_HTTP_CONNECT,
    PNL_HTTP_TRACE,
    PNL_HTTP_OTHER_METHOD, /* any other token; also the number of named methods */
} pnl_http_method;

/* Each name is also a C string. */
extern const pnl_http_span pnl_http_method_names[PNL_HTTP_OTHER_METHOD];

pnl_http_method pnl_http_method_find(pnl_http_span name);

/* RFC 9110 10.1.1. An HTTP/1.0 request never has an expectation. */
typedef enum {
    PNL_HTTP_EXPECT_NOTHING,
    PNL_HTTP_EXPECT_CONTINUE,
    PNL_HTTP_EXPECT_UNKNOWN, /* deserves 417; not a parse error, since the framing is sound */
} pnl_http_expect;

/* The spans point into the bytes given to the call that completed the head. */
typedef struct {
    size_t size; /* bytes to consume: leading empty lines, the head and its final empty line */
    pnl_http_span method_name;
    pnl_http_span target;    /* visible ASCII */
    pnl_http_span fields;    /* the field lines with their CRLFs, for pnl_http_field_next */
    uint64_t content_length; /* 0 unless the framing is PNL_HTTP_FRAMING_LENGTH */
    pnl_http_method method;
    pnl_http_framing framing;
    pnl_http_expect expect;
    uint8_t minor_version; /* as sent; 2 to 9 are treated as 1 (RFC 9110 2.5) */
    bool keep_alive;
    bool upgrade; /* Upgrade and "Connection: upgrade" on HTTP/1.1; CONNECT alone does not set it */
} pnl_http_request;

/* Private, and zeroed to start. It holds offsets, so the bytes may move between calls. */
typedef struct {
    pnl_http_message message;
    pnl_http_field_scanner scanner;
    uint32_t scanned;
    uint32_t method_start;
    uint32_t target_start;
    uint32_t target_end;
    uint8_t phase;
    uint8_t method;
    uint8_t expect;
    bool has_host : 1;
    bool has_upgrade : 1;
} pnl_http_request_parser;

/* Parses the head at the start of `input`, which holds every byte received for this request so far
 * and may run on into the body or later requests. A head may take up to `limit` bytes, and
 * PNL_HTTP_INCOMPLETE is returned only for input shorter than that. Any other result zeroes the
 * parser, ready for another head. `request` is valid only after PNL_HTTP_OK. */
pnl_http_result pnl_http_request_parse(pnl_http_request_parser *parser, pnl_http_span input,
                                       uint32_t limit, pnl_http_request *request);

#endif
