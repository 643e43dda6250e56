/* The floor for an echo: one read and one write. */

#include "server.h"

static int answer(connection *client, char *data, size_t size)
{
    return send_all(client, data, size);
}

int main(void)
{
    return serve();
}
