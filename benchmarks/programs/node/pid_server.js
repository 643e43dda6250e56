const server = require("node:http").createServer((req, res) => {
  req.resume().on("end", () => res.end(String(process.pid)));
});
server.listen(process.env.PORT, "127.0.0.1");
// The graceful stop that PM2's manual asks of an app.
process.on("SIGINT", () => server.close(() => process.exit(0)));
