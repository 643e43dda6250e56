/* Removes a body's framing (RFC 9112 6 and 7.1). It can stop at any byte and keeps no input. */
#ifndef PNL_PROTO_HTTP_BODY_H
#define PNL_PROTO_HTTP_BODY_H

#include "proto/http_fields.h"
#include "proto/http_message.h"
#include "proto/http_result.h"
#include "proto/http_syntax.h"

/* How far chunk extensions may run ahead of the data that they describe (RFC 9112 7.1.1). */
#define PNL_HTTP_EXTENSION_LIMIT 16384

typedef enum {
    PNL_HTTP_BODY_NEED_INPUT, /* all of the input was consumed */
    PNL_HTTP_BODY_DATA,       /* the output is content, never empty */
    /* The output is part of the trailers, never empty. Once the body is done, these parts joined
     * are field lines for pnl_http_field_next. A body without trailers yields none. */
    PNL_HTTP_BODY_TRAILERS,
    PNL_HTTP_BODY_DONE,  /* the input that is left belongs to the next message */
    PNL_HTTP_BODY_ERROR, /* see `error` */
} pnl_http_body_event;

/* Private but for `error`. A zeroed one is a body that is done. */
typedef struct {
    uint64_t remaining; /* of the body or the current chunk */
    pnl_http_field_scanner scanner;
    uint32_t trailer_room;
    pnl_http_result error;
    uint16_t extension_debt;
    uint8_t size_digits;
    uint8_t phase;
} pnl_http_body;

/* `trailer_limit` bounds the trailer section together with its final empty line. */
void pnl_http_body_init(pnl_http_body *body, pnl_http_framing framing, uint64_t content_length,
                        uint32_t trailer_limit);

/* Consumes bytes from the front of `input` as far as the next event; `output` points into them.
 * Call again after DATA and TRAILERS even if the input is empty, since DONE may need no more.
 * DONE and ERROR repeat for ever. */
pnl_http_body_event pnl_http_body_decode(pnl_http_body *body, pnl_http_span *input,
                                         pnl_http_span *output);

#endif
