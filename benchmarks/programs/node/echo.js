const net = require("node:net");

const server = net.createServer({ noDelay: true }, (each) => each.on("error", () => {}).pipe(each));
server.listen(0, "127.0.0.1", () => console.log(String(server.address().port)));
