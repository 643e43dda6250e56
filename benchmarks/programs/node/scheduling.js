const assert = require("node:assert");
const { EventEmitter } = require("node:events");
const { setTimeout: sleep } = require("node:timers/promises");
const { countdown, main } = require("./timing.js");

const never = () => assert.fail("a cleared timer fired");

main({
  immediate(count, done) {
    const step = countdown(count, done);
    for (let i = 0; i < count; i++) setImmediate(step);
  },

  timer_clear(count, done) {
    for (let i = 0; i < count; i++) clearTimeout(setTimeout(never, 1000));
    done();
  },

  timer_clear_bulk(count, done) {
    const timers = [];
    for (let i = 0; i < count; i++) timers.push(setTimeout(never, 1000));
    for (const timer of timers) clearTimeout(timer);
    done();
  },

  timer_fire(count, done) {
    const step = countdown(count, done);
    for (let i = 0; i < count; i++) setTimeout(step, 1);
  },

  timer_scattered(count, done) {
    const step = countdown(count, done);
    for (let i = 0; i < count; i++) setTimeout(step, 1 + ((i * 37) % 100));
  },

  next_tick(count, done) {
    const step = countdown(count, done);
    for (let i = 0; i < count; i++) process.nextTick(step);
  },

  then_resolved(count, done) {
    const step = countdown(count, done);
    const promise = Promise.resolve(1);
    for (let i = 0; i < count; i++) promise.then(step);
  },

  then_chain(count, done) {
    const step = countdown(count, done);
    let promise = Promise.resolve(1);
    for (let i = 0; i < count; i++) promise = promise.then(step);
  },

  async await_resolved(count, done) {
    const promise = Promise.resolve(1);
    let total = 0;
    for (let i = 0; i < count; i++) total += await promise;
    assert(total === count);
    done();
  },

  promise_all(count, done) {
    const promises = [];
    for (let i = 0; i < count; i++) promises.push(Promise.resolve(i));
    Promise.all(promises).then((values) => {
      assert(values.length === count);
      done();
    });
  },

  sleepers(count, done) {
    const step = countdown(count, done);
    const sleeper = async () => {
      await sleep(1);
      step();
    };
    for (let i = 0; i < count; i++) sleeper();
  },

  abort(count, done) {
    const step = countdown(count, done);
    for (let i = 0; i < count; i++) {
      const controller = new AbortController();
      controller.signal.addEventListener("abort", step);
      controller.abort();
    }
  },

  listeners(count, done) {
    const step = countdown(2 * count, done);
    const emitter = new EventEmitter().setMaxListeners(0);
    const added = Array.from({ length: count }, () => () => step());
    for (const listener of added) emitter.on("event", listener).once("once", listener);
    emitter.emit("event");
    emitter.emit("once");
    for (const listener of added) emitter.off("event", listener);
  },

  emit(count, done) {
    const emitter = new EventEmitter();
    emitter.on("event", countdown(count, done));
    for (let i = 0; i < count; i++) emitter.emit("event", 1);
  },
});
