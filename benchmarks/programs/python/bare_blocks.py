"""The floor of a one-block PBKDF2: OpenSSL, in one call, on as many blocks as that takes."""

import functools
import hashlib

import timing


@functools.cache
def blocks(digest):
    return bytes(2 * 100_000 * hashlib.new(digest).block_size)


def hash_blocks(count, done, digest):
    for _ in range(count):
        hashlib.new(digest, blocks(digest)).digest()
    done()


timing.main(globals())
