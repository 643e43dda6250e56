/* The head of a response. */
#include "proto/http_response.h"

typedef pnl_http_response head;
typedef pnl_http_response_parser head_parser;
#include "fuzz_http_head.h"

static pnl_http_method method_of(fuzz_input input)
{
    return input.options / 2 % (PNL_HTTP_OTHER_METHOD + 1);
}

static pnl_http_result parse(head_parser *parser, pnl_http_span bytes, fuzz_input input, head *out)
{
    return pnl_http_response_parse(parser, bytes, size_limit(input), method_of(input), out);
}

static void check_accepted(const head *response, fuzz_input input)
{
    const char *bytes = input.bytes.data;
    check_head((pnl_http_span){bytes, response->size});
    int status = response->status;
    assert(status >= 100 && status == atoi(bytes + strlen("HTTP/1.1")));
    assert(pnl_http_is_field_value(response->reason) && response->idle_seconds >= -1);
    field_tally tally = read_fields(response->fields);
    if (response->tunnel || response->framing == PNL_HTTP_FRAMING_CLOSE)
        assert(!response->keep_alive);
    if (response->tunnel || status < 200 || status == 204 || status == 304 ||
        method_of(input) == PNL_HTTP_HEAD) {
        assert(response->framing == PNL_HTTP_FRAMING_NONE);
        return;
    }
    check_framing(tally, response->framing, response->content_length);
    assert((response->framing == PNL_HTTP_FRAMING_CLOSE) == (tally.lengths + tally.codings == 0));
}

static void check_same(const head *a, const head *b)
{
    assert(a->size == b->size && a->status == b->status && a->minor_version == b->minor_version);
    assert(spans_equal(a->reason, b->reason) && spans_equal(a->fields, b->fields));
    assert(a->framing == b->framing && a->content_length == b->content_length);
    assert(a->keep_alive == b->keep_alive && a->idle_seconds == b->idle_seconds);
    assert(a->interim == b->interim && a->tunnel == b->tunnel);
}
