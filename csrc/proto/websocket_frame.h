/* WebSocket frames (RFC 6455 5), without extensions. The input may be split at any byte. */
#ifndef PNL_WEBSOCKET_FRAME_H
#define PNL_WEBSOCKET_FRAME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PNL_WS_KEY_SIZE 4
#define PNL_WS_MAX_HEAD (2 + 8 + PNL_WS_KEY_SIZE)
#define PNL_WS_MAX_CONTROL 125

typedef enum {
    PNL_WS_CONTINUATION = 0,
    PNL_WS_TEXT = 1,
    PNL_WS_BINARY = 2,
    PNL_WS_CLOSE = 8,
    PNL_WS_PING = 9,
    PNL_WS_PONG = 10,
} pnl_ws_opcode;

typedef struct {
    int close_code;
    const char *code; /* as npm's `ws` names it */
    const char *message;
} pnl_ws_fault;

extern const pnl_ws_fault pnl_ws_bad_text;

/* Zeroed, but for the first two fields. */
typedef struct {
    bool masked;    /* what the peer's frames must be */
    uint64_t limit; /* of a message */

    const pnl_ws_fault *fault; /* once this is set, the connection is lost */
    bool in_payload;           /* a head has been read, and the next three describe it */
    bool fin;
    uint8_t opcode;
    uint64_t remaining;

    bool in_message, is_text;
    uint64_t message_size; /* up to the end of its latest frame */
    uint8_t head[PNL_WS_MAX_HEAD], head_size;
    uint8_t key[PNL_WS_KEY_SIZE]; /* turned, so that it begins at the next byte of the payload */
} pnl_ws_parser;

static inline bool pnl_ws_is_control(int opcode)
{
    return opcode >= PNL_WS_CLOSE;
}

static inline bool pnl_ws_is_opcode(int opcode)
{
    return (opcode >= 0 && opcode <= PNL_WS_BINARY) ||
           (opcode >= PNL_WS_CLOSE && opcode <= PNL_WS_PONG);
}

/* Returns how many bytes it took. It stops early only when it sets `in_payload` or `fault`. */
size_t pnl_ws_read_head(pnl_ws_parser *parser, const char *data, size_t size);

/* Unmasks `size` bytes, at most `remaining`, into `out`. At the last it clears `in_payload`. */
void pnl_ws_read_payload(pnl_ws_parser *parser, char *out, const char *data, size_t size);

size_t pnl_ws_head_size(uint64_t payload_size, bool masked);

/* `key` is NULL for a frame that is not masked. */
void pnl_ws_write_head(char *out, pnl_ws_opcode opcode, bool fin, const uint8_t *key, size_t size);
void pnl_ws_write_payload(char *out, const char *payload, size_t size, const uint8_t *key);

#endif
