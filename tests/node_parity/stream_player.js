// Plays the scenarios on standard input, and prints what happened in each. The twin of
// stream_player.py, which describes them.
const stream = require("node:stream");

const IS_OLD = parseInt(process.versions.node) < 26;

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
    else this.finish(this.flawed ? null : this.log);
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
      this.flawed ||= this.isFlawed(this.streams[name], `_${label}`);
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
    this.streams[name] = new stream[type](settings).setMaxListeners(0);
    this.streams[name].on("unpipe", (source) => {
      this.flawed ||= !source.readableEnded && !this.hasPipeline && this.isFlawed(source, "unpipe");
    });
    for (const event of events) this.streams[name].on(event, (value) => this.note(name, event, show(value)));
  }

  // What we do not follow. A scenario that comes upon one of these is not compared.
  isFlawed(target, verb, argument) {
    switch (verb) {
      case "read": // an older Node joins all that is buffered
      case "pull":
        return IS_OLD && !argument && !target.readableObjectMode;
      case "end_told": // the callback may never be called
        return target.destroyed;
      case "cork": // the stream never finishes
        return target.writableEnded && !target.writableFinished;
      case "finished": // success is reported early, or wrongly
        return (target.destroyed && !target.closed) || (target.writableEnded && argument.readable === false);
      case "pipe": // a chunk is lost
        return this.streams[argument].destroyed;
      case "destroy": // a pipeline waits for an end that may never come
        return this.hasPipeline && !argument && target._readableState?.ended && target.readableLength > 0;
      case "data": // an older Node lets a destroyed stream resume
        return IS_OLD && target.destroyed;
      case "unpipe": // an older Node leaves a shared source paused
        return IS_OLD;
      case "_write": // writing goes on after a write has failed
      case "_writev":
      case "_transform":
        return Boolean(target.errored);
    }
  }

  act(name, verb, argument = null) {
    const target = this.streams[name];
    const told = (error) => this.note(name, `${verb} callback`, show(error));
    const read = () => {
      const chunk = target.read(argument ?? undefined);
      this.note(name, "read", show(chunk));
      return chunk;
    };
    const onData = (chunk) => {
      this.flawed ||= this.isFlawed(target, "data");
      this.note(name, "data", show(chunk));
    };
    const readAll = () => {
      while (read() !== null);
    };
    const actions = {
      read,
      listen: () => target.on("data", onData),
      pull: () => target.on("readable", () => (this.note(name, "readable"), readAll())),
      stop_pulling: () => target.listenerCount("readable") && target.removeAllListeners("readable"),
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
    this.hasPipeline ||= verb === "pipeline";
    (actions[verb] ?? (() => target[verb]()))();
    this.flawed ||= this.isFlawed(target, verb, argument);
  }
}

(async () => {
  const logs = [];
  for (const scenario of JSON.parse(require("node:fs").readFileSync(0)))
    logs.push(await new Promise((finish) => setImmediate(() => new Player(scenario, finish))));
  console.log(JSON.stringify({ is_old: IS_OLD, logs }));
})();
