// Plays the scenarios on standard input, and prints what happened in each. The twin of
// stream_player.py, which describes them.
const stream = require("node:stream");

const failure = (code) => Object.assign(new Error(code), { code });
const show = (value) => (value instanceof Error ? value.code : value == null ? null : `${value}`);

class Player {
  constructor(scenario, finish) {
    Object.assign(this, { log: [], streams: {}, turn: 0, pending: 0, finish });
    for (const [name, spec] of Object.entries(scenario.streams)) this.add(name, spec);
    for (const [when, ...action] of scenario.steps) this.schedule(when, () => this.act(...action));
    setImmediate(() => this.nextTurn());
  }

  note(...words) {
    this.log.push([this.turn, ...words]);
  }

  nextTurn() {
    this.turn++;
    if (this.pending) setImmediate(() => this.nextTurn());
    else this.finish(this.log);
  }

  schedule(when, action) {
    if (when === "now") return action();
    if (when === "tick") return process.nextTick(action);
    if (when === "microtask") return queueMicrotask(action);
    if (Array.isArray(when)) {
      let [name, event, count] = when;
      return this.streams[name].on(event, () => --count === 0 && action());
    }
    this.pending++;
    setImmediate(() => {
      this.pending--;
      this.schedule(when - 1 || "now", action);
    });
  }

  // An operation that follows its list of [when, outcome], and then repeats the last entry.
  operation(name, label, plan, perform) {
    let calls = 0;
    return (...args) => {
      const [when, outcome] = plan[Math.min(calls++, plan.length - 1)];
      const done = label === "read" ? null : args.pop();
      const given = label === "writev" ? args[0].map(({ chunk }) => chunk).join() : args[0];
      this.note(name, `_${label}`, label === "read" ? null : show(given));
      const fail = done ?? ((error) => this.streams[name].destroy(error));
      this.schedule(when, () =>
        outcome === "fail" ? fail(failure(`${name}.${label}`)) : perform(outcome, done, given),
      );
    };
  }

  add(name, { type, options, operations, events }) {
    const push = (chunk) => this.note(name, "push", this.streams[name].push(chunk));
    const performers = {
      read: (chunks) => chunks.forEach(push),
      transform(copies, done, chunk) {
        for (let i = 1; i < copies; i++) push(chunk);
        done(null, copies ? chunk : null);
      },
      flush: (chunk, done) => done(null, chunk),
      destroy: (_, done, error) => done(error),
    };
    const settings = {};
    for (const [key, value] of Object.entries(options))
      settings[key.replace(/_(.)/g, (_, letter) => letter.toUpperCase())] = value;
    for (const [label, plan] of Object.entries(operations))
      settings[label] = this.operation(name, label, plan, performers[label] ?? ((_, done) => done()));
    this.streams[name] = new stream[type](settings);
    for (const event of events) this.streams[name].on(event, (value) => this.note(name, event, show(value)));
  }

  differsOnPurpose(target, verb, argument) {
    return {
      end_told: target.destroyed,
      cork: target.writableEnded,
      finished: target.destroyed && !target.closed,
      pipe: this.streams[argument]?.destroyed || !target.listenerCount("data"),
      stop_pulling: !target.listenerCount("readable"),
    }[verb];
  }

  act(name, verb, argument = null) {
    const target = this.streams[name];
    const told = (error) => this.note(name, `${verb} callback`, show(error));
    const read = () => {
      const chunk = target.read(argument ?? undefined);
      this.note(name, "read", show(chunk));
      return chunk;
    };
    const readAll = () => {
      while (read() !== null);
    };
    const actions = {
      read,
      listen: () => target.on("data", (chunk) => this.note(name, "data", show(chunk))),
      pull: () => target.on("readable", () => (this.note(name, "readable"), readAll())),
      stop_pulling: () => target.removeAllListeners("readable"),
      unshift: () => target.unshift(argument),
      write: () => this.note(name, "write", target.write(argument)),
      write_told: () => this.note(name, "write", target.write(argument, told)),
      end: () => target.end(argument),
      end_told: () => target.end(argument, told),
      destroy: () => target.destroy(argument && failure(argument)),
      pipe: () => target.pipe(this.streams[argument]),
      unpipe: () => target.unpipe(this.streams[argument]),
      finished: () => stream.finished(target, argument, told),
      pipeline: () => stream.pipeline(target, ...argument.map((key) => this.streams[key]), told),
      measure: () => this.note(name, "holds", target.readableLength ?? 0, target.writableLength ?? 0),
    };
    if (this.differsOnPurpose(target, verb, argument)) return;
    (actions[verb] ?? (() => target[verb]()))();
  }
}

(async () => {
  const logs = [];
  for (const scenario of JSON.parse(require("node:fs").readFileSync(0)))
    logs.push(await new Promise((finish) => setImmediate(() => new Player(scenario, finish))));
  console.log(JSON.stringify(logs));
})();
