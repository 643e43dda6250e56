const { equal, ok } = require("node:assert/strict");
const dns = require("node:dns/promises");
const { once } = require("node:events");
const fs = require("node:fs");
const net = require("node:net");
const tls = require("node:tls");

const MIB = 1024 * 1024;
const BLOCK = Buffer.alloc(64 * 1024);
const ADDRESS = "https://example.com/shop/a%20b/?q=caf%C3%A9+au+lait&page=2&sort=price&tag=x&tag=y#top";

require("./timing").main({
  connect(count, done) {
    const server = net.createServer((each) => each.end("hi"));
    function dial() {
      if (--count < 0) server.close(done);
      else net.connect(server.address().port, "127.0.0.1").on("close", dial).resume();
    }
    server.listen(0, "127.0.0.1", dial);
  },

  bulk(count, done, pem) {
    let size = 0;
    function receive(socket) {
      socket.on("data", (chunk) => (size += chunk.length)).on("end", () => {
        equal(size, count * MIB);
        server.close(done);
      });
    }
    const key = pem && fs.readFileSync(pem);
    const server = pem ? tls.createServer({ key, cert: key }, receive) : net.createServer(receive);
    server.listen(0, "127.0.0.1", async () => {
      const place = { port: server.address().port, host: "127.0.0.1", rejectUnauthorized: false };
      const socket = (pem ? tls : net).connect(place);
      for (let i = 0; i < (count * MIB) / BLOCK.length; i++) {
        if (!socket.write(BLOCK)) await once(socket, "drain");
      }
      socket.end().resume();
    });
  },

  async broadcast(count, done) {
    const { WebSocket, WebSocketServer } = require("../../../tests/node_parity/node_modules/ws");
    const server = new WebSocketServer({ port: 0, host: "127.0.0.1" });
    await once(server, "listening");
    const clients = [];
    const send = () => server.clients.forEach((client) => client.send("x".repeat(64)));
    function received() {
      if (--count === 0) {
        clients.forEach((client) => client.close());
        server.close(done);
      } else if (count % clients.length === 0) send();
    }
    while (clients.length < 100) {
      clients.push(new WebSocket(`ws://127.0.0.1:${server.address().port}`).on("message", received));
      await once(clients.at(-1), "open");
    }
    send();
  },

  async fetch(count, done, url) {
    while (count--) equal((await (await fetch(url)).arrayBuffer()).byteLength, MIB);
    done();
  },

  async lookup(count, done) {
    while (count--) ok((await dns.lookup("localhost")).address);
    done();
  },

  parse_url(count, done) {
    while (count--) {
      const url = new URL(ADDRESS);
      ok(url.pathname === "/shop/a%20b/" && url.searchParams.get("page") === "2");
    }
    done();
  },
});
