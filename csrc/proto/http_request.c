#include "proto/http_request.h"

#include <string.h>

#include "proto/http_field_scan.h"
#include "proto/http_uri.h"

enum { EMPTY_LINES, METHOD, TARGET, VERSION, FIELDS };

/* The end of the request line, in which '0' stands for any digit (RFC 9112 2.3). */
static const char version_pattern[] = "HTTP/0.0\r\n";
enum { MAJOR_AT = 5, MINOR_AT = 7, CR_AT = 8, LF_AT = 9, VERSION_SIZE = 10 };

#define METHOD_NAME(name) [PNL_HTTP_##name] = {#name, sizeof #name - 1}

const pnl_http_span pnl_http_method_names[PNL_HTTP_OTHER_METHOD] = {
    METHOD_NAME(GET),     METHOD_NAME(POST),    METHOD_NAME(HEAD),
    METHOD_NAME(PUT),     METHOD_NAME(DELETE),  METHOD_NAME(PATCH),
    METHOD_NAME(OPTIONS), METHOD_NAME(CONNECT), METHOD_NAME(TRACE),
};

/* RFC 9110 9.1: methods are case-sensitive. */
pnl_http_method pnl_http_method_find(pnl_http_span name)
{
    if (name.size == 3 && memcmp(name.data, "GET", 3) == 0)
        return PNL_HTTP_GET; /* compiled inline, unlike the comparison below */
    for (pnl_http_method method = PNL_HTTP_POST; method < PNL_HTTP_OTHER_METHOD; method++) {
        pnl_http_span known = pnl_http_method_names[method];
        if (known.size == name.size && memcmp(known.data, name.data, name.size) == 0)
            return method;
    }
    return PNL_HTTP_OTHER_METHOD;
}

static pnl_http_span method_of(const pnl_http_request_parser *parser, const char *head)
{
    return pnl_http_span_between(head + parser->method_start, head + parser->target_start - 1);
}

static pnl_http_span target_of(const pnl_http_request_parser *parser, const char *head)
{
    return pnl_http_span_between(head + parser->target_start, head + parser->target_end);
}

/* RFC 9112 3.2 */
static bool target_suits_method(pnl_http_span target, pnl_http_method method)
{
    if (method == PNL_HTTP_CONNECT)
        return pnl_http_is_authority_form(target);
    if (target.data[0] == '/')
        return true;
    if (target.size == 1 && target.data[0] == '*')
        return method == PNL_HTTP_OPTIONS;
    return pnl_http_is_absolute_form(target);
}

/* Each parse_* resumes at `scanned`, and returns PNL_HTTP_OK once its part is behind it. */

/* RFC 9112 2.2: some clients send a CRLF after a body. */
static pnl_http_result parse_empty_lines(pnl_http_request_parser *parser, const char *head,
                                         const char *end)
{
    const char *at = head + parser->scanned;
    while (end - at >= 2 && at[0] == '\r') {
        if (at[1] != '\n')
            return PNL_HTTP_BARE_CR;
        at += 2;
    }
    parser->scanned = parser->method_start = (uint32_t)(at - head);
    if (at == end || *at == '\r')
        return PNL_HTTP_INCOMPLETE;
    if (!pnl_http_byte_is(*at, PNL_HTTP_CLASS_TOKEN))
        return *at == '\n' ? PNL_HTTP_BARE_LF : PNL_HTTP_BAD_METHOD;
    parser->phase = METHOD;
    return PNL_HTTP_OK;
}

static pnl_http_result parse_method(pnl_http_request_parser *parser, const char *head,
                                    const char *end)
{
    const char *at = pnl_http_skip_class(head + parser->scanned, end, PNL_HTTP_CLASS_TOKEN);
    parser->scanned = (uint32_t)(at - head);
    if (at == end)
        return PNL_HTTP_INCOMPLETE;
    if (*at != ' ')
        return PNL_HTTP_BAD_METHOD;
    parser->target_start = ++parser->scanned;
    parser->method = (uint8_t)pnl_http_method_find(method_of(parser, head));
    parser->phase = TARGET;
    return PNL_HTTP_OK;
}

/* Wider than RFC 3986, since browsers send bytes such as '|', '[' and a lone '%' unescaped. */
static pnl_http_result parse_target(pnl_http_request_parser *parser, const char *head,
                                    const char *end)
{
    const char *at = pnl_http_skip_class(head + parser->scanned, end, PNL_HTTP_CLASS_TARGET);
    parser->scanned = (uint32_t)(at - head);
    if (at == end)
        return PNL_HTTP_INCOMPLETE;
    if (parser->scanned == parser->target_start)
        return PNL_HTTP_BAD_TARGET;
    if (*at != ' ')
        return *at == '\r' || *at == '\n' ? PNL_HTTP_BAD_VERSION : PNL_HTTP_BAD_TARGET;
    parser->target_end = parser->scanned++;
    parser->phase = VERSION;
    return PNL_HTTP_OK;
}

static pnl_http_result match_version(const char *at, const char *end)
{
    if (end - at >= VERSION_SIZE && memcmp(at, "HTTP/1.1\r\n", VERSION_SIZE) == 0)
        return PNL_HTTP_OK;
    for (int i = 0; i < VERSION_SIZE; i++) {
        if (at + i == end)
            return PNL_HTTP_INCOMPLETE;
        if (version_pattern[i] == (pnl_http_is_digit(at[i]) ? '0' : at[i]))
            continue;
        if (i == LF_AT)
            return PNL_HTTP_BARE_CR;
        return i == CR_AT && at[i] == '\n' ? PNL_HTTP_BARE_LF : PNL_HTTP_BAD_VERSION;
    }
    return at[MAJOR_AT] == '1' ? PNL_HTTP_OK : PNL_HTTP_UNSUPPORTED_VERSION;
}

/* The target's form is judged after the version, so that HTTP/2's "PRI *" preface gets 505. */
static pnl_http_result parse_version(pnl_http_request_parser *parser, const char *head,
                                     const char *end)
{
    pnl_http_result result = match_version(head + parser->scanned, end);
    if (result != PNL_HTTP_OK)
        return result;
    if (!target_suits_method(target_of(parser, head), parser->method))
        return PNL_HTTP_BAD_TARGET_FORM;
    parser->scanned += VERSION_SIZE;
    parser->phase = FIELDS;
    return PNL_HTTP_OK;
}

/* RFC 9112 3.2: the value is empty when the target URI has no authority. */
static pnl_http_result note_host(pnl_http_request_parser *parser, pnl_http_span value)
{
    if (parser->has_host)
        return PNL_HTTP_REPEATED_HOST;
    parser->has_host = true;
    return value.size == 0 || pnl_http_is_host(value) ? PNL_HTTP_OK : PNL_HTTP_BAD_HOST;
}

static void note_expectations(pnl_http_request_parser *parser, pnl_http_span value)
{
    pnl_http_span element;
    while (parser->expect != PNL_HTTP_EXPECT_UNKNOWN && pnl_http_list_next(&value, &element)) {
        bool known = pnl_http_name_equals(element, PNL_HTTP_LITERAL("100-continue"));
        parser->expect = known ? PNL_HTTP_EXPECT_CONTINUE : PNL_HTTP_EXPECT_UNKNOWN;
    }
}

static inline pnl_http_result note_field(void *target, pnl_http_field field)
{
    pnl_http_request_parser *parser = target;
    if (pnl_http_field_is_named(field, PNL_HTTP_LITERAL("host")))
        return note_host(parser, field.value);
    if (pnl_http_field_is_named(field, PNL_HTTP_LITERAL("expect")))
        note_expectations(parser, field.value);
    else if (pnl_http_field_is_named(field, PNL_HTTP_LITERAL("upgrade")))
        parser->has_upgrade |= field.value.size > 0;
    return pnl_http_message_note_field(&parser->message, field);
}

static pnl_http_result parse_head(pnl_http_request_parser *parser, const char *head,
                                  const char *end)
{
    pnl_http_result result = PNL_HTTP_OK;
    if (parser->phase == EMPTY_LINES)
        result = parse_empty_lines(parser, head, end);
    if (parser->phase == METHOD)
        result = parse_method(parser, head, end);
    if (parser->phase == TARGET)
        result = parse_target(parser, head, end);
    if (parser->phase == VERSION)
        result = parse_version(parser, head, end);
    if (parser->phase == FIELDS)
        result = pnl_http_section_scan(&parser->scanner, &parser->scanned, head, end, note_field,
                                       parser);
    return result;
}

/* RFC 9112 6.1 and 6.3. Whatever two recipients could frame differently is refused. */
static pnl_http_result decide_framing(const pnl_http_message *message, pnl_http_request *request)
{
    request->content_length = message->content_length;
    request->framing = message->content_length ? PNL_HTTP_FRAMING_LENGTH : PNL_HTTP_FRAMING_NONE;
    if (message->has_transfer_encoding) {
        pnl_http_result result = pnl_http_message_check_chunked(message, request->minor_version);
        if (result != PNL_HTTP_OK)
            return result;
        request->framing = PNL_HTTP_FRAMING_CHUNKED;
    }
    /* RFC 9110 9.3.6: what follows the head belongs to the tunnel. */
    if (request->method == PNL_HTTP_CONNECT && request->framing != PNL_HTTP_FRAMING_NONE)
        return PNL_HTTP_CONNECT_WITH_BODY;
    return PNL_HTTP_OK;
}

static pnl_http_result finish_request(const pnl_http_request_parser *parser, const char *head,
                                      pnl_http_request *request)
{
    const char *version = head + parser->target_end + 1;
    uint8_t minor = (uint8_t)(version[MINOR_AT] - '0');
    if (minor > 0 && !parser->has_host)
        return PNL_HTTP_MISSING_HOST;
    request->size = parser->scanned;
    request->method = parser->method;
    request->method_name = method_of(parser, head);
    request->target = target_of(parser, head);
    request->fields = pnl_http_span_between(version + VERSION_SIZE, head + parser->scanned - 2);
    request->minor_version = minor;
    request->keep_alive = pnl_http_message_keeps_alive(&parser->message, minor);
    /* RFC 9110 10.1.1 and 7.8: HTTP/1.0 has no 1xx responses, so both fields are ignored. */
    request->expect = minor > 0 ? parser->expect : PNL_HTTP_EXPECT_NOTHING;
    request->upgrade = minor > 0 && parser->has_upgrade && parser->message.connection_upgrade;
    return decide_framing(&parser->message, request);
}

/* RFC 9112 3 and RFC 6585 5 */
static pnl_http_result overflow_error(const pnl_http_request_parser *parser)
{
    bool in_request_line = parser->phase != EMPTY_LINES && parser->phase != FIELDS;
    return in_request_line ? PNL_HTTP_TARGET_TOO_LONG : PNL_HTTP_HEAD_TOO_LARGE;
}

pnl_http_result pnl_http_request_parse(pnl_http_request_parser *parser, pnl_http_span input,
                                       uint32_t limit, pnl_http_request *request)
{
    size_t size = input.size < limit ? input.size : limit;
    pnl_http_result result = PNL_HTTP_INCOMPLETE;
    /* The limit may have been lowered since the last call. */
    if (size > parser->scanned)
        result = parse_head(parser, input.data, input.data + size);
    if (result == PNL_HTTP_OK)
        result = finish_request(parser, input.data, request);
    else if (result == PNL_HTTP_INCOMPLETE && size == limit)
        result = overflow_error(parser);
    if (result != PNL_HTTP_INCOMPLETE)
        *parser = (pnl_http_request_parser){0};
    return result;
}
