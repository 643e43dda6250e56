#include "proto/http_fields.h"

#include <string.h>

#include "proto/http_scan.h"

bool pnl_http_field_next(pnl_http_span *lines, pnl_http_field *field)
{
    const char *end = lines->data + lines->size;
    const char *colon = pnl_http_skip_class(lines->data, end, PNL_HTTP_CLASS_TOKEN);
    if (colon == end || *colon != ':')
        return false;
    const char *lf = memchr(colon, '\n', (size_t)(end - colon));
    if (lf == NULL || lf[-1] != '\r')
        return false;
    field->name = pnl_http_span_between(lines->data, colon);
    field->value = pnl_http_span_trimmed(colon + 1, lf - 1);
    *lines = pnl_http_span_between(lf + 1, end);
    return true;
}

#define RULE(name, rule) {name, sizeof(name) - 1, PNL_HTTP_REPEAT_##rule}

static const struct {
    const char *name;
    size_t size;
    pnl_http_repeat rule;
} repeat_rules[] = {
    RULE("cookie", JOIN_SEMICOLON),
    RULE("set-cookie", LIST),
    RULE("age", KEEP_FIRST),
    RULE("authorization", KEEP_FIRST),
    RULE("content-length", KEEP_FIRST),
    RULE("content-type", KEEP_FIRST),
    RULE("etag", KEEP_FIRST),
    RULE("expires", KEEP_FIRST),
    RULE("from", KEEP_FIRST),
    RULE("host", KEEP_FIRST),
    RULE("if-modified-since", KEEP_FIRST),
    RULE("if-unmodified-since", KEEP_FIRST),
    RULE("last-modified", KEEP_FIRST),
    RULE("location", KEEP_FIRST),
    RULE("max-forwards", KEEP_FIRST),
    RULE("proxy-authorization", KEEP_FIRST),
    RULE("referer", KEEP_FIRST),
    RULE("retry-after", KEEP_FIRST),
    RULE("server", KEEP_FIRST),
    RULE("user-agent", KEEP_FIRST),
};

pnl_http_repeat pnl_http_field_repeat_rule(pnl_http_span lower_name)
{
    for (size_t i = 0; i < sizeof repeat_rules / sizeof *repeat_rules; i++) {
        if (repeat_rules[i].size == lower_name.size &&
            memcmp(repeat_rules[i].name, lower_name.data, lower_name.size) == 0)
            return repeat_rules[i].rule;
    }
    return PNL_HTTP_REPEAT_JOIN_COMMA;
}
