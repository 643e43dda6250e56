"""Sends back whatever it receives. Try it with `nc localhost 7000`."""

from pynodeloop import net, process


def on_connection(socket):
    socket.on("error", lambda err: print(f"{socket.remote_address}: {err}"))
    socket.pipe(socket)


server = net.create_server(on_connection)
port = process.argv[2] if len(process.argv) > 2 else 7000
server.listen(port, lambda: print(f"Echoing on port {server.address().port}", flush=True))
