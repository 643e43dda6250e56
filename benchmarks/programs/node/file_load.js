const assert = require("node:assert");
const { execFileSync, spawn } = require("node:child_process");
const { once } = require("node:events");
const fs = require("node:fs");
const net = require("node:net");
const { pipeline } = require("node:stream/promises");
const { main } = require("./timing.js");

const SIZE = fs.statSync("data").size;
const AT_ONCE = 64;
const PIPED = { highWaterMark: 256 * 1024 }; // as pynodeloop reads a piped file

const atOnce = (worker) => (count, done) =>
  Promise.all(Array.from({ length: AT_ONCE }, () => worker(count / AT_ONCE))).then(done);

// Node's callback functions are faster than those of fs.promises.
const stat = require("node:util").promisify(fs.stat);
const readFile = require("node:util").promisify(fs.readFile);

let isCompared = false; // the first copy is, in the warm-up, which is not timed

main({
  fs_stat: atOnce(async (count) => {
    while (count--) assert((await stat("data")).size === SIZE);
  }),

  fs_read_file: atOnce(async (count) => {
    while (count--) assert((await readFile("data")).length === SIZE);
  }),

  fs_handle_read: atOnce(async (count) => {
    const buffer = Buffer.alloc(SIZE);
    const file = await fs.promises.open("data");
    while (count--) assert((await file.read(buffer, 0, SIZE, 0)).bytesRead === SIZE);
    await file.close();
  }),

  async fs_pipe_socket(count, done) {
    const server = net.createServer((socket) => pipeline(fs.createReadStream("data", PIPED), socket));
    await once(server.listen(0, "127.0.0.1"), "listening");
    const [program, ...args] = JSON.parse(fs.readFileSync("receiver"));
    const receiver = spawn(program, [...args, server.address().port], { stdio: "inherit" });
    assert((await once(receiver, "exit"))[0] === 0);
    server.close(done);
  },

  async fs_pipe_file(count, done) {
    await pipeline(fs.createReadStream("data", PIPED), fs.createWriteStream("copy", PIPED));
    assert(fs.statSync("copy").size === SIZE);
    if (!isCompared) execFileSync("cmp", ["data", "copy"]);
    isCompared = true;
    execFileSync("rm", ["copy"]); // in a process whose CPU time is not counted
    done();
  },
});
