import pytest

from pynodeloop import http, https, net


@pytest.fixture
def serve(loop):
    """Starts a server in this process, and gives its URL. `raw` takes sockets, not requests."""
    servers, sockets = [], []

    def start(handler, *, raw=False, host="127.0.0.1", **tls):
        module = net if raw else https if tls else http
        server = module.create_server(handler, **tls)
        server.on("connection", sockets.append)
        servers.append(server.listen(0, host))
        return f"{'https' if tls else 'http'}://localhost:{server.address().port}/"

    yield start
    for server in servers:
        server.close()
    for connection in sockets:
        connection.destroy()
    loop.run_until_idle()
