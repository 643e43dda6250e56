"""Writes one random program twice, in Python and in JavaScript.

Node does not guarantee whether a timer or an immediate comes first, nor the order of timers whose
delays and starts both differ. So each program keeps to one of these plans:

microtasks  ticks, microtasks and promises alone
immediates  those, and immediates
timers      those, and timeouts and intervals that all have one delay
batch       one batch of immediates, which is over before the timers that it sets can fire
ladder      timeouts of rising delays, all set by the top level
"""

import itertools
import random
from dataclasses import dataclass, field, replace

PLANS = ("microtasks", "immediates", "timers", "batch", "ladder")
COMBINATORS = {"all": "all", "all_settled": "allSettled", "any": "any", "race": "race"}


@dataclass
class Scope:
    """What a statement may use: `later` is "immediate", "timer" or None, and the rest are names."""

    later: str | None
    depth: int = 0
    is_async: bool = False
    between_timers: bool = False
    promises: list = field(default_factory=list)
    settlers: list = field(default_factory=list)
    handles: list = field(default_factory=list)

    def inner(self, **changes):
        lists = {name: list(getattr(self, name)) for name in ("promises", "settlers", "handles")}
        return replace(self, depth=self.depth + 1, **changes, **lists)


class Twins:
    """`python` and `javascript` each define `program()`, which calls `log` as it goes."""

    def __init__(self, plan, seed):
        self.random = random.Random(f"{plan} {seed}")
        self.numbers = itertools.count(1)
        self.lines = []
        self.indent = 0
        self.open("def program():", "function program() {")
        self.top_level(plan)
        self.close()
        self.python, self.javascript = map("\n".join, zip(*self.lines, strict=True))

    def write(self, python, javascript=None):
        margin = "    " * self.indent
        self.lines.append((margin + python, margin + (javascript or f"{python};")))

    def assign(self, prefix, python, javascript=None):
        name = f"{prefix}{next(self.numbers)}"
        self.write(f"{name} = {python}", f"const {name} = {javascript or python};")
        return name

    def open(self, python, javascript):
        self.write(python, javascript)
        self.indent += 1

    def close(self):
        self.indent -= 1
        self.write("", "}")

    def top_level(self, plan):
        scope = Scope({"immediates": "immediate", "timers": "timer"}.get(plan))
        for step in range(self.random.randint(4, 9)):
            self.statement(scope)
            if plan == "batch":
                callback = self.function(replace(scope, later="timer"))
                self.write(f"set_immediate({callback})")
            elif plan == "ladder":
                self.write(f"set_timeout({self.function(scope)}, {1 + step // 3})")

    def function(self, outer, *, takes="", returns=False, is_async=False, is_timer=False):
        name = f"f{next(self.numbers)}"
        scope = outer.inner(is_async=is_async, between_timers=is_async or not is_timer)
        prefix = "async " if is_async else ""
        self.open(f"{prefix}def {name}({takes}):", f"{prefix}function {name}({takes}) {{")
        self.write(f'log("{name}", {takes})')
        if scope.depth < 4:
            for _ in range(self.random.randint(is_async, 4 - scope.depth)):
                self.statement(scope)
        if returns and self.random.random() < 0.2:
            self.write(f'raise Failure("{name}")', f'throw "{name}";')
        elif returns:
            self.write(f"return {self.value(scope)}")
        self.close()
        return name

    def value(self, scope):
        number = next(self.numbers)
        choices = [number, number, f"Promise.resolve({number})", f"Promise.reject({number})"]
        return self.random.choice([*choices, f"thenable({number})", *scope.promises[-3:]])

    def promise(self, scope):
        if scope.promises and self.random.random() < 0.7:
            return self.random.choice(scope.promises[-3:])
        return f"Promise.resolve({self.value(scope)})"

    def statement(self, scope):
        kinds = [self.tick, self.then, self.then, self.combine, self.defer, self.call_async]
        kinds += [self.settle] * 2 * bool(scope.settlers) + [self.wait] * 6 * scope.is_async
        kinds += [self.schedule] * 4 * bool(scope.later) + [self.disturb] * bool(scope.handles)
        self.random.choice(kinds)(scope)

    def tick(self, scope):
        queue = self.random.choice(["next_tick", "queue_microtask"])
        self.write(f"{queue}({self.function(scope)})")

    def then(self, scope):
        def handler(takes="value"):
            is_async = self.random.random() < 0.2
            return self.function(scope, takes=takes, returns=True, is_async=is_async)

        source = self.promise(scope)
        match self.random.randrange(5):
            case 0:
                callback = handler(takes="")
                calls = f"{source}.finally_({callback})", f"{source}.finally({callback})"
            case 1:
                calls = (f"{source}.catch({handler()})",)
            case 2:
                calls = (f"{source}.then({handler()}, {handler()})",)
            case _:
                calls = (f"{source}.then({handler()})",)
        scope.promises.append(self.assign("p", *calls))

    def combine(self, scope):
        names = self.random.choice(list(COMBINATORS.items()))
        members = ", ".join(str(self.value(scope)) for _ in range(self.random.randrange(4)))
        promise = self.assign("p", *(f"Promise.{name}([{members}])" for name in names))
        self.write(f'watch("{promise}", {promise})')
        scope.promises.append(promise)

    def defer(self, scope):
        deferred = self.assign("d", "deferred()")
        scope.promises.append(f"{deferred}.promise")
        scope.settlers += [f"{deferred}.resolve", f"{deferred}.resolve", f"{deferred}.reject"]

    def settle(self, scope):
        settler = self.random.choice(scope.settlers)
        value = self.value(scope) if settler.endswith("resolve") else next(self.numbers)
        self.write(f"{settler}({value})")

    def call_async(self, scope):
        function = self.function(scope, returns=True, is_async=True)
        scope.promises.append(self.assign("p", f"spawn({function}())", f"{function}()"))

    def wait(self, scope):
        label = f'"await{next(self.numbers)}"'
        self.open("try:", "try {")
        self.write(f"log({label}, await {self.promise(scope)})")
        self.close()
        self.open("except Exception as error:", "catch (error) {")
        self.write(f'log({label}, "raised", error)')
        self.close()

    def schedule(self, scope):
        callback = self.function(scope, is_async=self.random.random() < 0.2, is_timer=True)
        if scope.later == "immediate":
            scope.handles.append(self.assign("i", f"set_immediate({callback})"))
        elif self.random.random() < 0.2:
            self.write(f"twice({callback})")
        else:
            scope.handles.append(self.assign("t", f"set_timeout({callback}, 1)"))

    def disturb(self, scope):
        handle = self.random.choice(scope.handles)
        if handle.startswith("i"):
            self.write(f"clear_immediate({handle})")
        # Node picks the next due timer before it runs ticks, and misses a refresh made by those.
        elif scope.between_timers or self.random.random() < 0.3:
            self.write(f"clear_timeout({handle})")
        else:
            self.write(f"{handle}.refresh()")
