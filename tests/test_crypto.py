"""pynodeloop.crypto, compared with hashlib (OpenSSL's own PBKDF2 and scrypt) and with Node."""

import array
import base64
import gc
import hashlib
import hmac
import json
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from sanitizers import SANITIZED

import pynodeloop as node
from pynodeloop import _native, crypto, threadpool

MIDSTATE_DIGESTS = ["sha1", "sha224", "sha256", "sha384", "sha512"]
DIGESTS = [*MIDSTATE_DIGESTS, "md5", "sha512-256", "sha3-224", "sha3-512", "blake2b512"]
# Either side of each digest's block, and of the point where its padding needs another block.
EDGES = [0, 1, 51, 52, 55, 56, 63, 64, 65, 107, 108, 111, 112, 127, 128, 129, 144, 145, 70_000]
ENDLESS = 2**31 - 1


def random_input(rng):
    return rng.randbytes(rng.choice(EDGES) if rng.random() < 0.6 else rng.randrange(300))


def assert_pbkdf2_matches(rng, digest, keylen, lanes):
    password, salt = random_input(rng), random_input(rng)
    iterations = rng.choice([1, 2, 33, 34, 128, 129, 130, rng.randrange(1, 400)])
    key = _native.pbkdf2_sync(password, salt, iterations, keylen, digest, lanes)
    assert key == hashlib.pbkdf2_hmac(digest, password, salt, iterations, keylen)


@pytest.mark.parametrize("lanes", [1, 4, 8])
def test_sha512_matches_openssl_at_every_lane_width_and_block_count(lanes):
    if lanes > _native.pbkdf2_lanes():
        pytest.skip(f"this processor has no {lanes} lanes")
    rng = random.Random(lanes)
    for blocks in range(1, 20):
        for spare in (0, 63, rng.randrange(64)):
            assert_pbkdf2_matches(rng, "sha512", blocks * 64 - spare, lanes)


def test_sha256_matches_openssl_without_the_extensions():
    rng = random.Random(0)
    for keylen in (1, 32, 33, 300):
        assert_pbkdf2_matches(rng, "sha256", keylen, 1)


def derive_from_a_queue(calls):
    """Queues the calls behind a job that holds the pool's one thread."""

    async def main():
        gate = threading.Event()
        held = threadpool.submit(gate.wait)
        keys = node.Promise.all([crypto.pbkdf2(*call) for call in calls])
        gate.set()
        await held
        return await keys

    assert node.run(main()) == [
        hashlib.pbkdf2_hmac(digest, password, salt, iterations, keylen)
        for password, salt, iterations, keylen, digest in calls
    ]


def test_queued_keys_are_each_their_own():
    threadpool.configure(1)
    rng, calls = random.Random(0), []
    for _ in range(60):
        digest, iterations = rng.choice(["sha256", "sha512", "sha1"]), rng.choice([1, 130, 131])
        calls += [
            (random_input(rng), random_input(rng), iterations, rng.choice([1, 32, 32, 64]), digest)
            for _ in range(rng.randrange(12))
        ]
    derive_from_a_queue(calls)


@pytest.mark.parametrize("scheduling", ["fair", "node"])
def test_queued_keys_share_lanes_only_under_fair_scheduling(scheduling):
    threadpool.configure(1, scheduling)
    derive_from_a_queue([(bytes([index]), b"salt", 100, 64, "sha512") for index in range(8)])
    lanes = _native.pbkdf2_lanes() if scheduling == "fair" else 1
    assert len({job.ended for job in threadpool.stats().recent[-8:]}) == 8 // lanes


@pytest.mark.parametrize("digest", DIGESTS)
def test_every_digest_matches_openssl(digest):
    rng = random.Random(digest)
    size = hashlib.new(digest).digest_size
    for keylen in [1, size, size + 1, 8 * size, 8 * size + 1, *rng.sample(range(1, 700), 25)]:
        assert_pbkdf2_matches(rng, digest, keylen, 8)


def test_block_numbers_beyond_two_bytes():
    keylen = 20 * 66_000
    expected = hashlib.pbkdf2_hmac("sha1", b"a", b"b", 1, keylen)
    assert crypto.pbkdf2_sync("a", "b", 1, keylen, "sha1") == expected


def test_pbkdf2_gives_a_callback_or_a_promise_its_key_from_the_pool():
    expected = hashlib.pbkdf2_hmac("sha512", "é".encode(), b"b", 1000, 512)
    seen = []
    assert crypto.pbkdf2("é", b"b", 1000, 512, "sha512", lambda *got: seen.append(got)) is None
    assert seen == []
    assert node.run(crypto.pbkdf2("é", memoryview(b"b"), 1000, 512, "SHA512")) == expected
    assert seen == [(None, expected)]
    assert [job.kind for job in threadpool.stats().recent[-2:]] == ["pbkdf2", "pbkdf2"]


def test_inputs_are_read_at_the_call_and_left_as_they_were():
    threadpool.configure(size=1)
    gate = threading.Event()
    threadpool.submit(gate.wait)
    password, salt = bytearray(b"password"), bytes(range(9))
    key = crypto.pbkdf2(password, salt, 2, 16, "sha1")
    password[:] = b"changed"
    gate.set()
    assert node.run(key) == hashlib.pbkdf2_hmac("sha1", b"password", salt, 2, 16)
    crypto.pbkdf2_sync(salt, "", 1, 1, "sha1")
    crypto.pbkdf2_sync("a", "", 1, 1, "sha1")  # Python shares each bytes object of one byte
    assert (list(salt), bytes([97])[0]) == (list(range(9)), 97)


def test_scrypt_matches_openssl():
    rng = random.Random(7914)
    for _ in range(60):
        password, salt, keylen = random_input(rng), random_input(rng), rng.randrange(1, 200)
        n, r, p = 2 ** rng.randrange(1, 9), rng.randrange(1, 10), rng.randrange(1, 5)
        key = node.run(crypto.scrypt(password, salt, keylen, N=n, r=r, p=p))
        assert key == hashlib.scrypt(password, salt=salt, n=n, r=r, p=p, dklen=keylen)


def test_scrypt_takes_long_option_names_and_exactly_enough_memory():
    options = {"cost": 16, "block_size": 2, "parallelization": 3}
    seen = []
    crypto.scrypt("a", "b", 8, lambda *got: seen.append(got), maxmem=5376, **options)
    node.run()
    assert seen == [(None, hashlib.scrypt(b"a", salt=b"b", n=16, r=2, p=3, dklen=8))]
    with pytest.raises(ValueError, match="maxmem must be at least 5376"):
        crypto.scrypt("a", "b", 8, maxmem=5375, **options)


def test_scrypt_rejects_when_memory_cannot_be_had():
    with pytest.raises(MemoryError):
        node.run(crypto.scrypt("a", "b", 8, N=2**50, maxmem=2**62))


@pytest.mark.parametrize("size", [0, 16, 4096, 4097, 600_000])
def test_random_bytes_fills_the_whole_result(size):
    seen = []
    crypto.random_bytes(size, lambda err, data: seen.append(data))
    assert seen == []
    seen.append(node.run(crypto.random_bytes(size)))
    assert [len(data) for data in seen] == [size, size]
    pieces = [data[at : at + 16] for data in seen for at in range(0, size - 15, 16)]
    assert len(set(pieces)) == len(pieces)


@pytest.mark.parametrize(("scheduling", "trips"), [("fair", 0), ("node", 1)])
def test_a_few_random_bytes_skip_the_pool_only_under_fair_scheduling(scheduling, trips):
    threadpool.configure(scheduling=scheduling)
    before = threadpool.stats().completed
    node.run(crypto.random_bytes(16))
    assert threadpool.stats().completed - before == trips


@pytest.mark.parametrize("digest", DIGESTS)
def test_hashes_and_hmacs_match_hashlib(digest):
    rng = random.Random(digest)
    for key in map(rng.randbytes, EDGES):
        plain, keyed = crypto.create_hash(digest), crypto.create_hmac(digest, key)
        pieces = [random_input(rng) for _ in range(rng.randrange(4))]
        for piece in pieces:
            assert plain.update(piece) is plain
            keyed.update(piece)
        assert plain.digest() == hashlib.new(digest, b"".join(pieces)).digest()
        assert keyed.digest() == hmac.digest(key, b"".join(pieces), digest)


@pytest.mark.parametrize("length", [0, 1, 2, 3, 4, 5, 500])
def test_digest_encodings_at_every_length_of_padding(length):
    shake = crypto.create_hash("shake256", output_length=length).update("abc")
    raw = hashlib.shake_256(b"abc").digest(length)
    assert shake.copy().digest("hex") == raw.hex()
    assert shake.copy().digest("base64") == base64.b64encode(raw).decode()
    assert shake.copy().digest("base64url") == base64.urlsafe_b64encode(raw).decode().rstrip("=")
    assert shake.copy().digest("latin1") == raw.decode("latin1")
    assert shake.copy(output_length=7).digest() == hashlib.shake_256(b"abc").digest(7)


@pytest.mark.parametrize(
    ("arguments", "meant"),
    [
        (["plain"], b"plain"),
        (["é☃"], "é☃".encode()),
        (["é", "utf8"], b"\xc3\xa9"),
        (["é", "latin1"], b"\xe9"),
        (["00fF", "hex"], b"\x00\xff"),
        (["+/8=", "base64"], b"\xfb\xff"),
        (["-_8", "base64url"], b"\xfb\xff"),
        ([b"00", "hex"], b"00"),
        ([bytearray(b"abc")], b"abc"),
        ([memoryview(b"abcdef")[::2]], b"ace"),
        ([array.array("H", [257, 514])], b"\1\1\2\2"),
    ],
)
def test_what_update_accepts(arguments, meant):
    assert crypto.create_hash("sha1").update(*arguments).digest() == hashlib.sha1(meant).digest()


def test_a_copy_goes_on_by_itself():
    original = crypto.create_hmac("sha256", "key").update("a")
    copy = original.copy()
    assert original.update("b").digest() == hmac.digest(b"key", b"ab", "sha256")
    assert copy.update("c").digest() == hmac.digest(b"key", b"ac", "sha256")


@pytest.mark.parametrize("start", [["create_hash", "md5"], ["create_hmac", "md5", "key"]])
def test_use_after_digest_raises(start):
    hash_ = getattr(crypto, start[0])(*start[1:])
    with pytest.raises(ValueError, match="encoding"):
        hash_.digest("utf8")
    assert len(hash_.digest()) == 16
    for use in (hash_.digest, hash_.copy, lambda: hash_.update(bytes(100_000))):
        with pytest.raises(ValueError, match="already") as caught:
            use()
        assert caught.value.code == "ERR_CRYPTO_HASH_FINALIZED"


def test_threads_that_share_a_hash_lose_nothing_and_digest_races_safely():
    shared, started = crypto.create_hash("sha256"), threading.Semaphore(0)

    def feed(size):
        total = 0
        try:
            while True:
                shared.update(bytes(size))
                total += size
                shared.copy()
                if total == 20 * size:
                    started.release()
        except ValueError:
            return total

    sizes = [200_001, 50_003, 7]
    with ThreadPoolExecutor(len(sizes)) as threads:
        totals = threads.map(feed, sizes)
        for _ in sizes:
            started.acquire()
        digest = shared.digest()
        assert digest == hashlib.sha256(bytes(sum(totals))).digest()


@pytest.mark.parametrize(
    "work",
    [
        lambda: crypto.create_hash("sha256").update(bytes(1 << 20)),
        lambda: crypto.pbkdf2_sync("a", "b", 2000, 64, "sha512"),
    ],
    ids=["update", "pbkdf2_sync"],
)
def test_long_calls_release_the_gil(work):
    gate, ran = threading.Event(), []
    other = threading.Thread(target=lambda: ran.append(gate.wait()))
    other.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so that the other thread runs only if this one lets it
    try:
        gate.set()
        assert any(work() and ran for _ in range(2000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_results_equal_nodes(node_program):
    program = """const c = require("crypto"); console.log(JSON.stringify([
        c.pbkdf2Sync("é", "b", 300, 512, "sha512").toString("hex"),
        c.scryptSync("é", "b", 32).toString("hex"),
        c.scryptSync("é", "b", 0).toString("hex"),
        c.createHash("RSA-SHA256").update("-_+/YQ", "base64").digest("base64url"),
        c.createHmac("sha512-224", "é").update("☃").digest("base64")]))"""
    assert json.loads(subprocess.check_output([node_program, "-e", program])) == [
        crypto.pbkdf2_sync("é", "b", 300, 512, "sha512").hex(),
        node.run(crypto.scrypt("é", "b", 32)).hex(),
        node.run(crypto.scrypt("é", "b", 0)).hex(),
        crypto.create_hash("RSA-SHA256").update("-_+/YQ", "base64").digest("base64url"),
        crypto.create_hmac("sha512-224", "é").update("☃").digest("base64"),
    ]


PBKDF2 = {"password": "a", "salt": "b", "iterations": 1, "keylen": 8, "digest": "sha1"}
GOOD_ARGUMENTS = {
    "pbkdf2": PBKDF2,
    "pbkdf2_sync": PBKDF2,
    "scrypt": {"password": "a", "salt": "b", "keylen": 8},
    "random_bytes": {"size": 8},
    "create_hash": {"algorithm": "sha1"},
    "create_hmac": {"algorithm": "sha1", "key": "k"},
}


@pytest.mark.parametrize(
    ("function", "wrong", "error"),
    [
        ("pbkdf2", {"password": 1}, TypeError),
        ("pbkdf2", {"salt": None}, TypeError),
        ("pbkdf2", {"iterations": 1.0}, TypeError),
        ("pbkdf2", {"iterations": 0}, ValueError),
        ("pbkdf2", {"iterations": 2**31}, ValueError),
        ("pbkdf2", {"keylen": 0}, ValueError),
        ("pbkdf2", {"keylen": 2**100}, ValueError),
        ("pbkdf2", {"digest": b"sha1"}, TypeError),
        ("pbkdf2", {"digest": "shake128"}, ValueError),
        ("pbkdf2", {"callback": 1}, TypeError),
        ("pbkdf2_sync", {"keylen": -1}, ValueError),
        ("pbkdf2_sync", {"digest": "sha513"}, ValueError),
        ("scrypt", {"password": []}, TypeError),
        ("scrypt", {"cost": 3}, ValueError),
        ("scrypt", {"cost": 65536, "r": 1}, ValueError),
        ("scrypt", {"cost": 2, "N": 2}, TypeError),
        ("scrypt", {"block_size": 0}, ValueError),
        ("scrypt", {"parallelization": 2**27}, ValueError),
        ("scrypt", {"maxmem": None, "N": 32768}, ValueError),
        ("scrypt", {"maxmem": 2**100, "N": 2**62}, ValueError),
        ("random_bytes", {"size": "8"}, TypeError),
        ("random_bytes", {"size": 2**31}, ValueError),
        ("random_bytes", {"callback": 1}, TypeError),
        ("create_hash", {"algorithm": "null"}, ValueError),
        ("create_hash", {"algorithm": "sha1\0"}, ValueError),
        ("create_hash", {"algorithm": "\ud800"}, ValueError),
        ("create_hash", {"output_length": 19}, ValueError),
        ("create_hash", {"output_length": None, "algorithm": "shake128"}, TypeError),
        ("create_hmac", {"algorithm": "shake128"}, ValueError),
        ("create_hmac", {"key": None}, TypeError),
    ],
)
def test_bad_input_raises_at_the_call_and_names_the_argument(function, wrong, error):
    with pytest.raises(error, match=rf"\b{next(iter(wrong))}\b") as caught:
        getattr(crypto, function)(**GOOD_ARGUMENTS[function] | wrong)
    assert caught.value.code.startswith("ERR_")


def test_bad_input_leaves_a_hash_as_it_was():
    hash_ = crypto.create_hash("sha1")
    with pytest.raises(TypeError, match="data"):
        hash_.update(1)
    with pytest.raises(ValueError, match="input_encoding"):
        hash_.update("a", "rot13")
    with pytest.raises(ValueError, match="hex"):
        hash_.update("00z", "hex")
    with pytest.raises(ValueError, match="output_length"):
        hash_.copy(output_length=1)
    assert hash_.digest() == hashlib.sha1().digest()


def test_references_stay_flat():
    secret = bytes(range(40))

    def use():
        crypto.pbkdf2(secret, secret, 1, 8, "sha1")
        crypto.scrypt(secret, secret, 8, N=2)
        crypto.random_bytes(8)
        crypto.pbkdf2_sync(secret, secret, 1, 8, "sha1")
        crypto.create_hmac("sha1", secret).update(secret).update("AA", "base64").copy().digest(
            "hex"
        )
        with pytest.raises(ValueError, match="digest"):
            crypto.pbkdf2(secret, secret, 1, 8, "none")

    def measure():
        for _ in range(2000):
            use()
        node.run()
        gc.collect()
        return sys.getrefcount(secret), sys.getallocatedblocks()

    (references, blocks), (later_references, later_blocks) = measure(), measure()
    assert later_references == references
    assert later_blocks - blocks < 500


@pytest.mark.parametrize("digest", ["sha512", "sha3-256"])
def test_ctrl_c_interrupts_pbkdf2_sync(run_script, digest):
    source = f"""
        import signal
        from pynodeloop import crypto

        # A timer of CPU time fires inside the hash, however busy the machine is.
        signal.signal(signal.SIGVTALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.08)
        try:
            crypto.pbkdf2_sync("a", "b", {ENDLESS}, 512, "{digest}")
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert run_script(source, command=False).stdout == "interrupted\n"


@pytest.mark.parametrize("ending", ["process.exit(7)", "node.get_loop().close(); sys.exit(7)"])
def test_exiting_with_hashes_running_neither_waits_nor_crashes(run_script, ending):
    source = f"""
        import sys, time
        import pynodeloop as node
        from pynodeloop import crypto, process, threadpool

        threadpool.configure(size=5)
        crypto.scrypt("a", "b", 64, p=20_000, maxmem=2**26)
        for digest in ["sha512", "sha256", "sha3-256", "md5", "sha1"]:  # the last is left queued
            crypto.pbkdf2("a", "b", {ENDLESS}, 512, digest, print)
        while threadpool.stats().active < 5:
            time.sleep(0.001)
        {ending}
    """
    result = run_script(source)
    assert (result.returncode, result.stdout, result.stderr) == (7, "", "")


def test_exiting_while_daemon_threads_hash_neither_waits_nor_crashes(run_script):
    source = f"""
        import mmap, os, sys, threading, warnings
        from pynodeloop import crypto

        def start(function, *args):
            threading.Thread(target=function, args=args, daemon=True).start()

        sys.setswitchinterval(1000)  # start() then returns once the thread is inside its call
        start(crypto.create_hash("sha3-512").update, mmap.mmap(-1, 2**30, flags=mmap.MAP_PRIVATE))
        start(crypto.pbkdf2_sync, "a", "b", {ENDLESS}, 64, "md5")
        warnings.simplefilter("ignore", DeprecationWarning)
        if os.fork():  # the child has no such threads to wait for
            print(os.wait()[1])
    """
    result = run_script(source, command=False)
    assert (result.returncode, result.stdout, result.stderr) == (0, "0\n", "")


@pytest.mark.skipif(SANITIZED, reason="a fork may catch a sanitizer's own allocator locked")
def test_a_child_forked_amid_jobs_can_use_openssl(run_script):
    source = f"""
        import os, signal, time, warnings
        import pynodeloop as node
        from pynodeloop import crypto

        def start_jobs():
            return node.Promise.all([crypto.random_bytes(8192), crypto.scrypt("a", "b", 8, N=2)])

        def in_child(function, *args):
            if os.fork() == 0:
                signal.alarm(10)
                function(*args)
                os._exit(0)
            assert os.wait()[1] == 0

        def fork_after(delay):
            crypto.pbkdf2("a", "b", {ENDLESS}, 64, "md5")  # which the fork must not wait for
            start_jobs()
            time.sleep(delay)
            in_child(lambda: node.run(start_jobs()))

        warnings.simplefilter("ignore", DeprecationWarning)
        # OpenSSL holds its locks longest at first use, so each try has a process of its own.
        for step in range(20):
            in_child(fork_after, step * 0.0002)
    """
    result = run_script(source, command=False)
    assert (result.returncode, result.stderr) == (0, "")
