import asyncio
import codecs
import datetime
import hashlib
import random
import socket
import ssl
import textwrap

import pytest
import trustme
from client_tools import failure_of, read_all
from cryptography.hazmat.primitives import serialization
from tls_tools import VERSIONS, echo

import pynodeloop as node
from pynodeloop import net, threadpool, tls
from pynodeloop.events import once


def talk(server, **options):
    """One exchange with a server that is not listening yet. Returns the client and the answer."""

    async def main():
        async with server.listen(0):
            client = tls.connect(server.address().port, **options)
            return client, await read_all(client.end("hello"))

    return node.run(main())


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("host", ["localhost", "127.0.0.1", "::1"])
def test_an_echo_is_checked_and_encrypted(credentials, ca, version, host):
    server = tls.create_server(echo, **credentials())
    client, answer = talk(server, host=host, ca=ca, max_version=version)
    assert answer == b"hello"
    assert (client.authorized, client.authorization_error) == (True, None)
    assert client.get_protocol() == version
    assert client.get_cipher().standard_name.startswith("TLS_")


def test_tls_uses_no_pool_thread(credentials, ca):
    before = threadpool.stats().completed
    talk(tls.create_server(echo, **credentials()), host="127.0.0.1", ca=ca)
    assert threadpool.stats().completed == before


def test_writes_of_every_size_arrive_whole(credentials, ca):
    choice = random.Random(2)
    sizes = [1, 16383, 16384, 16385, 5_000_000, *(choice.randrange(40_000) for _ in range(200))]
    chunks = [choice.randbytes(size) for size in sizes]

    async def main():
        async with tls.create_server(echo, **credentials()).listen(0) as server:
            client = tls.connect(server.address().port, ca=ca)
            for chunk in chunks:
                client.write(chunk)
            return await read_all(client.end())

    assert node.run(main()) == b"".join(chunks)


def refusal(server, **options):
    heard = []
    server.on(
        "secureConnection", lambda each: each.on("error", lambda: None).on("data", heard.append)
    )
    with pytest.raises(ssl.SSLError) as caught:
        talk(server, **options)
    node.run()
    assert heard == []
    return caught.value


def test_an_unknown_authority_is_refused(credentials):
    error = refusal(tls.create_server(**credentials()))
    assert isinstance(error, ssl.SSLCertVerificationError)
    assert error.code == "UNABLE_TO_GET_ISSUER_CERT_LOCALLY"


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
def test_a_wrong_name_is_refused(credentials, ca, host):
    error = refusal(tls.create_server(**credentials("other.test")), host=host, ca=ca)
    assert error.code == "ERR_TLS_CERT_ALTNAME_INVALID"
    assert f"not valid for {host}" in str(error)


def test_an_expired_certificate_is_refused(credentials, ca):
    old = credentials(not_after=datetime.datetime(2020, 1, 1))
    error = refusal(tls.create_server(**old), ca=ca)
    assert (error.code, error.reason) == ("CERT_HAS_EXPIRED", "certificate has expired")


@pytest.mark.parametrize("not_false", [None, 0])
def test_only_false_switches_the_check_off(credentials, not_false):
    assert refusal(tls.create_server(**credentials()), reject_unauthorized=not_false)


def test_an_unchecked_connection_still_tells_the_verdict(credentials, ca):
    server = tls.create_server(echo, **credentials("other.test"))
    client, answer = talk(server, ca=ca, reject_unauthorized=False)
    assert (answer, client.authorized) == (b"hello", False)
    assert client.authorization_error == "ERR_TLS_CERT_ALTNAME_INVALID"


def test_check_server_identity_replaces_the_check_of_the_name(credentials, ca):
    keys = credentials("other.test")
    asked = []
    talk(tls.create_server(echo, **keys), ca=ca, check_server_identity=lambda *a: asked.append(a))
    assert [(host, each.subjectaltname) for host, each in asked] == [
        ("localhost", "DNS:other.test")
    ]
    pinned = ssl.SSLError("not the pinned key")
    assert (
        refusal(tls.create_server(**keys), ca=ca, check_server_identity=lambda *_: pinned) is pinned
    )


def test_the_systems_roots_are_those_of_pythons_ssl(credentials, ca, tmp_path, monkeypatch):
    (tmp_path / "roots.pem").write_bytes(ca)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "roots.pem"))
    assert talk(tls.create_server(echo, **credentials()))[0].authorized


def test_the_peers_certificate_is_described(credentials, ca):
    keys = credentials("localhost", "127.0.0.1", common_name="Unit")
    client, _ = talk(tls.create_server(echo, **keys), ca=ca)
    certificate = client.get_peer_certificate()
    assert certificate.raw == ssl.PEM_cert_to_DER_cert(keys["cert"].decode())
    assert certificate.subject["CN"] == "Unit"
    assert certificate.subjectaltname == "DNS:localhost, IP Address:127.0.0.1"
    assert certificate.valid_from < datetime.datetime.now(datetime.UTC) < certificate.valid_to
    digest = hashlib.sha256(certificate.raw).hexdigest()
    assert certificate.fingerprint256.replace(":", "").lower() == digest


@pytest.mark.parametrize("name", ["a.test", "B.wild.test", "asked.test", "localhost"])
def test_sni_chooses_the_certificate(credentials, ca, name):
    asked = tls.create_secure_context(**credentials("asked.test"))
    server = tls.create_server(
        lambda each: each.resume().end(each.servername),
        sni_callback={"asked.test": asked}.get,
        **credentials(),
    )
    server.add_context("a.test", **credentials("a.test"))
    server.add_context("*.wild.test", **credentials("*.wild.test"))
    assert talk(server, host="127.0.0.1", servername=name, ca=ca)[1] == name.encode()


def test_a_new_context_serves_the_next_connection(credentials, ca):
    server = tls.create_server(echo, **credentials("old.test"))
    server.once("listening", lambda: server.set_secure_context(**credentials()))
    assert talk(server, ca=ca)[0].authorized


def test_alpn_takes_the_servers_preference_or_fails(credentials, ca):
    keys = credentials() | {"alpn_protocols": ["b", "a"]}
    client, _ = talk(tls.create_server(echo, **keys), ca=ca, alpn_protocols=["a", "b"])
    assert client.alpn_protocol == "b"
    error = refusal(tls.create_server(**keys), ca=ca, alpn_protocols=["c"])
    assert "no application protocol" in str(error)


@pytest.mark.parametrize("version", VERSIONS)
def test_a_session_is_resumed(credentials, ca, version):
    server = tls.create_server(echo, **credentials())
    first, _ = talk(server, ca=ca, max_version=version)
    second, answer = talk(server, ca=ca, max_version=version, session=first.get_session())
    assert (first.is_session_reused(), second.is_session_reused()) == (False, True)
    assert (answer, second.authorized) == (b"hello", True)


@pytest.mark.parametrize("version", VERSIONS)
def test_resuming_does_not_skip_the_checks(credentials, ca, version):
    server = tls.create_server(echo, **credentials("a.test"))
    common = {"host": "127.0.0.1", "max_version": version}
    unchecked, _ = talk(server, servername="a.test", reject_unauthorized=False, **common)
    checked, _ = talk(server, servername="a.test", ca=ca, **common)
    session = unchecked.get_session()
    assert refusal(server, servername="a.test", session=session, **common)
    fresh, _ = talk(server, servername="a.test", ca=ca, session=session, **common)
    assert (fresh.authorized, fresh.is_session_reused()) == (True, False)
    error = refusal(server, ca=ca, session=checked.get_session(), **common)
    assert error.code == "ERR_TLS_CERT_ALTNAME_INVALID"


@pytest.mark.parametrize("version", VERSIONS)
def test_a_client_certificate_is_required_and_resumed(credentials, ca, version):
    def greet(connection):
        connection.resume().end(connection.get_peer_certificate().subjectaltname)

    server = tls.create_server(
        greet, ca=ca, request_cert=True, max_version=version, **credentials()
    )
    identity = credentials("client.test")
    first, answer = talk(server, ca=ca, **identity)
    second, again = talk(server, ca=ca, session=first.get_session(), **identity)
    assert answer == again == b"DNS:client.test"
    assert second.is_session_reused()


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("has_certificate", [False, True])
def test_a_stranger_is_refused_and_reported(credentials, ca, version, has_certificate):
    leaf = trustme.CA().issue_cert("stranger.test")
    identity = {"key": leaf.private_key_pem.bytes(), "cert": leaf.cert_chain_pems[0].bytes()}
    server = tls.create_server(ca=ca, request_cert=True, max_version=version, **credentials())
    seen = []
    server.on("secureConnection", seen.append)
    server.on("tlsClientError", lambda error, socket: seen.append((error.code, socket.encrypted)))
    with pytest.raises((ssl.SSLError, ConnectionError)):
        talk(server, ca=ca, **(identity if has_certificate else {}))
    node.run()
    missing = "ERR_SSL_PEER_DID_NOT_RETURN_A_CERTIFICATE"
    assert seen == [("UNABLE_TO_GET_ISSUER_CERT_LOCALLY" if has_certificate else missing, True)]


def test_a_certificate_may_be_optional(credentials, ca):
    server = tls.create_server(
        lambda each: each.resume().end(str(each.authorized)),
        ca=ca,
        request_cert=True,
        reject_unauthorized=False,
        **credentials(),
    )
    assert talk(server, ca=ca)[1] == b"False"
    assert talk(server, ca=ca, **credentials("client.test"))[1] == b"True"


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion")
def test_tls_1_1_is_refused(credentials):
    old = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    old.minimum_version = old.maximum_version = ssl.TLSVersion.TLSv1_1
    old.set_ciphers("ALL:@SECLEVEL=0")

    async def main():
        async with tls.create_server(**credentials()).listen(0) as server:
            reported = once(server, "tlsClientError")
            with pytest.raises(ssl.SSLError):
                await asyncio.open_connection("localhost", server.address().port, ssl=old)
            return (await reported)[0]

    assert node.run(main()).code == "ERR_SSL_UNSUPPORTED_PROTOCOL"


def test_a_server_that_does_not_speak_tls_is_a_clear_error():
    async def main(answer):
        def reply(connection):
            connection.on("error", lambda: None).once("data", lambda: connection.end(answer))

        async with net.create_server(reply).listen(0) as server:
            return await failure_of(tls.connect(server.address().port).resume())

    assert "handshake failed" in str(node.run(main("HTTP/1.1 400 Bad Request\r\n\r\n")))
    error = node.run(main(""))
    assert (error.code, error.syscall) == ("ECONNRESET", "handshake")


def test_a_silent_client_meets_the_handshake_timeout(credentials):
    async def main():
        async with tls.create_server(handshake_timeout=10, **credentials()).listen(0) as server:
            with socket.create_connection(("127.0.0.1", server.address().port)):
                return (await once(server, "tlsClientError"))[0]

    assert node.run(main()).code == "ERR_TLS_HANDSHAKE_TIMEOUT"


def through_proxy(credentials, ca, change):
    """An echo through a proxy that passes what the server sends through `change`."""

    async def main():
        async with tls.create_server(echo, **credentials()).listen(0) as server:

            async def relay(near):
                far = net.connect(server.address().port).on("error", lambda: None)
                near.on("error", lambda: None).on("close", lambda: far.destroy()).pipe(far)
                far.on("data", lambda chunk: node.spawn(change(near, chunk)))

            async with net.create_server(relay, no_delay=True).listen(0) as proxy:
                with tls.connect(proxy.address().port, ca=ca) as client:
                    client.write(bytes(3000))
                    received = b""
                    async for chunk in client:
                        received += chunk
                        if len(received) == 3000:
                            return received
        return None

    return node.run(main())


def test_records_may_be_split_at_any_byte(credentials, ca):
    queue = bytearray()

    async def trickle(near, chunk):
        is_idle = not queue
        queue.extend(chunk)
        while is_idle and queue and near.writable:
            near.write(queue[:7])
            await asyncio.sleep(0)
            del queue[:7]

    assert through_proxy(credentials, ca, trickle) == bytes(3000)


def test_a_damaged_record_is_an_error(credentials, ca):
    async def damage(near, chunk):
        if near.writable:
            near.write(chunk[:-1] + bytes([chunk[-1] ^ (len(chunk) > 3000)]))

    with pytest.raises(ssl.SSLError, match=r"bad record mac|cipher operation failed"):
        through_proxy(credentials, ca, damage)


def test_tls_starts_over_an_existing_connection(credentials, ca, authority):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("localhost").configure_cert(context)

    async def serve(reader, writer):
        writer.write(b"go ahead")
        await writer.start_tls(context)
        writer.write(await reader.readexactly(6))
        writer.close()
        await writer.wait_closed()
        served.set()

    served = asyncio.Event()

    async def main():
        async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
            plain = net.connect(server.sockets[0].getsockname()[1], "127.0.0.1")
            assert await once(plain, "data") == [b"go ahead"]
            secure = tls.connect(socket=plain, servername="localhost", ca=ca)
            secure.write("secret")
            closed = once(plain, "close")
            answer = await read_all(secure)
            await closed
            await served.wait()
            return answer

    assert node.run(main()) == b"secret"


def as_typed(pem):
    return codecs.BOM_UTF8 + textwrap.indent(pem.decode(), "    ").replace("\n", "\r\n").encode()


def test_pem_is_read_as_people_save_it(credentials, ca, tmp_path):
    keys = credentials()
    (tmp_path / "key.pem").write_bytes(as_typed(keys["key"]))
    server = tls.create_server(echo, key=tmp_path / "key.pem", cert=keys["cert"].decode())
    bundle = as_typed(trustme.CA().cert_pem.bytes()) + b"\r\n" + as_typed(ca)
    assert talk(server, ca=bundle)[0].authorized


def test_an_intermediate_is_sent_and_a_passphrase_used(authority, ca):
    leaf = authority.create_child_ca().issue_cert("localhost")
    key = serialization.load_pem_private_key(leaf.private_key_pem.bytes(), None).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(b"open"),
    )
    chain = [pem.bytes() for pem in leaf.cert_chain_pems]
    assert talk(tls.create_server(echo, key=key, cert=chain, passphrase="open"), ca=ca)[
        0
    ].authorized
    for wrong in (None, "shut"):
        with pytest.raises(ssl.SSLError, match="passphrase"):
            tls.create_server(key=key, cert=chain, passphrase=wrong)


def test_bad_options_are_named(credentials):
    keys = credentials()
    for options, message in [
        ({}, "needs key and cert"),
        ({"key": keys["key"]}, "together"),
        (keys | {"key": "server.key"}, "key has no PEM block"),
        (keys | {"key": credentials()["key"]}, "matching key with cert"),
        (keys | {"cert": keys["cert"][:200]}, "reading cert"),
        (keys | {"min_version": "TLSv1"}, "min_version"),
        (keys | {"ciphers": "NONSENSE"}, "ciphers"),
        (keys | {"request_cert": True}, "needs ca"),
        (keys | {"alpn_protocols": "h2"}, "alpn_protocols"),
    ]:
        with pytest.raises((TypeError, ValueError, ssl.SSLError), match=message):
            tls.create_server(**options)


@pytest.mark.measures_memory
@pytest.mark.timeout(200)
def test_idle_connections_are_small_and_memory_levels_off(run_script, credentials, ca, tmp_path):
    for name, pem in (credentials() | {"ca": ca}).items():
        (tmp_path / name).write_bytes(pem)
    result = run_script(
        """
        import os
        from pathlib import Path
        from pynodeloop import events, tls

        def resident():
            return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

        server = tls.create_server(lambda each: each.pipe(each), key=Path("key"), cert=Path("cert"))
        async with server.listen(0):
            print(resident())
            for _ in range(3):
                clients = []
                for _ in range(500):
                    clients.append(tls.connect(server.address().port, "127.0.0.1", ca=Path("ca")))
                    clients[-1].write("x")
                    await events.once(clients[-1], "data")
                print(resident())
                for client in clients:
                    await events.once(client.end(), "close")
        """,
        timeout=180,  # both ends of 1,500 full handshakes are 10 s of CPU in OpenSSL 3.0
    )
    start, first, second, third = map(int, result.stdout.split())
    assert (first - start) / 1000 < 64 * 1024
    assert third - second < 4 << 20
