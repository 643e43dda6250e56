/* What ctypes cannot do by itself: size the private states, and put bytes against a guard page. */
#define _DEFAULT_SOURCE /* MAP_ANONYMOUS */

#include <string.h>
#include <sys/mman.h>

#include "proto/http_body.h"
#include "proto/http_response.h"

enum { ROOM = 1 << 20, GUARD = 1 << 16 };

const size_t driver_parser_size = sizeof(pnl_http_request_parser);
const size_t driver_response_parser_size = sizeof(pnl_http_response_parser);
const size_t driver_body_size = sizeof(pnl_http_body);

pnl_http_result driver_body_error(const pnl_http_body *body)
{
    return body->error;
}

/* Copies bytes to just before an unreadable page, wiping the previous copy. A head that grows
 * therefore moves with every call, and a pointer kept from an earlier one finds other bytes. */
char *driver_place(const char *data, size_t size)
{
    static char *guard;
    static size_t previous_size;
    if (guard == NULL) {
        char *start = mmap(NULL, ROOM + GUARD, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (start == MAP_FAILED || mprotect(start, ROOM, PROT_READ | PROT_WRITE) != 0)
            return NULL;
        guard = start + ROOM;
    }
    if (size > ROOM)
        return NULL;
    memset(guard - previous_size, 0, previous_size);
    previous_size = size;
    return memcpy(guard - size, data, size);
}
