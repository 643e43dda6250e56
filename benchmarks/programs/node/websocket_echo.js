// ws uses the native bufferutil, which is installed beside it.
const { WebSocketServer } = require("../../../tests/node_parity/node_modules/ws");

const server = new WebSocketServer({ port: 0, host: "127.0.0.1" });
server.on("listening", () => console.log(String(server.address().port)));
server.on("connection", (ws) => ws.on("message", (data, binary) => ws.send(data, { binary })));
