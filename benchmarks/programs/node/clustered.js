const cluster = require("node:cluster");
const http = require("node:http");

const PID = String(process.pid);
let starting = Number(process.argv[2]);

function answer(req, res) {
  res.writeHead(200, { "Content-Type": "text/plain", "Content-Length": 13, "X-Worker": PID });
  res.end("Hello, world!");
}

if (cluster.isPrimary) {
  if (process.argv[3] === "none") cluster.schedulingPolicy = cluster.SCHED_NONE;
  for (let i = 0; i < starting; i++) cluster.fork();
  cluster.on("listening", (worker, address) => --starting || console.log(String(address.port)));
} else {
  http.createServer({ keepAliveTimeout: 75000 }, answer).listen(0, "127.0.0.1");
}
