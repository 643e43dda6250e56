const assert = require("node:assert");
const { Worker, parentPort } = require("node:worker_threads");
const { main } = require("./timing.js");

// One worker serves every batch, so that its start falls in the warm-up.
let worker;

function message(count, done, size) {
  const text = "x".repeat(Number(size));
  worker ??= new Worker(__filename);

  function onMessage(message) {
    assert(message.id === count);
    assert(message.text.length === text.length);
    if (--count) {
      worker.postMessage({ id: count, text });
    } else {
      worker.off("message", onMessage).unref();
      done();
    }
  }

  worker.on("message", onMessage).ref();
  worker.postMessage({ id: count, text });
}

if (parentPort) parentPort.on("message", (message) => parentPort.postMessage(message));
else main({ message });
