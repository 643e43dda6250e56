"""Plays a scenario on our streams, and lists what happened. The twin of stream_player.js.

A scenario has `streams`, each a type, options, operations and the events to note, and `steps`, each
[when, stream, verb, argument]. `when` is "now", "tick", "microtask", a number of turns, or
[stream, event, count] for inside a listener. An operation is a list of [when, outcome].
"""

import itertools

import pynodeloop as node
from pynodeloop import stream


def failure(code):
    error = Exception(code)
    error.code = code
    return error


def show(value):
    if isinstance(value, Exception):
        return getattr(value, "code", repr(value))
    return value.decode() if isinstance(value, bytes) else value


def play(scenario):
    player = Player()
    node.set_immediate(player.start, scenario)
    node.run()
    return player.log


class Player:
    def __init__(self):
        self.log, self.streams, self.turn, self.pending = [], {}, 0, 0

    def start(self, scenario):
        for name, spec in scenario["streams"].items():
            self.add(name, **spec)
        for when, *action in scenario["steps"]:
            self.schedule(when, lambda action=action: self.act(*action))
        node.set_immediate(self.next_turn)

    def note(self, *words):
        self.log.append([self.turn, *words])

    def next_turn(self):
        self.turn += 1
        if self.pending:
            node.set_immediate(self.next_turn)

    def schedule(self, when, action):
        def a_turn_later():
            self.pending -= 1
            self.schedule(when - 1 or "now", action)

        if when == "now":
            action()
        elif when == "tick":
            node.next_tick(action)
        elif when == "microtask":
            node.queue_microtask(action)
        elif isinstance(when, list):
            name, event, count = when
            seen = itertools.count(1)
            self.streams[name].on(event, lambda: next(seen) == count and action())
        else:
            self.pending += 1
            node.set_immediate(a_turn_later)

    def operation(self, name, label, plan, perform):
        entries = itertools.chain(plan, itertools.repeat(plan[-1]))

        def call(*args):
            when, outcome = next(entries)
            done = self.streams[name].destroy if label == "read" else args[-1]
            given = args[0] if len(args) > 1 else None
            shown = ",".join(map(show, given)) if label == "writev" else show(given)
            self.note(name, f"_{label}", shown)
            if outcome == "fail":
                self.schedule(when, lambda: done(failure(f"{name}.{label}")))
            else:
                self.schedule(when, lambda: perform(outcome, done, given))

        return call

    def add(self, name, type, options, operations, events):
        def push(*chunks):
            for chunk in chunks:
                self.note(name, "push", self.streams[name].push(chunk))

        def transform(copies, done, chunk):
            push(*[chunk] * (copies - 1))
            done(None, chunk if copies else None)

        performers = {
            "read": lambda chunks, *_: push(*chunks),
            "transform": transform,
            "flush": lambda chunk, done, _: done(None, chunk),
            "destroy": lambda _, done, error: done(error),
        }
        functions = {
            label: self.operation(name, label, plan, performers.get(label, lambda *a: a[1]()))
            for label, plan in operations.items()
        }
        self.streams[name] = getattr(stream, type)(**options, **functions).set_max_listeners(0)
        for event in events:
            self.streams[name].on(event, self.listener(name, event))

    def listener(self, name, event):
        return lambda value=None: self.note(name, event, show(value))

    def act(self, name, verb, argument=None):
        target = self.streams[name]
        told = self.listener(name, f"{verb} callback")

        def read():
            chunk = target.read(argument)
            self.note(name, "read", show(chunk))
            return chunk

        def read_all():
            self.note(name, "readable")
            while read() is not None:
                pass

        def unless_refused(call):
            """Where Node drops a write to a closed stream in silence, ours raises."""
            try:
                return call(argument)
            except (RuntimeError, BrokenPipeError):
                assert target.destroyed
                return False

        def measure():
            lengths = [getattr(target, f"{side}_length", 0) for side in ("readable", "writable")]
            self.note(name, "holds", *lengths)

        actions = {
            "read": read,
            "listen": lambda: target.on("data", self.listener(name, "data")),
            "pull": lambda: target.on("readable", read_all),
            "stop_pulling": lambda: target.remove_all_listeners("readable"),
            "unshift": lambda: target.unshift(argument),
            "write": lambda: self.note(name, "write", unless_refused(target.write)),
            "write_told": lambda: self.note(name, "write", target.write(argument, told)),
            "end": lambda: unless_refused(target.end),
            "end_told": lambda: target.end(argument, told),
            "destroy": lambda: target.destroy(argument and failure(argument)),
            "pipe": lambda: target.pipe(self.streams[argument]),
            "unpipe": lambda: target.unpipe(self.streams[argument]),
            "finished": lambda: stream.finished(target, told, **argument),
            "pipeline": lambda: stream.pipeline(target, *map(self.streams.get, argument), told),
            "measure": measure,
        }
        (actions.get(verb) or getattr(target, verb))()
