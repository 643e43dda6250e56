"""Hashes as streams, and that they need no loop until then."""

import base64
import gc
import hashlib
import hmac
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import pynodeloop as node
from pynodeloop import _native, crypto
from pynodeloop.stream import Readable, Transform, Writable, finished, pipeline

PIECES = [b"small", bytes(100_000), "é"]
DATA = b"small" + bytes(100_000) + "é".encode()


def test_in_the_middle_of_a_pipeline_it_puts_out_the_digest():
    output = []
    signer = crypto.create_hmac("sha256", "key").set_encoding("hex")
    node.run(pipeline(PIECES, signer, Writable(write=lambda chunk: output.append(chunk))))
    assert output == [hmac.new(b"key", DATA, "sha256").hexdigest().encode()]


def test_at_the_end_of_a_pipeline_it_gives_digest_and_read():
    hash_ = crypto.create_hash("sha1")
    node.run(pipeline(PIECES, hash_))
    assert hash_.digest("hex") == hashlib.sha1(DATA).hexdigest()
    assert hash_.read() == hashlib.sha1(DATA).digest()
    with pytest.raises(ValueError, match="already"):
        hash_.digest()


def test_pipe_update_and_async_for_go_together():
    async def main():
        hash_ = Readable.from_(PIECES).pipe(crypto.create_hash("md5").update("first"))
        return [chunk async for chunk in hash_]

    assert node.run(main()) == [hashlib.md5(b"first" + DATA).digest()]


def test_end_then_read_works_at_once():
    assert crypto.create_hash("md5").end("a").read() == hashlib.md5(b"a").digest()


def test_after_digest_it_may_be_ended_but_not_written():
    ended, written = crypto.create_hash("md5"), crypto.create_hash("md5")
    assert ended.digest() == written.digest() == ended.end().read()
    with pytest.raises(ValueError, match="already"):
        node.run(finished(written.end("late")))


def test_it_makes_no_loop_until_it_is_used_as_a_stream():
    def use():
        hash_ = crypto.create_hmac("sha1", "key").update("a")
        assert isinstance(hash_, Transform)
        assert hash_.writable
        hash_.copy().digest("hex")
        return hash_, _native.existing_loop()

    with ThreadPoolExecutor(1) as other_thread:
        hash_, loop = other_thread.submit(use).result()
        assert loop is None
        hash_.write("b")
        with pytest.raises(RuntimeError, match="thread"):
            other_thread.submit(hash_.write, "lost").result()
        other_thread.submit(hash_.update, "c").result()
    assert hash_.end().read() == hmac.digest(b"key", b"abc", "sha1")


def test_any_stream_call_may_be_the_first():
    hash_ = crypto.create_hash("md5")
    for name in set(dir(Transform)) - set(dir(object)):
        for arguments in [(), ("data",), ("data", print), ("readable", print), (hash_,)]:
            fresh = crypto.create_hash("md5")
            try:
                result = getattr(fresh.on("error", lambda: None), name)(*arguments)
                getattr(result, "close", list)()  # a coroutine
            except (TypeError, ValueError, AttributeError):
                pass
            assert len(fresh.digest()) == 16


def test_a_hash_in_a_cycle_is_collected():
    hash_ = crypto.create_hash("md5").update(bytes(100_000))
    reference = weakref.ref(hash_.on("close", hash_.digest))
    del hash_
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize("length", [62, 63, 64, 65])
def test_digests_are_spelled_alike_on_both_sides_of_the_short_way(length):
    shake, raw = crypto.create_hash("shake128", length), hashlib.shake_128().digest(length)
    assert shake.copy().digest("hex") == shake.copy().digest("HEX") == raw.hex()
    assert shake.copy().digest("base64") == base64.b64encode(raw).decode()
    assert shake.digest("base64url") == base64.urlsafe_b64encode(raw).decode().rstrip("=")
