import timing
from pyee import EventEmitter


def emit(count, done):
    emitter = EventEmitter()
    emitter.on("event", timing.countdown(count, done))
    for _ in range(count):
        emitter.emit("event", 1)


timing.main(globals())
