process.env.NODE_ENV = "production";
const http = require("node:http");
const { setTimeout: sleep } = require("node:timers/promises");

const MODULES = "../../../tests/node_parity/node_modules";

const ROUTES = {
  "/": (req, res) => res.end("ok"),
  "/headers": (req, res) => res.end(String(Object.values(req.headers).reduce((sum, value) => sum + value.length, 0))),
  "/upload"(req, res) {
    let size = 0;
    req.on("data", (chunk) => (size += chunk.length)).on("end", () => res.end(String(size)));
  },
  async "/wait"(req, res) {
    await sleep(1);
    res.end("ok");
  },
};

function expressApp() {
  const express = require(`${MODULES}/express`);
  const cookie = require(`${MODULES}/cookie`);
  const app = express().disable("x-powered-by");
  app.get("/headers", (req, res) => res.send(cookie.parse(req.headers.cookie).c0));
  app.post("/json", express.json({ limit: "20mb" }), (req, res) => res.json(req.body));
  app.post("/form", express.urlencoded(), (req, res) => res.send(req.body.q));
  return app;
}

const handler = process.argv[2] === "http" ? (req, res) => ROUTES[req.url](req, res) : expressApp();
const server = http.createServer({ keepAliveTimeout: 75000 }, handler);
server.listen(0, "127.0.0.1", () => console.log(String(server.address().port)));
