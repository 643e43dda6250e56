process.env.NODE_ENV = "production";
const express = require("../../../tests/node_parity/node_modules/express");

const [kind, folder] = process.argv.slice(2);
const app = express().disable("x-powered-by");

function identify(req, res, next) {
  req.user = "ada";
  next();
}

function label(req, res, next) {
  res.set("X-Service", "orders");
  next();
}

if (kind === "hello") {
  app.get("/", (req, res) => res.send("Hello, world!"));
} else if (kind === "json") {
  app.use(identify, label, express.json());
  app.post("/", (req, res) => res.json({ user: req.user, item: req.body.item, count: req.body.count }));
} else if (kind === "static") {
  app.use(express.static(folder));
} else {
  for (let i = 0; i < Number(kind); i++) {
    app.get(`/api/r${i}/:id`, (req, res) => res.send(`${i} ${req.params.id}`));
  }
}

const server = app.listen(0, "127.0.0.1", () => console.log(String(server.address().port)));
server.keepAliveTimeout = 75000;
