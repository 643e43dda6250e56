/* WebSocket frames, cut anywhere: writing what was accepted gives back the bytes that were sent. */
#include "fuzz.h"
#include "proto/websocket_frame.h"

typedef struct {
    pnl_ws_parser parser;
    size_t consumed, frame_start;
    uint8_t key[PNL_WS_KEY_SIZE];
    char *payload;
    size_t payload_size;
    uint64_t message_size;
} reader;

static void check_frame(reader *self, const char *bytes)
{
    const pnl_ws_parser *parser = &self->parser;
    pnl_http_span sent = {bytes + self->frame_start, self->consumed - self->frame_start};
    const uint8_t *key = parser->masked ? self->key : NULL;
    size_t head_size = pnl_ws_head_size(self->payload_size, parser->masked);
    assert(sent.size == head_size + self->payload_size && pnl_ws_is_opcode(parser->opcode));
    char *written = calloc(1, sent.size);
    assert(written != NULL);
    pnl_ws_write_head(written, parser->opcode, parser->fin, key, self->payload_size);
    pnl_ws_write_payload(written + head_size, self->payload, self->payload_size, key);
    assert(spans_equal(sent, (pnl_http_span){written, sent.size}));
    free(written);

    if (pnl_ws_is_control(parser->opcode)) {
        assert(parser->fin && self->payload_size <= PNL_WS_MAX_CONTROL);
    } else {
        self->message_size += self->payload_size;
        assert(self->message_size == parser->message_size && self->message_size <= parser->limit);
        if (parser->fin)
            self->message_size = 0;
    }
    self->frame_start = self->consumed;
    self->payload_size = 0;
}

static void feed(reader *self, const char *read, size_t size, const char *bytes)
{
    pnl_ws_parser *parser = &self->parser;
    size_t used = 0;
    if (!parser->in_payload) {
        used = pnl_ws_read_head(parser, read, size);
        assert(used == size || parser->in_payload || parser->fault != NULL);
        self->consumed += used;
        if (!parser->in_payload)
            return;
        memcpy(self->key, parser->key, sizeof(self->key));
    }
    size_t part = size - used < parser->remaining ? size - used : (size_t)parser->remaining;
    pnl_ws_read_payload(parser, self->payload + self->payload_size, read + used, part);
    self->payload_size += part;
    self->consumed += part;
    if (!parser->in_payload)
        check_frame(self, bytes);
}

void fuzz(fuzz_input input)
{
    reader self = {
        .parser = {.masked = input.options & 2,
                   .limit = input.options & 1 ? input.options : UINT32_MAX},
        .payload = exact_copy(input.bytes.data, input.bytes.size),
    };
    while (self.parser.fault == NULL && self.consumed < input.bytes.size) {
        size_t size = next_read(&input, input.bytes.size - self.consumed);
        char *read = exact_copy(input.bytes.data + self.consumed, size);
        feed(&self, read, size, input.bytes.data);
        free(read);
    }
    assert(self.parser.fault == NULL || self.parser.fault->close_code >= 1002);
    free(self.payload);
}
