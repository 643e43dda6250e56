from pynodeloop import net

server = net.create_server(lambda each: each.on("error", lambda: None).pipe(each), no_delay=True)
server.listen(0, "127.0.0.1", lambda: print(server.address().port, flush=True))
