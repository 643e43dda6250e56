#include "proto/websocket_frame.h"

#include <string.h>

enum { FIN = 0x80, RSV_1 = 0x40, RSV_2_3 = 0x30, OPCODE = 0x0f, MASKED = 0x80, LENGTH = 0x7f };
enum { LENGTH_16 = 126, LENGTH_64 = 127 };

/* clang-format off */
static const pnl_ws_fault
    rsv_1 = {1002, "WS_ERR_UNEXPECTED_RSV_1", "RSV1 is set, and compression was not agreed"},
    rsv_2_3 = {1002, "WS_ERR_UNEXPECTED_RSV_2_3", "RSV2 or RSV3 is set"},
    unknown_opcode = {1002, "WS_ERR_INVALID_OPCODE", "a frame has a reserved opcode"},
    stray_fragment = {1002, "WS_ERR_INVALID_OPCODE", "a continuation frame continues nothing"},
    early_message = {1002, "WS_ERR_INVALID_OPCODE", "a message begins inside another"},
    split_control = {1002, "WS_ERR_EXPECTED_FIN", "a control frame is fragmented"},
    long_control = {1002, "WS_ERR_INVALID_CONTROL_PAYLOAD_LENGTH", "a control frame is too long"},
    no_mask = {1002, "WS_ERR_EXPECTED_MASK", "a client's frame is not masked"},
    stray_mask = {1002, "WS_ERR_UNEXPECTED_MASK", "a server's frame is masked"},
    padded_length = {1002, "WS_ERR_INVALID_PAYLOAD_LENGTH", "a length is not in its shortest form"},
    too_big = {1009, "WS_ERR_UNSUPPORTED_MESSAGE_LENGTH", "a message is larger than max_payload"};
/* clang-format on */

const pnl_ws_fault pnl_ws_bad_text = {1007, "WS_ERR_INVALID_UTF8", "text is not valid UTF-8"};

static size_t extended_size(uint64_t length)
{
    return length < LENGTH_16 ? 0 : length <= UINT16_MAX ? 2 : 8;
}

static size_t announced_extended_size(const uint8_t *head)
{
    int length = head[1] & LENGTH;
    return length == LENGTH_64 ? 8 : length == LENGTH_16 ? 2 : 0;
}

size_t pnl_ws_head_size(uint64_t payload_size, bool masked)
{
    return 2 + extended_size(payload_size) + (masked ? PNL_WS_KEY_SIZE : 0);
}

/* By words, in a loop that compilers turn into vector instructions. */
static void apply_mask(char *restrict out, const char *restrict data, size_t size,
                       const uint8_t *key)
{
    uint32_t key_word, word;
    memcpy(&key_word, key, sizeof(key_word));
    size_t at = 0;
    for (; size - at >= sizeof(word); at += sizeof(word)) {
        memcpy(&word, data + at, sizeof(word));
        word ^= key_word;
        memcpy(out + at, &word, sizeof(word));
    }
    for (; at < size; at++)
        out[at] = (char)(data[at] ^ key[at % PNL_WS_KEY_SIZE]);
}

/* What the first two bytes can get wrong. */
static const pnl_ws_fault *check_start(const pnl_ws_parser *parser)
{
    const uint8_t *head = parser->head;
    int opcode = head[0] & OPCODE;
    if (head[0] & (RSV_1 | RSV_2_3))
        return head[0] & RSV_2_3 ? &rsv_2_3 : &rsv_1;
    if (!pnl_ws_is_opcode(opcode))
        return &unknown_opcode;
    if ((bool)(head[1] & MASKED) != parser->masked)
        return parser->masked ? &no_mask : &stray_mask;
    if (pnl_ws_is_control(opcode) && !(head[0] & FIN))
        return &split_control;
    if (pnl_ws_is_control(opcode))
        return (head[1] & LENGTH) > PNL_WS_MAX_CONTROL ? &long_control : NULL;
    if ((opcode == PNL_WS_CONTINUATION) != parser->in_message)
        return parser->in_message ? &early_message : &stray_fragment;
    return NULL;
}

static const pnl_ws_fault *count_data(pnl_ws_parser *parser, uint64_t length)
{
    if (!parser->in_message) {
        parser->is_text = parser->opcode == PNL_WS_TEXT;
        parser->message_size = 0;
    }
    if (length > parser->limit - parser->message_size)
        return &too_big;
    parser->message_size += length;
    parser->in_message = !parser->fin;
    return NULL;
}

static void begin_frame(pnl_ws_parser *parser)
{
    const uint8_t *head = parser->head;
    size_t extended = announced_extended_size(head);
    uint64_t length = extended ? 0 : head[1] & LENGTH;
    for (size_t i = 0; i < extended; i++)
        length = length << 8 | head[2 + i];
    parser->fin = head[0] & FIN;
    parser->opcode = head[0] & OPCODE;
    parser->remaining = length;
    parser->head_size = 0;
    memcpy(parser->key, head + 2 + extended, PNL_WS_KEY_SIZE);
    if (extended != extended_size(length))
        parser->fault = &padded_length;
    else if (!pnl_ws_is_control(parser->opcode))
        parser->fault = count_data(parser, length);
    parser->in_payload = parser->fault == NULL;
}

size_t pnl_ws_read_head(pnl_ws_parser *parser, const char *data, size_t size)
{
    size_t used = 0, shortest = pnl_ws_head_size(0, parser->masked);
    while (used < size && !parser->in_payload && parser->fault == NULL) {
        parser->head[parser->head_size++] = (uint8_t)data[used++];
        if (parser->head_size == 2)
            parser->fault = check_start(parser);
        if (parser->fault == NULL &&
            parser->head_size == shortest + announced_extended_size(parser->head))
            begin_frame(parser);
    }
    return used;
}

void pnl_ws_read_payload(pnl_ws_parser *parser, char *out, const char *data, size_t size)
{
    if (parser->masked) {
        uint8_t key[PNL_WS_KEY_SIZE];
        memcpy(key, parser->key, sizeof(key));
        apply_mask(out, data, size, key);
        for (size_t i = 0; i < sizeof(key); i++)
            parser->key[i] = key[(size + i) % sizeof(key)];
    } else {
        memcpy(out, data, size);
    }
    parser->remaining -= size;
    parser->in_payload = parser->remaining > 0;
}

void pnl_ws_write_head(char *out, pnl_ws_opcode opcode, bool fin, const uint8_t *key, size_t size)
{
    size_t extended = extended_size(size);
    *out++ = (char)((fin ? FIN : 0) | opcode);
    *out++ = (char)((key ? MASKED : 0) | (extended == 8 ? LENGTH_64 : extended ? LENGTH_16 : size));
    while (extended > 0)
        *out++ = (char)((uint64_t)size >> 8 * --extended);
    if (key != NULL)
        memcpy(out, key, PNL_WS_KEY_SIZE);
}

void pnl_ws_write_payload(char *out, const char *payload, size_t size, const uint8_t *key)
{
    if (key != NULL)
        apply_mask(out, payload, size, key);
    else
        memcpy(out, payload, size);
}
