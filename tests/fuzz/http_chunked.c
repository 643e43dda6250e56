/* A chunked body has the same content and end however it is cut, and for a naive reader too. */
#include "fuzz_http.h"
#include "proto/http_body.h"

typedef struct {
    pnl_http_body_event event;
    pnl_http_result error;
    size_t consumed;
    char *output; /* the content, and then the trailers */
    size_t content_size, output_size;
} decoding;

static void feed(pnl_http_body *body, pnl_http_span read, decoding *result)
{
    pnl_http_span rest = read, part;
    while ((result->event = pnl_http_body_decode(body, &rest, &part)) == PNL_HTTP_BODY_DATA ||
           result->event == PNL_HTTP_BODY_TRAILERS) {
        assert(part.size > 0);
        memcpy(result->output + result->output_size, part.data, part.size);
        result->output_size += part.size;
        if (result->event == PNL_HTTP_BODY_DATA)
            result->content_size = result->output_size;
    }
    assert(result->event != PNL_HTTP_BODY_NEED_INPUT || rest.size == 0);
    result->consumed += read.size - rest.size;
}

static decoding decode(fuzz_input input, bool is_cut)
{
    pnl_http_body body;
    pnl_http_body_init(&body, PNL_HTTP_FRAMING_CHUNKED, 0, size_limit(input));
    decoding result = {.event = PNL_HTTP_BODY_NEED_INPUT,
                       .output = exact_copy(input.bytes.data, input.bytes.size)};
    while (result.event == PNL_HTTP_BODY_NEED_INPUT && result.consumed < input.bytes.size) {
        size_t left = input.bytes.size - result.consumed;
        size_t size = is_cut ? next_read(&input, left) : left;
        char *read = exact_copy(input.bytes.data + result.consumed, size);
        feed(&body, (pnl_http_span){read, size}, &result);
        free(read);
    }
    result.error = body.error;
    return result;
}

static void check_accepted(const decoding *result, const char *at)
{
    const char *end = at + result->consumed, *output = result->output;
    for (size_t size = 1; size > 0;) {
        const char *line = at;
        at = (const char *)memchr(line, '\n', (size_t)(end - line)) + 1;
        check_lines((pnl_http_span){line, (size_t)(at - line)});
        if ((size = strtoull(line, NULL, 16)) > 0) {
            assert(memcmp(at, output, size) == 0 && memcmp(at + size, "\r\n", 2) == 0);
            at += size + 2;
            output += size;
        }
    }
    assert(output == result->output + result->content_size);
    pnl_http_span trailers = {output, result->output_size - result->content_size};
    assert(spans_equal(trailers, (pnl_http_span){at, (size_t)(end - at) - 2}));
    check_head((pnl_http_span){at - 2, (size_t)(end - at) + 2});
    read_fields(trailers);
}

void fuzz(fuzz_input input)
{
    decoding whole = decode(input, false), cut = decode(input, true);
    assert(whole.event == cut.event && whole.error == cut.error);
    assert(whole.content_size == cut.content_size);
    assert(memcmp(whole.output, cut.output, whole.content_size) == 0);
    if (whole.event == PNL_HTTP_BODY_DONE) {
        assert(whole.consumed == cut.consumed);
        check_accepted(&whole, input.bytes.data);
        check_accepted(&cut, input.bytes.data);
    } else if (whole.event == PNL_HTTP_BODY_ERROR) {
        check_refusal(whole.error);
    }
    free(whole.output);
    free(cut.output);
}
