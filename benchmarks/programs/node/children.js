const assert = require("node:assert");
const childProcess = require("node:child_process");
const { main } = require("./timing.js");

function spawn(count, done) {
  childProcess.spawn("true").on("close", (code) => {
    assert(code === 0);
    if (count > 1) spawn(count - 1, done);
    else done();
  });
}

// One child serves every batch, so that its start falls in the warm-up.
let child;

function round_trip(count, done, size) {
  const text = "x".repeat(Number(size));
  child ??= childProcess.fork(__filename);
  child.unref();

  function onMessage(message) {
    assert(message.id === count);
    assert(message.text.length === text.length);
    if (--count) {
      child.send({ id: count, text });
    } else {
      child.off("message", onMessage).channel.unref();
      done();
    }
  }

  child.on("message", onMessage).channel.ref();
  child.send({ id: count, text });
}

if (process.send) process.on("message", (message) => process.send(message));
else main({ spawn, round_trip });
