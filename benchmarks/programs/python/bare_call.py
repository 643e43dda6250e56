"""The scheduling workloads' callback, called directly: the least that they could cost."""

import timing


def call(count, done):
    step = timing.countdown(count, done)
    for _ in range(count):
        step(1)


timing.main(globals())
