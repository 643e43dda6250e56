"""What calls.py and stdlib_calls.py work on, and the results that they must get."""

import functools
import hashlib
import os
from pathlib import Path

SIZE = os.path.getsize("data")
CHUNK = b"x" * 100
ITERATIONS = 10_000
HASH = "09ecb6ebc8bcefc733f6f2ec44f791abeed6a99edf0cc31519637898aebd52d8"
HMAC = "5aa897f347bf7a3f4f4cb0ff95e2ec09b2f0273a6d1f4965c6add6a27f56762d"
SCRYPT = bytes.fromhex("87c5081bda438d4970b5384aa840b362")


@functools.cache
def names(count):
    """Fills the directory "listed"."""
    made = sorted(f"file-{index}.txt" for index in range(int(count)))
    Path("listed").mkdir()
    for name in made:
        Path("listed", name).touch()
    return made


@functools.cache
def key_of(password, digest):
    return hashlib.pbkdf2_hmac(digest, password, b"salt", ITERATIONS)


def passwords(count):
    return [b"%d" % index for index in range(count)]


@functools.cache
def contents():
    return Path("data").read_bytes()


@functools.cache
def check_first_copy():
    """It falls in the warm-up, which is not timed."""
    assert Path("output").read_bytes() == contents()


def remove_output(size):
    assert os.path.getsize("output") == size
    os.remove("output")


def nothing():
    pass
