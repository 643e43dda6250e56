/* A TCP server on loopback, for the floors. Each defines answer() and calls serve(). */

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

typedef struct {
    uv_tcp_t tcp;
    size_t line_length; /* of the line that the last read left unfinished */
} connection;

static char input[65536];

/* Anything but 0 closes the connection. */
static int answer(connection *client, char *data, size_t size);

static int send_all(connection *client, char *data, size_t size)
{
    uv_buf_t buffer = uv_buf_init(data, size);
    return uv_try_write((uv_stream_t *)client, &buffer, 1) == (int)size ? 0 : UV_ENOBUFS;
}

static void check(int status)
{
    if (status < 0) {
        fprintf(stderr, "server: %s\n", uv_strerror(status));
        exit(EXIT_FAILURE);
    }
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
    if (size < 0 || (size > 0 && answer((connection *)stream, buffer->base, (size_t)size)))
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

static int serve(void)
{
    signal(SIGPIPE, SIG_IGN);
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
