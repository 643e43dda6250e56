"""The logic of the eight-lane kernel, which otherwise only a processor with AVX-512 would test."""

import ctypes as c
import hashlib
import platform
import random
import subprocess

import pytest

from scripts import native

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the kernels are for x86")

SOURCES = ["pbkdf2.c", "pbkdf2_hmac.c", "pbkdf2_midstate.c", "sha256_extensions.c"]


class Buffers(c.Structure):
    _fields_ = (
        ("password", c.c_char_p),
        ("salt", c.c_char_p),
        ("password_size", c.c_size_t),
        ("salt_size", c.c_size_t),
        ("key", c.c_void_p),
        ("key_size", c.c_size_t),
    )


@pytest.fixture(scope="module")
def derive(tmp_path_factory):
    path = tmp_path_factory.mktemp("lanes") / "plain_lanes.so"
    sources = ["tests/proto/plain_lanes.c", *(f"csrc/proto/{name}" for name in SOURCES)]
    flags = [*native.compile_flags(), "-O0", "-fvisibility=default", "-Wno-psabi"]
    output = ["-shared", "-fPIC", "-o", path, *native.link_flags([native.OPENSSL])]
    subprocess.run([*native.compiler(), *flags, *sources, *output], cwd=native.ROOT, check=True)
    function = c.CDLL(str(path)).derive
    function.argtypes = c.POINTER(Buffers), c.c_size_t, c.c_uint32, c.c_uint
    return function


def assert_keys_match(derive, rng, sizes):
    iterations = rng.choice([2, 3, 129, 130])
    inputs = [(rng.randbytes(rng.randrange(200)), rng.randbytes(rng.randrange(200))) for _ in sizes]
    keys = [c.create_string_buffer(size) for size in sizes]
    buffers = [
        Buffers(password, salt, len(password), len(salt), c.addressof(key), len(key))
        for (password, salt), key in zip(inputs, keys, strict=True)
    ]
    assert derive((Buffers * len(sizes))(*buffers), len(sizes), iterations, 8) == 8
    for (password, salt), key in zip(inputs, keys, strict=True):
        assert key.raw == hashlib.pbkdf2_hmac("sha512", password, salt, iterations, len(key))


def test_the_blocks_of_one_key(derive):
    rng = random.Random(0)
    for blocks in range(1, 20):
        assert_keys_match(derive, rng, [blocks * 64 - rng.randrange(64)])


def test_keys_that_share_the_lanes(derive):
    rng = random.Random(0)
    for count in range(2, 9):
        assert_keys_match(derive, rng, [rng.choice([1, 32, 64]) for _ in range(count)])
