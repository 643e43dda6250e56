"""Generates the scenarios of stream_player.py."""

import itertools
import random

READABLE_EVENTS = ["end", "pause", "resume"]
WRITABLE_EVENTS = ["drain", "prefinish", "finish"]


class Author:
    """Writes one scenario. Each public method is a family of them."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.object_mode = self._chance(0.3)
        self.failure_rate = self.random.choice([0, 0, 0.1])
        self.letters = itertools.cycle("abcdefghijklmnopqrstuvwxyz")
        self.streams, self.steps = {}, []

    def _chance(self, probability):
        return self.random.random() < probability

    def _times(self, least, most):
        return range(self.random.randint(least, most))

    def _chunk(self):
        return "".join(next(self.letters) for _ in self._times(1, 4))

    def _delay(self):
        return self.random.choice(["now", "now", "now", "tick", "microtask", 1, 1, 2])

    def _plan(self, outcomes):
        usual = self._delay()
        return [
            [
                usual if self._chance(0.7) else self._delay(),
                "fail" if self._chance(self.failure_rate) else outcome,
            ]
            for outcome in outcomes
        ]

    def _add(self, name, kind):
        options = {
            "object_mode": self.object_mode,
            "high_water_mark": self.random.choice([0, 1, 2, 3, 5, 8, 100]),
        }
        outcomes, events = {}, ["error", "close"]
        if kind != "Writable":
            events += READABLE_EVENTS
        if kind != "Readable":
            events += WRITABLE_EVENTS
        if kind in ("Readable", "Duplex"):
            reads = [[self._chunk() for _ in self._times(1, 2)] for _ in self._times(0, 5)]
            outcomes["read"] = [*reads, [self._chunk(), None][self._chance(0.7) :]]
        if kind in ("Writable", "Duplex"):
            outcomes["write"] = [None] * 4
            outcomes |= {label: [None] for label in ("writev", "final") if self._chance(0.3)}
        if kind == "Duplex":
            options["allow_half_open"] = self._chance(0.7)
        if kind == "Transform":
            outcomes["transform"] = self.random.choices([0, 1, 1, 2, 3], k=4)
            if self._chance(0.4):
                outcomes["flush"] = [self.random.choice([None, "!"])]
        outcomes |= {label: [None] for label in ("construct", "destroy") if self._chance(0.15)}
        options |= {flag: False for flag in ("auto_destroy", "emit_close") if self._chance(0.04)}
        operations = {label: self._plan(each) for label, each in outcomes.items()}
        self.streams[name] = {
            "type": kind,
            "options": options,
            "operations": operations,
            "events": events,
        }

    def _when(self):
        if self._chance(0.7):
            return self.random.choice(["now", "now", "tick", "microtask", 1, 2, 3, 5])
        name = self.random.choice(list(self.streams))
        events = self.streams[name]["events"]
        event = self.random.choice(events + ["data"] * 3 * ("end" in events))
        return [name, event, self.random.choice([1, 1, 2])]

    def _step(self, name, verb, argument=None, when=None):
        self.steps.append([when or self._when(), name, verb, argument])

    def _size(self):
        return self.random.choice([None, None, 1, 2, 3, 5])

    def _read_from(self, name):
        verbs = ["listen", "listen", "pull", "pull", "read", "read", "pause", "resume", "resume"]
        for _ in self._times(1, 5):
            verb = self.random.choice([*verbs, "unshift", "stop_pulling", "measure"])
            self._step(name, verb, self._chunk() if verb == "unshift" else self._size())

    def _write_to(self, name):
        verbs = ["write", "write", "write", "write_told", "write_told", "cork", "uncork", "measure"]
        usual = self._when()
        for _ in self._times(0, 7):
            self._step(name, self.random.choice(verbs), self._chunk(), self._chance(0.7) and usual)
        for _ in range(self.random.choice([0, 1, 1, 1, 2])):
            chunk = self._chunk() if self._chance(0.3) else None
            verb = self.random.choice(["end", "end_told"])
            self._step(name, verb, chunk, self._chance(0.5) and usual)

    def _maybe_destroy(self):
        if self._chance(0.3):
            name = self.random.choice(list(self.streams))
            self._step(name, "destroy", self.random.choice([None, "early"]))

    def _chain(self):
        middle = self.random.choices(["Transform", "PassThrough"], k=self.random.randint(0, 2))
        for index, kind in enumerate(["Readable", *middle, "Writable"]):
            self._add(f"s{index}", kind)
        return list(self.streams)

    def _pipe(self, source, destination, when):
        # Shared, since a source that is not shared is closed along with its destination.
        self._step(source, "listen", when=when)
        self._step(source, "pipe", destination, when)

    def _alone(self, kind):
        self._add("s", kind)
        if kind != "Writable":
            self._read_from("s")
        if kind != "Readable":
            self._write_to("s")
        self._maybe_destroy()

    def readable(self):
        self._alone("Readable")

    def writable(self):
        self._alone("Writable")

    def duplex(self):
        self._alone("Duplex")

    def transform(self):
        self._alone(self.random.choice(["Transform", "Transform", "PassThrough"]))

    def finished(self):
        self._alone(self.random.choice(["Readable", "Writable", "Duplex", "Transform"]))
        both = self.streams["s"]["type"] in ("Duplex", "Transform")
        sides = self.random.choice([{}, {"readable": False}, {"writable": False}]) if both else {}
        self._step("s", "finished", sides)

    def chain(self):
        for source, destination in itertools.pairwise(self._chain()):
            self._pipe(source, destination, self.random.choice(["now", "now", "tick", 2]))
        self._maybe_destroy()

    def fan_out(self):
        self._add("s", "Readable")
        names = [f"w{index}" for index in self._times(2, 3)]
        for name in names:
            self._add(name, "Writable")
            self._pipe("s", name, self.random.choice(["now", "now", "now", 1]))
        if self._chance(0.3):
            self._step("s", "unpipe", self.random.choice(names))
        self._maybe_destroy()

    def pipeline(self):
        first, *rest = self._chain()
        for spec in self.streams.values():
            spec["options"].pop("emit_close", None)  # Node may then wait for ever
        self._step(first, "pipeline", rest, "now")
        self._maybe_destroy()


FAMILIES = [name for name in vars(Author) if not name.startswith("_")]


def generate(family, seed):
    author = Author(f"{family} {seed}")
    getattr(author, family)()
    return {"streams": author.streams, "steps": author.steps}
