// The same app as twin_app.py, on the real Express.
process.env.NODE_ENV = "production";
console.error = () => {};
const express = require("../node_parity/node_modules/express");

const root = process.argv[2];
const app = express().set("trust proxy", "loopback");
const where = (req, res) =>
  res.json([req.params, req.url, req.baseUrl, req.originalUrl, req.path, req.query]);
const echo = (req, res) => res.json({ body: req.body ?? null });

app.get("/", (req, res) => res.send("héllo"));
app.get("/bytes", (req, res) => res.send(Buffer.from("abc")));
app.get("/nothing", (req, res) => res.send());
app.get("/json", (req, res) => res.status(201).json({ a: [1, null, NaN], b: "é\ud800" }));
app.get("/status/:code", (req, res) => res.sendStatus(Number(req.params.code)));
app.get("/type/:name", (req, res) => res.type(req.params.name).send("x"));
app.get("/redirect", (req, res) => res.redirect(301, "/a b/<é>?c=%20%"));
app.get("/headers", (req, res) =>
  res.set({ "X-A": "1" }).append("X-A", ["2", "3"]).vary("Origin").vary("origin, Accept").end());
app.get("/cookies", (req, res) =>
  res.cookie("a", "b c;", { httpOnly: true, secure: true, sameSite: "lax", domain: "a.test" })
    .cookie("j", { k: 1 }).cookie("n", 5).clearCookie("old").end());
app.get("/client", (req, res) => res.json([req.ip, req.ips, req.hostname, req.protocol]));
app.get("/accepts", (req, res) => res.json(req.accepts("html", "json", "image/png") || null));
app.post("/is", (req, res) => res.json([req.is("json"), req.is("text/*"), req.is("+json")]));

for (const path of ["/users/:id", "/files/*rest", "/opt{/:a}{/:b}", "/name/:file{.:ext}",
  "/trip/:from-:to", "/two/*a/x/*b", "/mix/:a-*b", "/lit\\(1\\)", ["/one", "/other/:x"],
  /^\/re\/(\d+)-(\w+)$/]) app.get(path, where);
app.route("/book").get(where).put(where).delete(where);
app.all("/any", (req, res) => res.send(req.method));
app.get("/skip", (req, res, next) => next("route"), (req, res) => res.send("no"));
app.get("/skip", (req, res) => res.send("second"));
app.use("/old", (req, res, next) => { req.url = "/new" + req.url; next(); });
app.get("/old/new/:x", where);

const router = express.Router({ mergeParams: true });
router.param("n", (req, res, next, value) => {
  res.append("X-Param", value);
  next(value === "0" ? "route" : undefined);
});
router.get("/leave", (req, res, next) => next("router"));
router.get("/n/:n", (req, res, next) => next());
router.get(["/", "/n/:n", "/leave"], where);
app.use("/org/:org", router);
app.get("/org/:name/leave", where);
const strict = express().enable("strict routing").enable("case sensitive routing");
app.use("/strict", strict.set("etag", "strong").get("/Dir/", where));

app.post("/body", express.json(), express.urlencoded(), express.text(), echo);
app.post("/nested", express.urlencoded({ extended: true }), echo);
app.post("/raw", express.raw({ limit: 4 }), (req, res) => res.send(req.body));
app.use("/static", express.static(root, { extensions: ["txt"], maxAge: 60000 }));
app.use("/closed", express.static(root, { fallthrough: false }));
app.get("/file/*name", (req, res) => res.sendFile(req.params.name.join("/"), { root }));
app.get("/download", (req, res) => res.download("a.txt", "€ rates.txt", { root }));

app.get(["/throw", "/caught"], () => { throw new Error("<secret>"); });
app.get("/reject", async () => { await null; throw new Error("<secret>"); });
app.use("/caught", (error, req, res, next) => res.status(418).send(error.message));

const server = app.listen(0, "127.0.0.1", () => console.log(String(server.address().port)));
