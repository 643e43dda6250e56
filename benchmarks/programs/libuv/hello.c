/* The floor: what the kernel and libuv cost with no HTTP in the way. It answers each empty line
 * with fixed bytes, in one write for each read. */

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

static const char RESPONSE[] = "HTTP/1.1 200 OK\r\n"
                               "Content-Type: text/plain\r\n"
                               "Date: Thu, 01 Jan 1970 00:00:00 GMT\r\n"
                               "Connection: keep-alive\r\n"
                               "Keep-Alive: timeout=75\r\n"
                               "Content-Length: 13\r\n"
                               "\r\n"
                               "Hello, world!";

enum { RESPONSE_SIZE = sizeof RESPONSE - 1, MAX_PIPELINED = 64 };

typedef struct {
    uv_tcp_t tcp;
    size_t line_length; /* of the line that the last read left unfinished */
} connection;

static char input[65536];
static char responses[MAX_PIPELINED * RESPONSE_SIZE];

static void check(int status)
{
    if (status < 0) {
        fprintf(stderr, "hello: %s\n", uv_strerror(status));
        exit(EXIT_FAILURE);
    }
}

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

static int answer(uv_stream_t *stream, size_t count)
{
    if (count == 0)
        return 0;
    if (count > MAX_PIPELINED)
        return UV_ENOBUFS;
    uv_buf_t buffer = uv_buf_init(responses, count * RESPONSE_SIZE);
    return uv_try_write(stream, &buffer, 1) == (int)buffer.len ? 0 : UV_ENOBUFS;
}

static void on_close(uv_handle_t *handle)
{
    free(handle);
}

static void on_alloc(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer)
{
    (void)handle;
    (void)suggested;
    *buffer = uv_buf_init(input, sizeof input);
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *buffer)
{
    /* A short write closes too: wrk counts that as an error, which voids the measurement. */
    connection *client = (connection *)stream;
    if (size < 0 || answer(stream, count_empty_lines(client, buffer->base, buffer->base + size)))
        uv_close((uv_handle_t *)stream, on_close);
}

static void on_connection(uv_stream_t *server, int status)
{
    check(status);
    connection *client = calloc(1, sizeof *client);
    check(client ? uv_tcp_init(server->loop, &client->tcp) : UV_ENOMEM);
    check(uv_accept(server, (uv_stream_t *)client));
    check(uv_tcp_nodelay(&client->tcp, 1));
    check(uv_read_start((uv_stream_t *)client, on_alloc, on_read));
}

int main(void)
{
    signal(SIGPIPE, SIG_IGN);
    for (size_t i = 0; i < MAX_PIPELINED; i++)
        memcpy(responses + i * RESPONSE_SIZE, RESPONSE, RESPONSE_SIZE);

    uv_tcp_t server;
    struct sockaddr_in address;
    int address_size = sizeof address;
    check(uv_ip4_addr("127.0.0.1", 0, &address));
    check(uv_tcp_init(uv_default_loop(), &server));
    check(uv_tcp_bind(&server, (struct sockaddr *)&address, 0));
    check(uv_listen((uv_stream_t *)&server, SOMAXCONN, on_connection));
    check(uv_tcp_getsockname(&server, (struct sockaddr *)&address, &address_size));

    printf("%d\n", ntohs(address.sin_port));
    fflush(stdout);
    return uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}
