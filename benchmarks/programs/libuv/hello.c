/* The floor: what the kernel and libuv cost with no HTTP in the way. It answers each empty line
 * with fixed bytes, in one write for each read. */

#include "server.h"

static const char RESPONSE[] = "HTTP/1.1 200 OK\r\n"
                               "Content-Type: text/plain\r\n"
                               "Date: Thu, 01 Jan 1970 00:00:00 GMT\r\n"
                               "Connection: keep-alive\r\n"
                               "Keep-Alive: timeout=75\r\n"
                               "Content-Length: 13\r\n"
                               "\r\n"
                               "Hello, world!";

enum { RESPONSE_SIZE = sizeof RESPONSE - 1, MAX_PIPELINED = 64 };

static char responses[MAX_PIPELINED * RESPONSE_SIZE];

static size_t count_empty_lines(connection *client, const char *next, const char *end)
{
    size_t count = 0;
    for (const char *newline; (newline = memchr(next, '\n', end - next)); next = newline + 1) {
        count += client->line_length + (newline - next) == strlen("\r");
        client->line_length = 0;
    }
    client->line_length += end - next;
    return count;
}

static int answer(connection *client, char *data, size_t size)
{
    size_t count = count_empty_lines(client, data, data + size);
    if (count > MAX_PIPELINED)
        return UV_ENOBUFS;
    return count > 0 ? send_all(client, responses, count * RESPONSE_SIZE) : 0;
}

int main(void)
{
    for (size_t i = 0; i < MAX_PIPELINED; i++)
        memcpy(responses + i * RESPONSE_SIZE, RESPONSE, RESPONSE_SIZE);
    return serve();
}
