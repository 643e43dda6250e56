/* Private to proto/: validates field lines (RFC 9112 5). It never looks back at earlier bytes, so
 * it serves both heads, which are contiguous, and trailers, which are not kept. */
#ifndef PNL_PROTO_HTTP_FIELD_SCAN_H
#define PNL_PROTO_HTTP_FIELD_SCAN_H

#include "proto/http_fields.h"
#include "proto/http_message.h"
#include "proto/http_scan.h"

enum {
    PNL_HTTP_FIELD_LINE_START,
    PNL_HTTP_FIELD_NAME,
    PNL_HTTP_FIELD_VALUE,
    PNL_HTTP_FIELD_LF,
};

/* RFC 9112 5.1 and 5.2: both kinds of stray whitespace are ways to hide a field from a proxy. */
static inline pnl_http_result pnl_http_field_name_error(char byte, bool line_start)
{
    if (pnl_http_is_blank(byte))
        return line_start ? PNL_HTTP_FOLDED_FIELD : PNL_HTTP_SPACE_BEFORE_COLON;
    return byte == '\n' && line_start ? PNL_HTTP_BARE_LF : PNL_HTTP_BAD_FIELD_NAME;
}

/* Whether the line under the scanner is the empty one that ends the section. */
static inline bool pnl_http_field_line_is_empty(const pnl_http_field_scanner *scanner)
{
    return scanner->phase != PNL_HTTP_FIELD_NAME && scanner->name_size == 0;
}

/* Advances `*cursor`, which must be before `end`, through at most one line. After PNL_HTTP_OK the
 * scanner's sizes describe the line that has just ended. Callers keep a section under 4 GiB. */
static inline pnl_http_result pnl_http_field_scan(pnl_http_field_scanner *scanner,
                                                  const char **cursor, const char *end)
{
    const char *at = *cursor;
    unsigned phase = scanner->phase;
    pnl_http_result result = PNL_HTTP_INCOMPLETE;

    if (phase == PNL_HTTP_FIELD_LINE_START) {
        scanner->line_size = scanner->name_size = 0;
        if (*at == '\r')
            phase = PNL_HTTP_FIELD_LF;
        else if (pnl_http_byte_is(*at, PNL_HTTP_CLASS_TOKEN))
            phase = PNL_HTTP_FIELD_NAME;
        else
            return pnl_http_field_name_error(*at, true);
        at++;
    }
    if (phase == PNL_HTTP_FIELD_NAME &&
        (at = pnl_http_skip_class(at, end, PNL_HTTP_CLASS_TOKEN)) < end) {
        if (*at != ':')
            return pnl_http_field_name_error(*at, false);
        scanner->name_size = scanner->line_size + (uint32_t)(at - *cursor);
        phase = PNL_HTTP_FIELD_VALUE;
        at++;
    }
    if (phase == PNL_HTTP_FIELD_VALUE && (at = pnl_http_skip_value(at, end)) < end) {
        if (*at != '\r')
            return *at == '\n' ? PNL_HTTP_BARE_LF : PNL_HTTP_BAD_FIELD_VALUE;
        phase = PNL_HTTP_FIELD_LF;
        at++;
    }
    if (phase == PNL_HTTP_FIELD_LF && at < end) {
        if (*at != '\n')
            return PNL_HTTP_BARE_CR;
        phase = PNL_HTTP_FIELD_LINE_START;
        result = PNL_HTTP_OK;
        at++;
    }
    scanner->phase = (uint8_t)phase;
    scanner->line_size += (uint32_t)(at - *cursor);
    *cursor = at;
    return result;
}

/* The field whose line has just been scanned and lies, whole, before `line_end`. */
static inline pnl_http_field pnl_http_field_scanned(const pnl_http_field_scanner *scanner,
                                                    const char *line_end)
{
    const char *line = line_end - scanner->line_size;
    return (pnl_http_field){
        .name = {line, scanner->name_size},
        .value = pnl_http_span_trimmed(line + scanner->name_size + 1, line_end - 2),
    };
}

/* Compares a valid token with lower-case letters and hyphens. Among token bytes only capitals
 * reach those by gaining the 0x20 bit, so with a literal this becomes a few word comparisons. */
static inline bool pnl_http_field_is_named(pnl_http_field field, pnl_http_span lower)
{
    if (field.name.size != lower.size)
        return false;
    const uint64_t case_bits = UINT64_MAX / 0xFF * 0x20;
    size_t i = 0;
    for (; i + 8 <= lower.size; i += 8) {
        if ((pnl_http_word_load(field.name.data + i) | case_bits) !=
            pnl_http_word_load(lower.data + i))
            return false;
    }
    for (; i < lower.size; i++) {
        if ((field.name.data[i] | 0x20) != lower.data[i])
            return false;
    }
    return true;
}

/* Notes a field if it is one that requests and responses share. */
static inline pnl_http_result pnl_http_message_note_field(pnl_http_message *message,
                                                          pnl_http_field field)
{
    if (pnl_http_field_is_named(field, PNL_HTTP_LITERAL("content-length")))
        return pnl_http_message_note_length(message, field.value);
    if (pnl_http_field_is_named(field, PNL_HTTP_LITERAL("transfer-encoding")))
        return pnl_http_message_note_codings(message, field.value);
    if (pnl_http_field_is_named(field, PNL_HTTP_LITERAL("connection")))
        pnl_http_message_note_connection(message, field.value);
    return PNL_HTTP_OK;
}

/* Scans a head's fields from `*scanned` on, passing each to `note`, as far as the empty line. */
static inline pnl_http_result pnl_http_section_scan(pnl_http_field_scanner *state,
                                                    uint32_t *scanned, const char *head,
                                                    const char *end,
                                                    pnl_http_result (*note)(void *, pnl_http_field),
                                                    void *parser)
{
    /* A local copy can stay in registers across the calls that note a field. */
    pnl_http_field_scanner scanner = *state;
    const char *at = head + *scanned;
    while (at < end) {
        pnl_http_result result = pnl_http_field_scan(&scanner, &at, end);
        if (result == PNL_HTTP_OK && pnl_http_field_line_is_empty(&scanner)) {
            *scanned = (uint32_t)(at - head);
            return PNL_HTTP_OK;
        }
        if (result == PNL_HTTP_OK)
            result = note(parser, pnl_http_field_scanned(&scanner, at));
        if (result > PNL_HTTP_INCOMPLETE)
            return result;
    }
    *state = scanner;
    *scanned = (uint32_t)(at - head);
    return PNL_HTTP_INCOMPLETE;
}

#endif
