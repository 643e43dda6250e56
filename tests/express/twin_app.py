"""The same app as twin_app.js."""

import logging
import re
import sys

import pynodeloop as node
from pynodeloop import express

logging.disable()
root = sys.argv[1]
app = express.App().set("trust proxy", "loopback")


def where(req, res):
    res.json([req.params, req.url, req.base_url, req.original_url, req.path, req.query])


def echo(req, res):
    res.json({"body": req.body})


app.get("/", lambda req, res: res.send("héllo"))
app.get("/bytes", lambda req, res: res.send(b"abc"))
app.get("/nothing", lambda req, res: res.send())
app.get("/json", lambda _, res: res.status(201).json({"a": [1, None, 1e999], "b": "é\ud800"}))
app.get("/status/:code", lambda req, res: res.send_status(int(req.params["code"])))
app.get("/type/:name", lambda req, res: res.type(req.params["name"]).send("x"))
app.get("/redirect", lambda req, res: res.redirect(301, "/a b/<é>?c=%20%"))


@app.get("/headers")
def headers(req, res):
    res.set({"X-A": "1"}).append("X-A", ["2", "3"]).vary("Origin").vary("origin, Accept").end()


@app.get("/cookies")
def cookies(req, res):
    res.cookie("a", "b c;", http_only=True, secure=True, same_site="lax", domain="a.test")
    res.cookie("j", {"k": 1}).cookie("n", 5).clear_cookie("old").end()


app.get("/client", lambda req, res: res.json([req.ip, req.ips, req.hostname, req.protocol]))
app.get("/accepts", lambda req, res: res.json(req.accepts("html", "json", "image/png")))
app.post("/is", lambda req, res: res.json([req.is_("json"), req.is_("text/*"), req.is_("+json")]))

for path in [
    *("/users/:id", "/files/*rest", "/opt{/:a}{/:b}", "/name/:file{.:ext}", "/trip/:from-:to"),
    *("/two/*a/x/*b", "/mix/:a-*b", r"/lit\(1\)", ["/one", "/other/:x"]),
    re.compile(r"^/re/(\d+)-(\w+)$"),
]:
    app.get(path, where)
app.route("/book").get(where).put(where).delete(where)
app.all("/any", lambda req, res: res.send(req.method))
app.get("/skip", lambda req, res, next: next("route"), lambda req, res: res.send("no"))
app.get("/skip", lambda req, res: res.send("second"))


@app.use("/old")
def rewrite(req, res, next):
    req.url = "/new" + req.url
    next()


app.get("/old/new/:x", where)

router = express.Router(merge_params=True)


@router.param("n")
def check(req, res, next, value):
    res.append("X-Param", value)
    next("route" if value == "0" else None)


router.get("/leave", lambda req, res, next: next("router"))
router.get("/n/:n", lambda req, res, next: next())
router.get(["/", "/n/:n", "/leave"], where)
app.use("/org/:org", router)
app.get("/org/:name/leave", where)
strict = express.App().enable("strict routing").enable("case sensitive routing")
app.use("/strict", strict.set("etag", "strong").get("/Dir/", where))

app.post("/body", express.json(), express.urlencoded(), express.text(), echo)
app.post("/nested", express.urlencoded(extended=True), echo)
app.post("/raw", express.raw(limit=4), lambda req, res: res.send(req.body))
app.use("/static", express.static(root, extensions=["txt"], max_age=60000))
app.use("/closed", express.static(root, fallthrough=False))
app.get("/file/*name", lambda req, res: res.send_file("/".join(req.params["name"]), root=root))
app.get("/download", lambda req, res: res.download("a.txt", "€ rates.txt", root=root))


@app.get(["/throw", "/caught"])
def throw():
    raise ValueError("<secret>")


@app.get("/reject")
async def reject():
    await node.sleep(0)
    raise ValueError("<secret>")


app.use("/caught", lambda error, req, res, next: res.status(418).send(str(error)))

server = app.listen(0, "127.0.0.1", lambda: print(server.address().port, flush=True))
