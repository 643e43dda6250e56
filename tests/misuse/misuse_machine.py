"""Takes random steps through the API, from the top level and from inside every callback."""

import asyncio
import contextlib
import copy
import gc
import inspect
import os
import random
import signal
import sys
import threading
import weakref
from pathlib import Path

import misuse_surface as surface
from misuse_arguments import EVENTS, Boom, Sly, argument, arguments
from misuse_scenes import SCENES
from sanitizers import prepare_to_fork

import pynodeloop as node
from pynodeloop import stream

PATIENCE = 40
STEPS = 400
_DEEPEST = 4
_ENDINGS = ["close", "destroy", "end", "terminate", "cancel", "abort", "stop", "unpipe", "aclose"]
_ENDINGS += ["remove_all_listeners", "reset_and_destroy", "close_all_connections", "disconnect"]
_HOOKS = ["_read", "_write", "_writev", "_final", "_destroy", "_construct", "_transform", "_flush"]
_HOOKS += ["emit", "write", "end", "destroy", "on"]


def fail(message):
    os.write(2, f"{message}\n".encode())
    os._exit(os.EX_SOFTWARE)


def wait_for(pid, errors):
    """The child's exit code, or 0 if that only says that a pending write failed."""
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return 0 if code == 1 and b"was lost" in Path(errors).read_bytes() else code


def _brief(value):
    is_plain = type(value) in (int, float, bool, str, bytes, type(None))
    return ascii(value)[:24] if is_plain else f"{type(value).__name__}@{id(value) % 0xFFFF0:x}"


class Callback:
    def __init__(self, machine):
        self.machine = machine

    def __call__(self, *given):
        m = self.machine
        m.keep(*given)
        m.meddle(*given)
        if given and inspect.isbuiltin(given[-1]) and m.left > 0 and m.chance(0.7):
            given[-1]()  # a stream's hook says that it is done
        return m.coroutine() if m.left > 0 and m.chance(0.05) else None

    def __del__(self):
        self.machine.finalize()


class Machine:
    def __init__(self, seed, place, log):
        self.random = random.Random(seed)
        self.place, self._log = place, log
        self.left = STEPS
        self.with_private = self.chance(0.4)
        self.wildness = self.pick([0.03, 0.15, 0.4])
        self.is_fork = False
        self._hosts = 0
        self.subjects, self.buffers, self.loops = [], [], []
        self.callbacks = weakref.WeakSet()
        self._raising = self.pick([0, 0.03, 0.2])
        self._litters, self._closes_loops = self.chance(0.3), self.chance(0.3)
        self._scenes = [self.pick(SCENES) for _ in range(self.pick([1, 1, 2]))]
        self._calling, self._sources = [], set()
        self._depth = self._finalizing = 0
        self._thread = threading.get_ident()

    def pick(self, choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    # What arguments are made of

    def keep(self, *values):
        for value in values:
            # The one about an AST is CPython's own, when a finalizer parses during a parse.
            if isinstance(value, SystemError) and "AST constructor" not in str(value):
                fail(f"{value!r} from {value.__cause__!r}")
            is_wanted = self.left > 0 and surface.is_subject(type(value))
            if is_wanted and id(value) not in map(id, self.subjects):
                self.subjects.append(value)
                if isinstance(value, node.Loop):
                    self.loops.append(value)
        return values[0] if values else None

    def keep_piped(self, *stages):
        self._sources.update(map(id, stages))
        self.keep(*stages)
        return stages

    def subject(self, kinds=(object,), or_else=lambda: None):
        if (
            self._calling
            and self.chance(0.5)
            and isinstance(near := self.pick(self._calling), kinds)
        ):
            return near
        # By type first, or promises would crowd out everything else.
        found = [
            kind for kind in dict.fromkeys(map(type, self.subjects)) if issubclass(kind, kinds)
        ]
        if not found:
            return or_else()
        kind = self.pick(found)
        return self.pick([each for each in self.subjects if type(each) is kind][-4:])

    def destination(self):
        """Never one that has been a source: data in a circle of pipes would flow for ever."""
        self._sources.update(map(id, self._calling))
        found = self.subject((stream.Writable,))
        if found is None or id(found) in self._sources:
            found = self.keep(stream.PassThrough())
        self._sources.add(id(found))
        return found

    def callback(self):
        self.callbacks.add(made := Callback(self))
        return made

    def buffer(self):
        self.buffers.append(bytearray(self.pick([1, 100, 200_000])))
        return self.buffers[-1]

    def abort_signal(self):
        controller = node.AbortController()
        return (self.keep(controller) if self.chance(0.3) else controller).signal

    async def coroutine(self):
        self.meddle()
        if self.left <= 0:  # or a hook that awaits its own object would recurse without end
            return
        awaited = self.subject()
        if hasattr(awaited, "__aiter__"):
            async for item in awaited:
                self.meddle(item)
                if self.left <= 0 or self.chance(0.3):
                    break
        else:
            self.keep(await (awaited if inspect.isawaitable(awaited) else asyncio.sleep(0)))
        self.meddle()

    # Stepping

    def meddle(self, *near):
        """What every callback does: take some steps, and perhaps raise."""
        if self.left <= 0 or threading.get_ident() != self._thread:
            return
        near = [each for each in near if surface.is_subject(type(each))]
        self._calling += near
        try:
            for _ in range(self.pick([0, 1, 1, 3]) if self._depth < _DEEPEST else 0):
                self.step()
        finally:
            del self._calling[len(self._calling) - len(near) :]
        self._litter()
        if not self._finalizing and self.chance(self._raising):
            self.note("raise")
            raise self.pick(
                [Boom] * 6 + [SystemExit, KeyboardInterrupt, StopIteration, asyncio.CancelledError]
            )

    def finalize(self):
        self._finalizing += 1
        try:
            if self.left > 0 and self.chance(0.5):
                self.meddle()
        finally:
            self._finalizing -= 1

    def note(self, text):
        os.write(self._log, f"{'  ' * self._depth}{text}\n".encode())

    def step(self, action=None):
        self.left -= 1
        self._depth += 1
        try:
            (action or self.pick(_NESTED if self._depth > 1 else _ACTIONS))(self)
        except BaseException as error:
            self.note(f"-> {type(error).__name__}")
            self.keep(error)
        finally:
            self._depth -= 1

    def _call(self, title, function, parameters, target=None):
        self._calling.append(target)
        try:
            positional, keywords = arguments(self, title.rpartition(".")[2], parameters)
            shown = [*map(_brief, positional), *(f"{k}={_brief(v)}" for k, v in keywords.items())]
            self.note(f"{title}({', '.join(shown)})")
            self._litter()
            result = self.keep(function(*positional, **keywords))
        finally:
            self._calling.pop()
        if inspect.iscoroutine(result):
            self.keep(node.spawn(result))

    def _litter(self):
        """Has a collection, and so a finalizer, run at one of the next few allocations."""
        if not self._litters:
            return
        garbage = Sly(self)
        garbage.cycle = garbage
        del garbage
        gc.set_threshold(gc.get_count()[0] + self.pick([1, 1, 2, 3, 5, 9]), 2, 2)

    def _call_method(self, target, name):
        if isinstance(target, node.Loop) and name in ("close", "_shut_down"):
            name = name if self._closes_loops else "is_closed"
        elif isinstance(target, node.Loop) and self._finalizing:
            return  # the standard executor deadlocks if a finalizer enters it again
        method = getattr(target, name)
        owner = next(each for each in type(target).__mro__ if surface.defines(each, name))
        parameters = surface.method_parameters(owner, name)
        self._call(f"{_brief(target)}.{name}", method, parameters, target)

    # The actions

    def set_scene(self):
        scene = self.pick(self._scenes)
        self.note(f"scene {scene.__name__}")
        scene(self)
        self.dig()

    def call_method(self):
        target = self.subject()
        if methods := surface.members(type(target), self.with_private)[0]:
            nearest = methods[: self.pick([2, 3, 99])]  # its own count for more than an emitter's
            self._call_method(target, self.pick([name for names in nearest for name in names]))

    def call_function(self):
        name, function = self.pick(self.pick(surface.FUNCTIONS))
        self._call(name, function, surface.parameters(function))

    def listen(self):
        target = self.subject((node.events.EventEmitter,))
        for event in self.random.sample(EVENTS, 8):
            self.note(f"{_brief(target)}.on({event!r})")
            target.on(event, self._near(target))

    def _near(self, target):
        callback = self.callback()
        return lambda *given: callback(target, *given)

    def end_something(self):
        target = self.subject()
        names = [name for name in _ENDINGS if hasattr(type(target), name)]
        if names and (self._closes_loops or not isinstance(target, node.Loop)):
            self.note(f"{_brief(target)}.{(name := self.pick(names))}()")
            self.keep(getattr(target, name)())

    def read_attributes(self):
        target = self.subject()
        self.note(f"read all of {_brief(target)}")
        for name in surface.members(type(target), self.with_private)[1]:
            try:
                self.keep(getattr(target, name))
            except Exception as error:
                self.keep(error)

    def set_attribute(self):
        target = self.subject()
        name = self.pick(surface.members(type(target), self.with_private)[1])
        if self.chance(0.2):
            self.note(f"del {_brief(target)}.{name}")
            delattr(target, name)
        else:
            value = argument(self, "", name.lstrip("_"))
            self.note(f"{_brief(target)}.{name} = {_brief(value)}")
            setattr(target, name, value)

    def construct(self):
        kind = base = self.pick(surface.CONSTRUCTORS)
        if kind in surface.CLOSED_BY_PYTHON and not self.with_private:
            return
        if self.chance(0.5):
            kind = type(self.subject()) if self.chance(0.5) else kind
            base = next(each for each in kind.__mro__ if each in surface.CONSTRUCTORS)
            hooks = {self.pick(_HOOKS): self.callback() for _ in range(self.pick([0, 3]))}
            if self.chance(0.5):
                hooks["__init__"] = lambda *_, **__: None
            second = [self.pick(surface.NATIVE_TYPES)] if self.chance(0.2) else []
            if not self.with_private:
                second = [each for each in second if each not in surface.CLOSED_BY_PYTHON]
            self.note(f"subclass {base.__name__} {second} with {list(hooks)}")
            kind = type(f"Sub{base.__name__}", (base, *second), hooks)
        if self.chance(0.2):
            self.note(f"{kind.__name__}.__new__()")
            self.keep(kind.__new__(kind))
        else:
            self._call(kind.__name__, kind, surface.parameters(base, base, "__init__", "__new__"))

    def initialize_again(self):
        target = self.subject()
        kind = self.pick([each for each in type(target).__mro__ if each in surface.CONSTRUCTORS])
        if self.with_private or not isinstance(target, node.Loop):
            parameters = surface.parameters(kind, kind, "__init__", "__new__")
            title = f"{_brief(target)}.{kind.__name__}.__init__"
            self._call(title, kind.__init__.__get__(target), parameters, target)

    def duplicate(self):
        target = self.subject()
        if surface.is_native(type(target)):
            self.note(f"copy {_brief(target)}")
            self.keep(copy.copy(target))

    def dig(self):
        """Finds the native objects that no public name gives."""
        if self.with_private:
            found = gc.get_objects(generation=self.pick([0, 1, 2]))[-300:]
            found += gc.get_referents(*found)
            self.keep(*(each for each in found if surface.is_native(type(each))))

    def await_something(self):
        self.note("spawn a coroutine")
        self.keep(self.pick([node.spawn, node.get_loop().create_task])(self.coroutine()))

    def resize_buffer(self):
        self.note("clear a buffer")
        self.pick(self.buffers).clear()

    def drop(self):
        self.note(
            f"drop {_brief(self.subjects[index := self.random.randrange(len(self.subjects))])}"
        )
        del self.subjects[index]

    def collect(self):
        self.note("collect")
        gc.collect()

    def close_loop(self):
        if self._closes_loops and not (loop := node.get_loop()).is_running():
            self.note(f"close {_brief(loop)}")
            loop.close()
            self.step(Machine.set_scene)

    def turn(self):
        loop = node.get_loop() if self.chance(0.9) else self.pick(self.loops)
        self.note(f"turn {_brief(loop)}")
        if self.chance(0.8) or self.with_private:
            for _ in range(self.pick([1, 3, 8])):
                self._litter()
                loop.step()
        elif loop.is_running():
            self.pick([node.run, loop.run_forever, loop.run_until_idle, loop.close])()
        else:
            with contextlib.closing(node.set_interval(loop.stop, 2)):
                if loop is node.get_loop():
                    loop.run_forever()

    def be_a_guest(self):
        async def host():
            for _ in range(8):
                self.step()
                await asyncio.sleep(0)

        self.note("as a guest")
        self._hosts += 1
        try:
            with contextlib.closing(asyncio.SelectorEventLoop()) as loop:
                loop.run_until_complete(host())
        finally:
            self._hosts -= 1

    def use_another_thread(self):
        def steps():
            self._thread = threading.get_ident()
            for _ in range(3):
                self.step()

        if not self._finalizing:  # a finalizer may have interrupted `threading` itself
            self.note("in a thread")
            earlier, thread = self._thread, threading.Thread(target=steps)
            thread.start()
            thread.join()
            self._thread = earlier

    def fork(self):
        """The child goes on from here for some steps, and exits with whatever is pending."""
        is_main = threading.current_thread() is threading.main_thread()
        if self.is_fork or self._finalizing or not is_main or self.chance(0.7):
            return
        if self._hosts and sys.version_info >= (3, 14):
            return  # asyncio's own loop never resumes a task in a forked child
        self.note("fork")
        left, self.left = self.left, 0  # a finalizer would find the locks that fork hooks hold
        prepare_to_fork()
        pid, self.left = os.fork(), left
        if pid == 0:
            signal.alarm(PATIENCE // 2)
            self.is_fork, self.left = True, 20
        elif code := wait_for(pid, "../errors"):
            fail(f"a forked child ended with {code}")
        else:
            self.note("the child has ended")


_WEIGHTS = {
    Machine.call_method: 90,
    Machine.call_function: 12,
    Machine.listen: 20,
    Machine.end_something: 6,
    Machine.read_attributes: 10,
    Machine.set_attribute: 8,
    Machine.construct: 8,
    Machine.initialize_again: 3,
    Machine.duplicate: 1,
    Machine.dig: 6,
    Machine.await_something: 8,
    Machine.resize_buffer: 3,
    Machine.drop: 8,
    Machine.collect: 3,
    Machine.use_another_thread: 2,
    Machine.fork: 1,
    Machine.turn: 4,
}
_COMMON = [action for action, weight in _WEIGHTS.items() for _ in range(weight)]
_NESTED = _COMMON + [Machine.end_something] * 40 + [Machine.close_loop] * 10
_ACTIONS = _COMMON + [Machine.turn] * 50 + [Machine.set_scene] * 10 + [Machine.be_a_guest] * 2
