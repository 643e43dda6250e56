const crypto = require("node:crypto");
const http = require("node:http");

let filling = false;

function hashAgain(err) {
  if (err) throw err;
  if (filling) crypto.pbkdf2("a", "b", 20000, 64, "sha512", hashAgain);
}

function answer(req, res) {
  if (req.url !== "/") {
    filling = req.url === "/fill";
    for (let i = 0; i < 4; i++) hashAgain();
  }
  res.writeHead(200, { "Content-Type": "text/plain", "Content-Length": 13 });
  res.end("Hello, world!");
}

const server = http.createServer({ keepAliveTimeout: 75000 }, answer);
server.listen(0, "127.0.0.1", () => console.log(String(server.address().port)));
