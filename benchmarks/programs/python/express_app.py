import sys

from pynodeloop import express

kind, folder = sys.argv[1:]
app = express.App()


def identify(req, res, next):
    req.user = "ada"
    next()


def label(req, res, next):
    res.set("X-Service", "orders")
    next()


def order(req, res):
    res.json({"user": req.user, "item": req.body["item"], "count": req.body["count"]})


if kind == "hello":
    app.get("/", lambda req, res: res.send("Hello, world!"))
elif kind == "json":
    app.use(identify, label, express.json())
    app.post("/", order)
elif kind == "static":
    app.use(express.static(folder))
else:
    for i in range(int(kind)):
        app.get(f"/api/r{i}/:id", lambda req, res, i=i: res.send(f"{i} {req.params['id']}"))

server = app.listen(0, "127.0.0.1", lambda: print(server.address().port, flush=True))
