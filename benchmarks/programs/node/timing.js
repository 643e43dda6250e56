// Times a workload: `program.js FUNCTION ARGS PLAN`. The twin of timing.py.
//
// A workload is `function(count, done, ...args)`: it does `count` operations and then calls `done()`.
// After its first turn, the program takes another for each byte of its input.

// The callback of every scheduling workload: it calls `done` the last time.
exports.countdown = (count, done) => () => {
  if (--count === 0) done();
};

function cpuSeconds() {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1e6;
}

const wallSeconds = () => performance.now() / 1e3;

// Runs at least one batch, and returns the seconds that an operation took.
async function repeat(runBatch, size, seconds) {
  const wall = wallSeconds();
  const cpu = cpuSeconds();
  let count = 0;
  do {
    await runBatch();
    count += size;
  } while (wallSeconds() - wall < seconds);
  return { wall: (wallSeconds() - wall) / count, cpu: (cpuSeconds() - cpu) / count };
}

exports.main = async (workloads) => {
  const [name, ...args] = process.argv.slice(2, -1);
  const plan = JSON.parse(process.argv.at(-1));
  const runBatch = () => new Promise((done) => setImmediate(workloads[name], plan.batch, done, ...args));

  process.exitCode = 1; // stands if a workload never finishes
  if (plan.warm_up) await repeat(runBatch, plan.batch, plan.warm_up);
  do console.log(JSON.stringify(await repeat(runBatch, plan.batch, plan.duration)));
  while (require("node:fs").readSync(0, Buffer.alloc(1)));
  process.exitCode = 0;
};
