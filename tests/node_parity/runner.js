// Runs a JSON list of programs from stdin, one after another, and prints what each logged.
// test_order_parity.py holds the twin of each helper.
const programs = JSON.parse(require("node:fs").readFileSync(0, "utf8"));
const logs = [];

function show(value) {
  if (value instanceof AggregateError) return { errors: show(value.errors) };
  if (value instanceof TypeError) return "TypeError";
  if (Array.isArray(value)) return value.map(show);
  if (value?.status) return [value.status, show(value.value), show(value.reason)];
  return value ?? null;
}

const log = (...values) => void logs.at(-1).push(show(values));

const helpers = {
  log,
  next_tick: process.nextTick,
  queue_microtask: queueMicrotask,
  set_immediate: setImmediate,
  clear_immediate: clearImmediate,
  set_timeout: setTimeout,
  clear_timeout: clearTimeout,
  thenable: (value) => ({ then: (resolve) => resolve(value) }),
  watch: (label, promise) =>
    promise.then((value) => log(label, value), (reason) => log(label, "rejected", reason)),
  deferred() {
    const parts = {};
    parts.promise = new Promise((resolve, reject) => Object.assign(parts, { resolve, reject }));
    return parts;
  },
  twice(callback) {
    let runs = 0;
    const interval = setInterval(() => {
      if (++runs === 2) clearInterval(interval);
      callback();
    }, 1);
  },
};

process.on("unhandledRejection", (reason) => log("unhandled", reason));
process.on("rejectionHandled", () => {});
process.on("exit", () => require("node:fs").writeFileSync(process.argv[2], JSON.stringify(logs)));
process.on("beforeExit", () => {
  if (logs.length === programs.length) return;
  const define = new Function(...Object.keys(helpers), `${programs[logs.length]}\nreturn program`);
  logs.push([]);
  setImmediate(define(...Object.values(helpers)));
});
