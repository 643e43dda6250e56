// npm's ws as an echo server, or as a client that prints what happened to it.
const { WebSocket, WebSocketServer } = require("../node_parity/node_modules/ws");

const [role, url] = process.argv.slice(2);

function serve() {
  const server = new WebSocketServer({ port: 0, host: "127.0.0.1", maxPayload: Number(url) });
  server.on("listening", () => console.log(String(server.address().port)));
  server.on("connection", (ws) => {
    ws.on("message", (data, binary) => ws.send(data, { binary }));
    ws.on("error", (error) => console.log(error.code));
  });
}

function visit() {
  const sent = [0, 125, 126, 65535, 65536, 3e6].flatMap((size) => [
    "é".repeat(size / 2) + "a".repeat(size % 2),
    require("node:crypto").randomBytes(size),
  ]);
  const ws = new WebSocket(url, ["a", "b"], { ca: process.env.TEST_CA });
  const seen = { echoes: 0 };
  ws.on("open", () => {
    sent.forEach((message) => ws.send(message));
    ws.send("frag", { fin: false });
    ws.ping("probe");
    ws.send("ments");
    sent.push("fragments");
  });
  ws.on("pong", (data) => (seen.pong = String(data)));
  ws.on("message", (data, binary) => {
    const due = sent.shift();
    seen.echoes += binary === Buffer.isBuffer(due) && data.equals(Buffer.from(due));
    if (sent.length === 0) ws.ping("probe"), ws.once("pong", () => ws.close(4001, "done"));
  });
  ws.on("close", (code, reason) => {
    console.log(JSON.stringify({ ...seen, protocol: ws.protocol, code, reason: String(reason) }));
  });
}

({ serve, visit })[role]();
