const http = require("node:http");

function answer(req, res) {
  res.writeHead(200, { "Content-Type": "text/plain", "Content-Length": 13 });
  res.end("Hello, world!");
}

async function answerAsync(req, res) {
  res.writeHead(200, { "Content-Type": "text/plain", "Content-Length": 13 });
  res.end("Hello, world!");
}

const handler = { plain: answer, async: answerAsync }[process.argv[2]];
const pem = process.argv[3] && require("node:fs").readFileSync(process.argv[3]);
const server = pem
  ? require("node:https").createServer({ keepAliveTimeout: 75000, key: pem, cert: pem }, handler)
  : http.createServer({ keepAliveTimeout: 75000 }, handler);
server.listen(0, "127.0.0.1", () => console.log(String(server.address().port)));
