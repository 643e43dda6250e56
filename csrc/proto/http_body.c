#include "proto/http_body.h"

#include "proto/http_field_scan.h"

typedef enum {
    DONE,
    FAILED,
    CONTENT,
    CHUNK_DATA,
    TRAILERS,
    DATA_CR,
    DATA_LF,
    SIZE,
    SIZE_LF,
    /* chunk-ext = *( BWS ";" BWS name [ BWS "=" BWS ( token / quoted-string ) ] ) */
    EXT_BOUNDARY,
    EXT_BEFORE_SEMICOLON,
    EXT_BEFORE_NAME,
    EXT_NAME,
    EXT_AFTER_NAME,
    EXT_BEFORE_VALUE,
    EXT_TOKEN,
    EXT_QUOTED,
    EXT_ESCAPED,
} body_phase;

enum { FREE_SIZE_DIGITS = 16 };

void pnl_http_body_init(pnl_http_body *body, pnl_http_framing framing, uint64_t content_length,
                        uint32_t trailer_limit)
{
    *body = (pnl_http_body){.trailer_room = trailer_limit};
    if (framing == PNL_HTTP_FRAMING_CHUNKED) {
        body->phase = SIZE;
    } else if (framing == PNL_HTTP_FRAMING_LENGTH && content_length > 0) {
        body->phase = CONTENT;
        body->remaining = content_length;
    } else if (framing == PNL_HTTP_FRAMING_CLOSE) {
        body->phase = CONTENT;
        body->remaining = UINT64_MAX;
    }
}

static pnl_http_span take(pnl_http_span *input, size_t size)
{
    pnl_http_span taken = {input->data, size};
    input->data += size;
    input->size -= size;
    return taken;
}

static void fail(pnl_http_body *body, pnl_http_result error)
{
    body->phase = FAILED;
    body->error = error;
}

/* The byte after the size, or after a whole extension. */
static body_phase phase_at_boundary(char byte)
{
    if (byte == '\r')
        return SIZE_LF;
    if (byte == ';')
        return EXT_BEFORE_NAME;
    return pnl_http_is_blank(byte) ? EXT_BEFORE_SEMICOLON : FAILED;
}

/* RFC 9112 7.1.1, and RFC 9110 5.6.4 for quoted strings. */
static body_phase next_extension_phase(body_phase phase, char byte)
{
    bool token = pnl_http_byte_is(byte, PNL_HTTP_CLASS_TOKEN);
    bool blank = pnl_http_is_blank(byte);
    switch (phase) {
    case EXT_BEFORE_SEMICOLON:
        return blank ? phase : byte == ';' ? EXT_BEFORE_NAME : FAILED;
    case EXT_BEFORE_NAME:
        return blank ? phase : token ? EXT_NAME : FAILED;
    case EXT_NAME:
        if (byte == '=')
            return EXT_BEFORE_VALUE;
        return token ? phase : blank ? EXT_AFTER_NAME : phase_at_boundary(byte);
    case EXT_AFTER_NAME:
        if (byte == '=')
            return EXT_BEFORE_VALUE;
        return blank ? phase : byte == ';' ? EXT_BEFORE_NAME : FAILED;
    case EXT_BEFORE_VALUE:
        if (byte == '"')
            return EXT_QUOTED;
        return blank ? phase : token ? EXT_TOKEN : FAILED;
    case EXT_TOKEN:
        return token ? phase : phase_at_boundary(byte);
    case EXT_QUOTED:
        if (byte == '"')
            return EXT_BOUNDARY;
        return byte == '\\' ? EXT_ESCAPED : pnl_http_is_value_byte(byte) ? phase : FAILED;
    case EXT_ESCAPED:
        return pnl_http_is_value_byte(byte) ? EXT_QUOTED : FAILED;
    default:
        return phase_at_boundary(byte);
    }
}

static void charge_extension_byte(pnl_http_body *body)
{
    if (++body->extension_debt > PNL_HTTP_EXTENSION_LIMIT)
        fail(body, PNL_HTTP_CHUNK_EXTENSIONS_TOO_LARGE);
}

static void read_extension_byte(pnl_http_body *body, char byte)
{
    body->phase = (uint8_t)next_extension_phase(body->phase, byte);
    if (body->phase == FAILED)
        fail(body, byte == '\n' ? PNL_HTTP_BARE_LF : PNL_HTTP_BAD_CHUNK_EXTENSION);
    else if (body->phase != SIZE_LF)
        charge_extension_byte(body);
}

static void read_size_digit(pnl_http_body *body, int digit)
{
    if (body->remaining > UINT64_MAX >> 4) {
        fail(body, PNL_HTTP_CHUNK_SIZE_OVERFLOW);
        return;
    }
    body->remaining = body->remaining << 4 | (uint64_t)digit;
    /* Leading zeros could otherwise pad a body without end, just as extensions could. */
    if (body->size_digits < FREE_SIZE_DIGITS)
        body->size_digits++;
    else
        charge_extension_byte(body);
}

static void read_size_byte(pnl_http_body *body, char byte)
{
    int digit = pnl_http_hex_value(byte);
    if (digit >= 0)
        read_size_digit(body, digit);
    else if (body->size_digits > 0 && phase_at_boundary(byte) != FAILED)
        read_extension_byte(body, byte);
    else
        fail(body, byte == '\n' ? PNL_HTTP_BARE_LF : PNL_HTTP_BAD_CHUNK_SIZE);
}

/* Data pays off earlier extensions but earns no credit, so no one line can outgrow the limit. */
static void start_chunk(pnl_http_body *body)
{
    uint64_t debt = body->extension_debt;
    body->extension_debt = (uint16_t)(debt > body->remaining ? debt - body->remaining : 0);
    body->size_digits = 0;
    body->phase = body->remaining > 0 ? CHUNK_DATA : TRAILERS;
}

static void read_framing_byte(pnl_http_body *body, char byte)
{
    switch (body->phase) {
    case SIZE:
        read_size_byte(body, byte);
        break;
    case SIZE_LF:
        if (byte == '\n')
            start_chunk(body);
        else
            fail(body, PNL_HTTP_BARE_CR);
        break;
    case DATA_CR:
        if (byte == '\r')
            body->phase = DATA_LF;
        else
            fail(body, PNL_HTTP_BAD_CHUNK_END);
        break;
    case DATA_LF:
        if (byte == '\n')
            body->phase = SIZE;
        else
            fail(body, PNL_HTTP_BAD_CHUNK_END);
        break;
    default:
        read_extension_byte(body, byte);
    }
}

static pnl_http_span read_data(pnl_http_body *body, pnl_http_span *input)
{
    size_t size = input->size < body->remaining ? input->size : (size_t)body->remaining;
    body->remaining -= size;
    if (body->remaining == 0)
        body->phase = body->phase == CONTENT ? DONE : DATA_CR;
    return take(input, size);
}

/* RFC 9112 7.1.2. Reads at most one line, and returns whether `output` is part of a field. */
static bool read_trailers(pnl_http_body *body, pnl_http_span *input, pnl_http_span *output)
{
    const char *at = input->data;
    size_t size = input->size < body->trailer_room ? input->size : body->trailer_room;
    pnl_http_result result = size > 0 ? pnl_http_field_scan(&body->scanner, &at, at + size)
                                      : PNL_HTTP_TRAILERS_TOO_LARGE;
    if (result > PNL_HTTP_INCOMPLETE) {
        fail(body, result);
        return false;
    }
    *output = take(input, (size_t)(at - input->data));
    body->trailer_room -= (uint32_t)output->size;
    if (!pnl_http_field_line_is_empty(&body->scanner))
        return true;
    if (result == PNL_HTTP_OK)
        body->phase = DONE;
    return false;
}

pnl_http_body_event pnl_http_body_decode(pnl_http_body *body, pnl_http_span *input,
                                         pnl_http_span *output)
{
    while (body->phase != DONE && body->phase != FAILED) {
        if (input->size == 0)
            return PNL_HTTP_BODY_NEED_INPUT;
        if (body->phase == CONTENT || body->phase == CHUNK_DATA) {
            *output = read_data(body, input);
            return PNL_HTTP_BODY_DATA;
        }
        if (body->phase != TRAILERS)
            read_framing_byte(body, *take(input, 1).data);
        else if (read_trailers(body, input, output))
            return PNL_HTTP_BODY_TRAILERS;
    }
    return body->phase == DONE ? PNL_HTTP_BODY_DONE : PNL_HTTP_BODY_ERROR;
}
