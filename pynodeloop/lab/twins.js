// The programs of the experiments that can be compared, for Node. Each has its twin's name.
"use strict";

const crypto = require("node:crypto");
const fs = require("node:fs");
const https = require("node:https");

const report = (row) => fs.writeSync(1, `${JSON.stringify({ row })}\n`);

function stopwatch() {
  const start = performance.now();
  return () => Math.round((performance.now() - start) * 100) / 100;
}

const hash = (iterations, done) => crypto.pbkdf2("a", "b", iterations, 512, "sha512", done);

function reporter(elapsed, columns) {
  return (error) => {
    if (error) throw error;
    report({ ...columns, thread: null, waited_ms: null, ended_ms: elapsed() });
  };
}

const programs = {
  two_timers({ delay }) {
    const elapsed = stopwatch();
    const say = (event) => report({ event, time_ms: elapsed() });
    say("Starting");
    setTimeout(say, delay, `${delay} ms timer`);
    setTimeout(say, 0, "0 ms timer");
    say("Stopping");
    process.on("exit", () => say("exit"));
  },

  hash_at_once({ hashes, iterations }) {
    const elapsed = stopwatch();
    for (let number = 1; number <= hashes; number++) {
      hash(iterations, reporter(elapsed, { task: `hash ${number}` }));
    }
  },

  three_kinds({ hashes, iterations, pem }) {
    const server = https.createServer({ key: pem, cert: pem }, (req, res) => res.end("Hello"));
    server.listen(0, "127.0.0.1", () => {
      const elapsed = stopwatch();
      const options = { ca: pem, agent: false };
      https.get(`https://127.0.0.1:${server.address().port}/`, options, (res) => {
        res.on("end", reporter(elapsed, { task: "request" }));
        res.on("end", () => server.close()).resume();
      });
      fs.readFile(__filename, reporter(elapsed, { task: "file read" }));
      for (let number = 1; number <= hashes; number++) {
        hash(iterations, reporter(elapsed, { task: `hash ${number}` }));
      }
    });
  },
};

const order = JSON.parse(fs.readFileSync(0, "utf8"));
programs[order.function](order.arguments);
