const assert = require("node:assert");
const crypto = require("node:crypto");
const { once } = require("node:events");
const fs = require("node:fs");
const readline = require("node:readline");
const { Writable } = require("node:stream");
const { finished, pipeline } = require("node:stream/promises");
const { promisify } = require("node:util");
const zlib = require("node:zlib");
const { main } = require("./timing.js");

const FACTS = JSON.parse(fs.readFileSync("facts"));
const gzip = promisify(zlib.gzip);

// pynodeloop's sizes, for what zlib puts out and for the reads of a file that is piped to it.
const ZLIB = { chunkSize: 256 * 1024 };
const PIPED = { highWaterMark: 256 * 1024 };

const cache = (compute, value) => () => (value ??= compute());
const text = cache(() => fs.readFileSync("text"));
const textDigest = cache(() => crypto.hash("sha256", text()));

// A gzip ends with the length of what it holds.
const checkPacked = (packed) => assert(packed.readUInt32LE(packed.length - 4) === FACTS.size);

const openLines = () => readline.createInterface({ input: fs.createReadStream("text"), crlfDelay: Infinity });

async function through(path, transform, reading) {
  const chunks = [];
  const write = (chunk, encoding, done) => (chunks.push(chunk), done());
  await pipeline(fs.createReadStream(path, reading), transform, new Writable({ write }));
  return Buffer.concat(chunks);
}

main({
  readline_event(count, done) {
    let size = 0;
    openLines()
      .on("line", (line) => (size += line.length))
      .on("close", () => {
        assert(size === FACTS.size - FACTS.lines);
        done();
      });
  },

  async readline_iterate(count, done) {
    let size = 0;
    for await (const line of openLines()) size += line.length;
    assert(size === FACTS.size - FACTS.lines);
    done();
  },

  async zlib_gzip(count, done) {
    checkPacked(await through("text", zlib.createGzip(ZLIB), PIPED));
    done();
  },

  async zlib_gunzip(count, done) {
    assert((await through("text.gz", zlib.createGunzip(ZLIB), PIPED)).equals(text()));
    done();
  },

  async zlib_tiny_writes(count, done) {
    const data = text();
    const chunks = [];
    const packer = zlib.createGzip(ZLIB).on("data", (chunk) => chunks.push(chunk));
    for (let start = 0; start < data.length; start += 16) {
      if (!packer.write(data.subarray(start, start + 16))) await once(packer, "drain");
    }
    await finished(packer.end());
    checkPacked(Buffer.concat(chunks));
    done();
  },

  async zlib_small_buffer(count, done) {
    let packed;
    for (let i = 0; i < count; i++) packed = await gzip(text());
    assert(zlib.gunzipSync(packed).equals(text()));
    done();
  },

  async hash_stream(count, done) {
    assert((await through("text", crypto.createHash("sha256"))).toString("hex") === textDigest());
    done();
  },
});
