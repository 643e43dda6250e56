#include "proto/http_response.h"

#include "proto/http_field_scan.h"

enum { STATUS, REASON, FIELDS };

/* The start of the status line, in which '0' stands for any digit (RFC 9112 4). */
static const char status_pattern[] = "HTTP/0.0 000";
enum { MAJOR_AT = 5, MINOR_AT = 7, STATUS_AT = 9, STATUS_END = 12 };

static int status_of(const char *head)
{
    const char *digits = head + STATUS_AT;
    return (digits[0] - '0') * 100 + (digits[1] - '0') * 10 + (digits[2] - '0');
}

/* Each parse_* resumes at `scanned`, and returns PNL_HTTP_OK once its part is behind it. */

static pnl_http_result parse_status(pnl_http_response_parser *parser, const char *head,
                                    const char *end, pnl_http_method method)
{
    for (int i = 0; i < STATUS_END; i++) {
        if (head + i == end)
            return PNL_HTTP_INCOMPLETE;
        if (status_pattern[i] != (pnl_http_is_digit(head[i]) ? '0' : head[i]))
            return i < STATUS_AT ? PNL_HTTP_BAD_VERSION : PNL_HTTP_BAD_STATUS;
    }
    if (head[MAJOR_AT] != '1')
        return PNL_HTTP_UNSUPPORTED_VERSION;
    int status = status_of(head);
    if (status < 100)
        return PNL_HTTP_BAD_STATUS;
    parser->tunnel = status == 101 || (method == PNL_HTTP_CONNECT && status / 100 == 2);
    parser->idle_seconds = -1;
    parser->scanned = STATUS_END;
    parser->phase = REASON;
    return PNL_HTTP_OK;
}

/* Wider than RFC 9112 4, since some servers leave out the space before an empty reason. */
static pnl_http_result parse_reason(pnl_http_response_parser *parser, const char *head,
                                    const char *end)
{
    const char *at = pnl_http_skip_value(head + parser->scanned, end);
    parser->scanned = (uint32_t)(at - head);
    if (parser->scanned > STATUS_END && head[STATUS_END] != ' ')
        return PNL_HTTP_BAD_STATUS;
    if (at < end && *at != '\r')
        return *at == '\n' ? PNL_HTTP_BARE_LF : PNL_HTTP_BAD_REASON;
    if (end - at < 2)
        return PNL_HTTP_INCOMPLETE;
    if (at[1] != '\n')
        return PNL_HTTP_BARE_CR;
    parser->fields_start = parser->scanned += 2;
    parser->phase = FIELDS;
    return PNL_HTTP_OK;
}

/* RFC 2068 19.7.1.1. It is only a hint, so what cannot be understood is passed over. */
static void note_idle_time(pnl_http_response_parser *parser, pnl_http_span value)
{
    const pnl_http_span name = PNL_HTTP_LITERAL("timeout=");
    uint64_t seconds;
    for (pnl_http_span item; pnl_http_list_next(&value, &item);) {
        if (item.size > name.size &&
            pnl_http_name_equals((pnl_http_span){item.data, name.size}, name) &&
            pnl_http_length_parse((pnl_http_span){item.data + name.size, item.size - name.size},
                                  &seconds))
            parser->idle_seconds = seconds < INT32_MAX ? (int32_t)seconds : INT32_MAX;
    }
}

static pnl_http_result note_field(void *target, pnl_http_field field)
{
    pnl_http_response_parser *parser = target;
    if (parser->tunnel) /* RFC 9112 6.3: its framing fields must be ignored */
        return PNL_HTTP_OK;
    if (pnl_http_field_is_named(field, PNL_HTTP_LITERAL("keep-alive")))
        note_idle_time(parser, field.value);
    return pnl_http_message_note_field(&parser->message, field);
}

static pnl_http_result parse_head(pnl_http_response_parser *parser, const char *head,
                                  const char *end, pnl_http_method method)
{
    pnl_http_result result = PNL_HTTP_OK;
    if (parser->phase == STATUS)
        result = parse_status(parser, head, end, method);
    if (parser->phase == REASON)
        result = parse_reason(parser, head, end);
    if (parser->phase == FIELDS)
        result = pnl_http_section_scan(&parser->scanner, &parser->scanned, head, end, note_field,
                                       parser);
    return result;
}

/* RFC 9112 6.3, in its order. Whatever two recipients could frame differently is refused. */
static pnl_http_result decide_framing(const pnl_http_message *message, pnl_http_method method,
                                      pnl_http_response *response)
{
    if (response->tunnel) {
        response->keep_alive = false;
    } else if (response->status == 204) {
        /* A server that announces a body here may well send it, ahead of the next response. */
        response->keep_alive &= message->content_length == 0 && !message->has_transfer_encoding;
    } else if (response->interim || response->status == 304 || method == PNL_HTTP_HEAD) {
        return PNL_HTTP_OK;
    } else if (message->has_transfer_encoding) {
        /* We ask for no other coding, and one left in place would pass for the content. */
        response->framing = PNL_HTTP_FRAMING_CHUNKED;
        return pnl_http_message_check_chunked(message, response->minor_version);
    } else if (!message->has_length) {
        response->framing = PNL_HTTP_FRAMING_CLOSE;
        response->keep_alive = false;
    } else if (message->content_length > 0) {
        response->framing = PNL_HTTP_FRAMING_LENGTH;
        response->content_length = message->content_length;
    }
    return PNL_HTTP_OK;
}

static pnl_http_result finish_response(const pnl_http_response_parser *parser, const char *head,
                                       pnl_http_method method, pnl_http_response *response)
{
    const char *fields = head + parser->fields_start;
    uint8_t minor = (uint8_t)(head[MINOR_AT] - '0');
    int status = status_of(head);
    *response = (pnl_http_response){
        .size = parser->scanned,
        .reason = pnl_http_span_trimmed(head + STATUS_END, fields - 2),
        .fields = pnl_http_span_between(fields, head + parser->scanned - 2),
        .idle_seconds = parser->idle_seconds,
        .status = (uint16_t)status,
        .minor_version = minor,
        .keep_alive = pnl_http_message_keeps_alive(&parser->message, minor),
        .interim = status < 200 && !parser->tunnel,
        .tunnel = parser->tunnel,
    };
    return decide_framing(&parser->message, method, response);
}

pnl_http_result pnl_http_response_parse(pnl_http_response_parser *parser, pnl_http_span input,
                                        uint32_t limit, pnl_http_method method,
                                        pnl_http_response *response)
{
    size_t size = input.size < limit ? input.size : limit;
    pnl_http_result result = PNL_HTTP_INCOMPLETE;
    if (size > parser->scanned)
        result = parse_head(parser, input.data, input.data + size, method);
    if (result == PNL_HTTP_OK)
        result = finish_response(parser, input.data, method, response);
    else if (result == PNL_HTTP_INCOMPLETE && size == limit)
        result = PNL_HTTP_HEAD_TOO_LARGE;
    if (result != PNL_HTTP_INCOMPLETE)
        *parser = (pnl_http_response_parser){0};
    return result;
}
