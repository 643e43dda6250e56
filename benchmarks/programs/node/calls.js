const assert = require("node:assert");
const childProcess = require("node:child_process");
const crypto = require("node:crypto");
const { once } = require("node:events");
const fs = require("node:fs");
const { finished } = require("node:stream/promises");
const { promisify } = require("node:util");
const { Worker } = require("node:worker_threads");
const { main } = require("./timing.js");

const SIZE = fs.statSync("data").size;
const CHUNK = Buffer.alloc(100, "x");
const ITERATIONS = 10000;

// Node's callback functions are faster than those of fs.promises, except for a large file.
const [readdir, copyFile, appendFile] = [fs.readdir, fs.copyFile, fs.appendFile].map(promisify);
const [randomBytes, scrypt, pbkdf2] = [crypto.randomBytes, crypto.scrypt, crypto.pbkdf2].map(promisify);
const execFile = promisify(childProcess.execFile);

const repeated = (call) => async (count, done, ...args) => {
  while (count--) await call(...args);
  done();
};

function removeOutput(size) {
  assert(fs.statSync("output").size === size);
  fs.unlinkSync("output");
}

function queued(digest, size) {
  let last;
  return async (count, done) => {
    const derive = (_, index) => pbkdf2(`${index}`, "salt", ITERATIONS, size, digest);
    const keys = await Promise.all(Array.from({ length: count }, derive));
    last ??= crypto.pbkdf2Sync(`${count - 1}`, "salt", ITERATIONS, size, digest);
    assert(keys.at(-1).equals(last));
    done();
  };
}

let isListed = false;
let isCompared = false; // the first copy is, in the warm-up, which is not timed

main({
  read_64m: repeated(async () => assert((await fs.promises.readFile("data")).length === SIZE)),

  fs_readdir: repeated(async (size) => {
    if (!isListed) {
      fs.mkdirSync("listed");
      for (let i = 0; i < size; i++) fs.writeFileSync(`listed/file-${i}.txt`, "");
      isListed = true;
    }
    assert((await readdir("listed")).length === Number(size));
  }),

  fs_copy: repeated(async () => {
    await copyFile("data", "output");
    if (!isCompared) assert(fs.readFileSync("output").equals(fs.readFileSync("data")));
    isCompared = true;
    removeOutput(SIZE);
  }),

  async fs_append(count, done) {
    for (let i = 0; i < count; i++) await appendFile("output", CHUNK);
    removeOutput(count * CHUNK.length);
    done();
  },

  async fs_small_writes(count, done) {
    const file = fs.createWriteStream("output");
    for (let i = 0; i < count; i++) if (!file.write(CHUNK)) await once(file, "drain");
    await finished(file.end());
    removeOutput(count * CHUNK.length);
    done();
  },

  random_bytes: repeated(async () => assert((await randomBytes(16)).length === 16)),

  random_bytes_sync(count, done) {
    while (count--) assert(crypto.randomBytes(16).length === 16);
    done();
  },

  hash_small(count, done) {
    let digest;
    while (count--) digest = crypto.hash("sha256", CHUNK, "hex");
    assert(digest === "09ecb6ebc8bcefc733f6f2ec44f791abeed6a99edf0cc31519637898aebd52d8");
    done();
  },

  hmac_small(count, done) {
    let digest;
    while (count--) digest = crypto.createHmac("sha256", "key").update(CHUNK).digest("hex");
    assert(digest === "5aa897f347bf7a3f4f4cb0ff95e2ec09b2f0273a6d1f4965c6add6a27f56762d");
    done();
  },

  scrypt: repeated(async () => {
    assert((await scrypt("a", "b", 16)).toString("hex") === "87c5081bda438d4970b5384aa840b362");
  }),

  pbkdf2_queued_sha256: queued("sha256", 32),
  pbkdf2_queued_sha512: queued("sha512", 64),

  child_output: repeated(async () => {
    const { stdout } = await execFile("cat", ["data"], { encoding: "buffer", maxBuffer: SIZE });
    assert(stdout.length === SIZE);
  }),

  worker_start: repeated(async () => {
    assert((await once(new Worker("0", { eval: true }), "exit"))[0] === 0);
  }),
});
