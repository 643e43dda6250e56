/* The head of a request. */
#include "proto/http_request.h"

typedef pnl_http_request head;
typedef pnl_http_request_parser head_parser;
#include "fuzz_http_head.h"

static pnl_http_result parse(head_parser *parser, pnl_http_span bytes, fuzz_input input, head *out)
{
    return pnl_http_request_parse(parser, bytes, size_limit(input), out);
}

static void check_accepted(const head *request, fuzz_input input)
{
    const char *bytes = input.bytes.data;
    const char *start = request->method_name.data;
    check_head((pnl_http_span){start, (size_t)(bytes + request->size - start)});
    assert(pnl_http_is_token(request->method_name) && pnl_http_is_target(request->target));
    field_tally tally = read_fields(request->fields);
    assert(tally.hosts == 1 || (tally.hosts == 0 && request->minor_version == 0));
    check_framing(tally, request->framing, request->content_length);
}

static void check_same(const head *a, const head *b)
{
    assert(a->size == b->size && a->method == b->method && a->minor_version == b->minor_version);
    assert(spans_equal(a->method_name, b->method_name) && spans_equal(a->target, b->target));
    assert(spans_equal(a->fields, b->fields));
    assert(a->framing == b->framing && a->content_length == b->content_length);
    assert(a->expect == b->expect && a->keep_alive == b->keep_alive && a->upgrade == b->upgrade);
}
