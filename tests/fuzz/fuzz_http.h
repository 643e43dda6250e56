/* A second, naive reading of what an HTTP parser has accepted. */
#ifndef PNL_FUZZ_HTTP_H
#define PNL_FUZZ_HTTP_H

#include <strings.h>

#include "fuzz.h"
#include "proto/http_fields.h"
#include "proto/http_message.h"
#include "proto/http_result.h"

/* Half of the inputs get a limit that they can reach. */
static inline uint32_t size_limit(fuzz_input input)
{
    return input.options & 1 ? input.options : 16384;
}

static inline void check_refusal(pnl_http_result result)
{
    assert(result > PNL_HTTP_INCOMPLETE && result < PNL_HTTP_RESULT_COUNT);
    pnl_http_error error = pnl_http_errors[result];
    assert(error.status >= 400 && error.code[0] != '\0' && error.message[0] != '\0');
}

/* Only CRLF ends a line, so that no other recipient can find different ones. */
static inline void check_lines(pnl_http_span text)
{
    for (size_t i = 0; i < text.size; i++) {
        uint8_t byte = (uint8_t)text.data[i];
        if (byte == '\r')
            assert(++i < text.size && text.data[i] == '\n');
        else
            assert(byte == '\t' || (byte >= ' ' && byte != 0x7F));
    }
}

/* A head ends at its first empty line. */
static inline void check_head(pnl_http_span head)
{
    check_lines(head);
    assert(memmem(head.data, head.size, "\r\n\r\n", 4) == head.data + head.size - 4);
}

typedef struct {
    int hosts, lengths, codings;
    uint64_t length;
} field_tally;

static inline bool is_named(pnl_http_field field, const char *name)
{
    return field.name.size == strlen(name) && !strncasecmp(field.name.data, name, field.name.size);
}

static inline field_tally read_fields(pnl_http_span lines)
{
    field_tally tally = {0};
    for (pnl_http_field field; pnl_http_field_next(&lines, &field);) {
        assert(pnl_http_is_token(field.name) && pnl_http_is_field_value(field.value));
        tally.hosts += is_named(field, "host");
        tally.codings += is_named(field, "transfer-encoding");
        if (is_named(field, "content-length")) {
            tally.lengths++;
            tally.length = field.value.size > 0 ? strtoull(field.value.data, NULL, 10) : 0;
        }
    }
    assert(lines.size == 0);
    return tally;
}

/* For a message that may have a body: its fields allow only this framing. */
static inline void check_framing(field_tally tally, pnl_http_framing framing, uint64_t length)
{
    assert(tally.lengths + (tally.codings > 0) <= 1);
    assert((framing == PNL_HTTP_FRAMING_CHUNKED) == (tally.codings > 0));
    assert((framing == PNL_HTTP_FRAMING_LENGTH) == (length > 0) && length == tally.length);
}

#endif
