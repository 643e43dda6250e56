import on_loop
from timing import countdown

from pynodeloop import crypto


def pbkdf2(count, done, length, digest, expected_start):
    step = countdown(count, done)

    def on_key(err, key):
        assert not err, err
        assert len(key) == int(length)
        assert key.hex().startswith(expected_start)
        step()

    for _ in range(count):
        crypto.pbkdf2("a", "b", 100_000, int(length), digest, on_key)


on_loop.main(globals())
