"""Handshakes that take the rarer paths through OpenSSL."""

import asyncio
import contextlib
import hmac
import socket
import ssl
import threading

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, x25519
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from tls_tools import VERSIONS, echo

import pynodeloop as node
from pynodeloop import tls

ALERT, HANDSHAKE, DATA = 21, 22, 23


async def talk(server, **options):
    client = tls.connect(server.address().port, "127.0.0.1", **options).end("hello")
    assert b"".join([chunk async for chunk in client]) == b"hello"
    return client


def meet(server, client):
    """Returns what `client(connection)` does, on a thread and with a blocking socket."""

    def visit():
        with socket.create_connection(("127.0.0.1", server.address().port), 20) as connection:
            return client(connection)

    async def main():
        async with server.listen(0, "127.0.0.1"):
            return await asyncio.to_thread(visit)

    return node.run(main())


def sized(width, data):
    return len(data).to_bytes(width) + data


def record(kind, data):
    return bytes([kind, 3, 3]) + sized(2, data)


def client_hello(name, key):
    """For TLS 1.3. A server answers one without a key by asking for another."""
    extensions = {
        10: sized(2, b"\0\x1d"),
        13: sized(2, b"\4\3"),
        43: sized(1, b"\3\4"),
        51: sized(2, key and b"\0\x1d" + sized(2, key)),
    }
    if name:
        extensions[0] = sized(2, b"\0" + sized(2, name))
    listed = b"".join(kind.to_bytes(2) + sized(2, data) for kind, data in extensions.items())
    body = b"\3\3" + bytes(33) + sized(2, b"\x13\1") + sized(1, b"\0") + sized(2, listed)
    return record(HANDSHAKE, b"\1" + sized(3, body))


@pytest.mark.parametrize(
    ("first", "second", "answer"),
    [
        (b"a.test", b"a.test", HANDSHAKE),
        (b"", b"", HANDSHAKE),
        (b"a.test", b"b.test", ALERT),
        (b"a.test", b"", ALERT),
        (b"", b"b.test", ALERT),
    ],
)
def test_a_repeated_hello_keeps_its_name_and_context(credentials, first, second, answer):
    def client(connection):
        kinds = []
        key = x25519.X25519PrivateKey.generate().public_key().public_bytes_raw()
        with connection.makefile("rb") as replies:
            for hello in client_hello(first, b""), client_hello(second, key):
                connection.sendall(hello)
                while (head := replies.read(5)) and replies.read(int.from_bytes(head[3:])) == b"\1":
                    pass  # ChangeCipherSpec
                kinds.append(head[0])
        return kinds

    asked = []
    server = tls.create_server(sni_callback=asked.append, **credentials())
    assert meet(server, client) == [HANDSHAKE, answer]
    assert asked == ([first.decode()] if first else [])


@pytest.mark.parametrize("version", VERSIONS)
def test_a_resumed_connection_has_its_name_and_a_session(credentials, ca, version):
    names = []
    server = tls.create_server(echo, **credentials("a.test"))
    server.on("secureConnection", lambda connection: names.append(connection.servername))

    async def main():
        async with server.listen(0):
            session = None
            for is_reused in False, True, True:
                client = await talk(
                    server, servername="a.test", ca=ca, max_version=version, session=session
                )
                assert client.is_session_reused() == is_reused
                session = client.get_session()

    node.run(main())
    assert names == ["a.test"] * 3


@pytest.mark.parametrize(
    ("version", "servers", "own"),
    [
        ("TLSv1.2", "ECDHE-ECDSA-AES128-GCM-SHA256", "ECDHE-ECDSA-CHACHA20-POLY1305"),
        ("TLSv1.3", "TLS_AES_128_GCM_SHA256", "TLS_CHACHA20_POLY1305_SHA256"),
    ],
)
def test_an_sni_context_without_ciphers_has_the_servers(credentials, ca, version, servers, own):
    server = tls.create_server(echo, ciphers=servers, **credentials())
    server.add_context("a.test", **credentials("a.test"))
    server.add_context("b.test", ciphers=own, **credentials("b.test"))

    async def main():
        async with server.listen(0):
            for name, cipher in ("a.test", servers), ("b.test", own):
                client = await talk(server, servername=name, ca=ca, max_version=version)
                assert client.get_cipher().name == cipher

    node.run(main())


def missigned(ca, subject):
    """A key and a certificate that names the authority, but has signed itself."""
    model = x509.load_pem_x509_certificate(ca)
    key = ec.generate_private_key(ec.SECP256R1())
    certificate = x509.CertificateBuilder(
        model.subject,
        x509.Name(subject),
        key.public_key(),
        1,
        model.not_valid_before_utc,
        model.not_valid_after_utc,
    ).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return secret + certificate.public_bytes(pem)


def shake_hands(connection, context, incoming=None):
    """Returns the client and its output, with the last flight of TLS 1.3 still in that."""
    incoming, outgoing = incoming or ssl.MemoryBIO(), ssl.MemoryBIO()
    client = context.wrap_bio(incoming, outgoing, server_hostname="localhost")
    while True:
        with contextlib.suppress(ssl.SSLWantReadError):
            client.do_handshake()
            return client, outgoing
        connection.sendall(outgoing.read())
        assert incoming.write(connection.recv(65536))


def test_a_bad_signature_that_is_let_in_does_not_fail_the_next_read(credentials, ca, tmp_path):
    subject = [x509.NameAttribute(x509.ObjectIdentifier("1.2.3.4"), "unusual")]
    (tmp_path / "client.pem").write_bytes(missigned(ca, subject))
    context = ssl.create_default_context(cadata=ca.decode())
    context.load_cert_chain(tmp_path / "client.pem")

    def client(connection):
        secure, outgoing = shake_hands(connection, context)
        secure.write(b"hello")
        flight = outgoing.read()
        connection.sendall(flight[:-1])
        connection.recv(1)
        connection.sendall(flight[-1:])
        while connection.recv(65536):
            pass

    def listener(connection):
        seen.extend([connection.authorization_error, connection.get_peer_certificate().subject])
        connection.on("error", seen.append).on("data", seen.append).end()

    seen = []
    options = {"ca": ca, "request_cert": True, "reject_unauthorized": False}
    meet(tls.create_server(listener, **options, **credentials()), client)
    assert seen == ["CERT_SIGNATURE_FAILURE", {"1.2.3.4": "unusual"}, b"hello"]


@pytest.mark.limit("tls: a peer's requests to renegotiate, each refused")
def test_a_peer_that_keeps_asking_to_renegotiate_is_dropped(credentials, ca, tmp_path):
    context = ssl.create_default_context(cadata=ca.decode())
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    context.set_ciphers("ECDHE-ECDSA-AES128-GCM-SHA256")
    context.keylog_filename = tmp_path / "keys"

    def client(connection):
        server_hello = []

        class Tap:
            sendall = connection.sendall

            def recv(self, size):
                server_hello.append(connection.recv(size))
                return server_hello[-1]

        shake_hands(Tap(), context)
        ours, secret = map(bytes.fromhex, (tmp_path / "keys").read_text().split()[-2:])
        # RFC 5246 6.3, since OpenSSL itself gives up at the first refusal.
        seed = link = b"key expansion" + server_hello[0][11:43] + ours
        keys = b""
        for _ in range(2):
            link = hmac.digest(secret, link, "sha256")
            keys += hmac.digest(secret, link + seed, "sha256")
        for count in range(1, 100):
            number, hello = count.to_bytes(8), b"\1\0\0\0"
            head = number + record(HANDSHAKE, hello)[:5]
            sealed = AESGCM(keys[:16]).encrypt(keys[32:36] + number, hello, head)
            with contextlib.suppress(ConnectionError):
                connection.sendall(record(HANDSHAKE, number + sealed))
                if connection.recv(65536):
                    continue
            return count
        return None

    errors = []
    server = tls.create_server(lambda peer: peer.on("error", errors.append), **credentials())
    assert meet(server, client) == 5  # the fourth has its refusal too
    node.run()
    assert [error.code for error in errors] == ["ERR_SSL_NO_RENEGOTIATION"]


def test_a_missing_file_of_authorities_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(tmp_path / "absent.pem"))
    with pytest.raises(ssl.SSLError, match=r"absent\.pem failed: No such file"):
        tls.create_secure_context()


def seal(key_log, sender, *contents):
    """Returns a sender's first records after a TLS 1.3 handshake, which OpenSSL would not split."""
    lines = key_log.read_text().splitlines()
    [secret] = [line.split()[2] for line in lines if line.startswith(f"{sender}_TRAFFIC_SECRET_0")]

    def expand(label, size):  # RFC 8446 7.1
        info = size.to_bytes(2) + sized(1, b"tls13 " + label) + b"\0\1"
        return hmac.digest(bytes.fromhex(secret), info, "sha384")[:size]

    cipher, records = AESGCM(expand(b"key", 32)), []
    for count, (kind, data) in enumerate(contents):
        nonce = (int.from_bytes(expand(b"iv", 12)) ^ count).to_bytes(12)
        head = record(DATA, data + bytes(17))[:5]
        records.append(head + cipher.encrypt(nonce, data + bytes([kind]), head))
    return records


def interrupt_key_update(listener, finish, credentials, ca, key_log):
    """Calls `listener(peer)` amid a client's KeyUpdate, and then `finish(connection, rest)`.

    Returns what the client reads up to the closing alert, or None without one."""
    context = ssl.create_default_context(cadata=ca.decode())
    context.keylog_filename = key_log
    called = threading.Event()

    def client(connection):
        incoming = ssl.MemoryBIO()
        secure, outgoing = shake_hands(connection, context, incoming)
        parts = [(DATA, b"hello"), (HANDSHAKE, b"\x18\0\0\1"), (HANDSHAKE, b"\1")]
        hello, half, rest = seal(key_log, "CLIENT", *parts)
        connection.sendall(outgoing.read() + hello + half)
        assert called.wait(20)
        finish(connection, rest)
        with contextlib.suppress(ConnectionResetError):
            while data := connection.recv(65536):
                incoming.write(data)
        with contextlib.suppress(ssl.SSLError):
            return b"".join(iter(secure.read, b""))
        return None

    def accept(peer):
        peer.unshift(bytes(1 << 16))  # so "hello" stops the reading, until the listener takes it
        node.set_immediate(lambda: (listener(peer), called.set()))

    options = {"ciphers": "TLS_AES_256_GCM_SHA384", **credentials()}
    return meet(tls.create_server(accept, **options), client)


@pytest.mark.parametrize("size", [0, 5, 100_000])
@pytest.mark.parametrize("is_paused", [False, True])
def test_output_waits_for_the_rest_of_a_key_update(credentials, ca, tmp_path, size, is_paused):
    def listener(peer):
        peer.on("error", errors.append).on("finish", peer.destroy)
        if not is_paused:
            peer.read()
        peer.end(bytes(size))

    errors = []
    read = interrupt_key_update(listener, socket.socket.sendall, credentials, ca, tmp_path / "keys")
    assert (read, errors) == (bytes(size), [])


def test_output_fails_if_the_rest_of_a_key_update_never_comes(credentials, ca, tmp_path):
    def listener(peer):
        peer.on("error", lambda error: seen.append(error.code))
        peer.write("lost", lambda error: seen.append(error is not None))

    def leave(connection, rest):
        connection.shutdown(socket.SHUT_WR)

    seen = []
    assert interrupt_key_update(listener, leave, credentials, ca, tmp_path / "keys") is None
    node.run()
    assert seen == [True, "ECONNRESET"]
