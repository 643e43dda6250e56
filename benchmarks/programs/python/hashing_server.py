from pynodeloop import crypto, http

filling = False


def hash_again(err=None, key=None):
    assert not err, err
    if filling:
        crypto.pbkdf2("a", "b", 20_000, 64, "sha512", hash_again)


def answer(req, res):
    global filling
    if req.url != "/":
        filling = req.url == "/fill"
        for _ in range(4):
            hash_again()
    res.write_head(200, {"Content-Type": "text/plain", "Content-Length": 13})
    res.end("Hello, world!")


server = http.create_server(answer)
server.listen(0, "127.0.0.1", lambda: print(server.address().port, flush=True))
