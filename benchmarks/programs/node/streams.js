const assert = require("node:assert");
const { PassThrough, Readable, Transform } = require("node:stream");
const { main } = require("./timing.js");

const CHUNK = Buffer.alloc(16, "x");

const chunks = (count) => Readable.from(Array(count).fill(CHUNK));

function collect(stream, count, done) {
  const received = [];
  stream.on("data", (chunk) => received.push(chunk));
  stream.on("end", () => {
    assert(received.length === count && received.every((chunk) => chunk === CHUNK));
    done();
  });
}

function writeThrough(stream, count, done) {
  stream.once("resume", () => {
    for (let i = 0; i < count; i++) stream.write(CHUNK);
    stream.end();
  });
  collect(stream, count, done);
}

function transform(count, done) {
  writeThrough(new Transform({ transform: (chunk, encoding, done) => done(null, chunk) }), count, done);
}

main({
  transform,
  transform_returning: transform,

  pass_through(count, done) {
    writeThrough(new PassThrough(), count, done);
  },

  from_iterator(count, done) {
    collect(chunks(count), count, done);
  },

  from_async_generator(count, done) {
    async function* generate() {
      for (let i = 0; i < count; i++) yield CHUNK;
    }
    collect(Readable.from(generate()), count, done);
  },

  async iterate(count, done) {
    for await (const _ of chunks(count)) count--;
    assert(count === 0);
    done();
  },
});
