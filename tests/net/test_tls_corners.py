"""TLS at its edges: checks that must not be skipped, data that must not be lost, and re-entry."""

import asyncio
import contextlib
import gc
import socket
import ssl
import sys
import weakref

import pytest
import trustme
from client_tools import read_all
from tls_tools import VERSIONS, echo

import pynodeloop as node
from pynodeloop import net, tls
from pynodeloop.events import once

MORE_THAN_THE_KERNEL_TAKES = 16 << 20


def talk(server, **options):
    async def main():
        async with server.listen(0):
            client = tls.connect(server.address().port, "127.0.0.1", **options)
            assert await read_all(client.end("hello")) == b"hello"
            return client

    return node.run(main())


def assert_refused(server, **options):
    admitted = []
    server.on("secureConnection", admitted.append)
    with pytest.raises((ssl.SSLError, ConnectionError)):
        talk(server, **options)
    node.run()
    server.off("secureConnection", admitted.append)
    assert admitted == []


@pytest.fixture(scope="module")
def outsider():
    """Another authority's PEM, and a key and certificate from it."""
    authority = trustme.CA()
    leaf = authority.issue_cert("outsider.test")
    keys = {"key": leaf.private_key_pem.bytes(), "cert": leaf.cert_chain_pems[0].bytes()}
    return authority.cert_pem.bytes(), keys


@pytest.fixture
def public_customer(outsider, tmp_path, monkeypatch):
    """A key and a certificate that the system's authorities vouch for."""
    (tmp_path / "roots.pem").write_bytes(outsider[0])
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "roots.pem"))
    return outsider[1]


def test_an_sni_context_without_ca_trusts_the_servers(credentials, ca, public_customer):
    chosen = tls.create_secure_context(**credentials("a.test"))
    server = tls.create_server(
        echo, ca=ca, request_cert=True, sni_callback=lambda _: chosen, **credentials()
    )
    assert_refused(server, servername="a.test", ca=ca, **public_customer)
    assert talk(server, servername="a.test", ca=ca, **credentials("client.test")).authorized


def test_a_given_context_without_ca_trusts_no_client(credentials, ca, public_customer):
    options = {"secure_context": tls.create_secure_context(**credentials()), "request_cert": True}
    with pytest.raises(ValueError, match="needs ca"):
        tls.create_server(**options)
    verdicts = []
    server = tls.create_server(echo, reject_unauthorized=False, **options)
    server.on("secureConnection", lambda each: verdicts.append(each.authorized))
    talk(server, ca=ca, **public_customer)
    assert verdicts == [False]


def test_an_authority_that_was_replaced_stays_out(credentials, ca, outsider):
    old_ca, old_client = outsider
    server = tls.create_server(echo, ca=old_ca, request_cert=True, **credentials())
    server.add_context("a.test", **credentials("a.test"))
    server.set_secure_context(ca=ca, **credentials())
    server.set_secure_context(**credentials())
    for name in ("localhost", "a.test"):
        assert_refused(server, servername=name, ca=ca, **old_client)
        assert talk(server, servername=name, ca=ca, **credentials("client.test")).authorized


@pytest.mark.parametrize("version", VERSIONS)
def test_a_session_does_not_cross_to_a_name_with_another_ca(credentials, ca, outsider, version):
    server = tls.create_server(echo, ca=ca, request_cert=True, **credentials())
    server.add_context("a.test", ca=outsider[0], **credentials("a.test"))
    client = {"ca": ca, "max_version": version, **credentials("client.test")}
    session = talk(server, **client).get_session()
    assert_refused(server, servername="a.test", session=session, **client)


@pytest.mark.parametrize("version", VERSIONS)
def test_a_session_does_not_cross_to_a_stricter_server(credentials, ca, version):
    shared = {"ca": ca, "max_version": version, **credentials()}
    session = talk(tls.create_server(echo, **shared), ca=ca).get_session()
    assert_refused(tls.create_server(echo, request_cert=True, **shared), ca=ca, session=session)


def test_an_sni_context_keeps_its_min_version(credentials, ca):
    server = tls.create_server(echo, **credentials())
    server.add_context("a.test", min_version="TLSv1.3", **credentials("a.test"))
    assert_refused(server, servername="a.test", ca=ca, max_version="TLSv1.2")
    assert talk(server, servername="a.test", ca=ca).authorized


def test_naming_only_new_suites_rules_out_tls_1_2(credentials, ca):
    server = tls.create_server(echo, ciphers="TLS_AES_256_GCM_SHA384", **credentials())
    assert_refused(server, ca=ca, max_version="TLSv1.2")


def test_an_anonymous_cipher_does_not_pass_for_a_certificate(credentials, ca):
    server = tls.create_server(
        echo, ciphers="aNULL:@SECLEVEL=0", max_version="TLSv1.2", **credentials()
    )
    with pytest.raises(ssl.SSLCertVerificationError):
        talk(server, ca=ca, ciphers="ALL:@SECLEVEL=0")
    node.run()


@pytest.mark.parametrize("name", [".a.test", "."])
def test_a_name_with_a_leading_dot_is_refused(credentials, ca, name):
    with pytest.raises(ValueError, match="servername"):
        talk(tls.create_server(echo, **credentials("b.a.test")), servername=name, ca=ca)


@pytest.mark.parametrize("verdict", [False, True, ""])
def test_only_none_passes_check_server_identity(credentials, ca, verdict):
    with pytest.raises(TypeError, match="check_server_identity"):
        talk(
            tls.create_server(echo, **credentials()),
            ca=ca,
            check_server_identity=lambda *_: verdict,
        )


def test_what_cannot_be_wrapped_is_refused():
    with pytest.raises(TypeError, match="check_identity"):
        tls.connect(socket=net.Socket(), check_identity=print)
    with pytest.raises(TypeError, match="socket"):
        tls.connect(socket=5)


def test_a_failing_sni_callback_is_logged_and_refuses_its_client(credentials, ca, caplog):
    server = tls.create_server(echo, sni_callback={"a.test": "text"}.__getitem__, **credentials())
    assert_refused(server, servername="a.test", ca=ca)
    assert_refused(server, servername="b.test", ca=ca)
    assert [record.exc_info[0] for record in caplog.records] == [TypeError, KeyError]


def test_an_sni_callback_can_exit(credentials, ca):
    server = tls.create_server(sni_callback=lambda _: sys.exit(3), **credentials()).listen(0)
    tls.connect(server.address().port, ca=ca).on("error", lambda: server.close())
    with pytest.raises(SystemExit):
        node.run()
    node.run()


def test_a_write_during_the_servers_handshake_is_held(credentials, ca):
    async def main():
        async with tls.create_server(**credentials()).listen(0) as server:
            server.on("connection", lambda each: each.resume().end("early"))
            return await read_all(tls.connect(server.address().port, ca=ca))

    assert node.run(main()) == b"early"


def test_a_failed_handshake_names_the_socket_of_the_connection(credentials):
    async def main():
        async with tls.create_server(**credentials()).listen(0) as server:
            accepted, failed = once(server, "connection"), once(server, "tlsClientError")
            socket.create_connection(("127.0.0.1", server.address().port)).close()
            assert (await accepted)[0] is (await failed)[1]

    node.run(main())


@pytest.mark.parametrize("version", VERSIONS)
def test_a_paused_half_closed_peer_gets_all_and_answers_at_length(credentials, ca, version):
    async def answer(connection):
        await node.sleep(10)
        request = await read_all(connection)
        connection.write(request * 100)
        connection.destroy_soon()

    async def main():
        server = tls.create_server(answer, allow_half_open=True, **credentials())
        async with server.listen(0):
            client = tls.connect(server.address().port, ca=ca, max_version=version)
            return len(await read_all(client.end(bytes(100_000))))

    assert node.run(main()) == 10_000_000


def test_a_backlog_and_the_closing_alert_go_out_before_the_close(credentials, ca):
    def fill_and_close(connection):
        connection.write(bytes(MORE_THAN_THE_KERNEL_TAKES))
        connection.destroy_soon()

    def count(port):
        context = ssl.create_default_context(cadata=ca.decode())
        with context.wrap_socket(
            socket.create_connection(("127.0.0.1", port)),
            server_hostname="localhost",
            suppress_ragged_eofs=False,
        ) as peer:
            return sum(map(len, iter(lambda: peer.recv(1 << 20), b"")))

    async def main():
        async with tls.create_server(fill_and_close, **credentials()).listen(0) as server:
            return await asyncio.to_thread(count, server.address().port)

    assert node.run(main()) == MORE_THAN_THE_KERNEL_TAKES


def test_plain_writes_that_wait_go_out_before_the_handshake(credentials, ca):
    preamble = MORE_THAN_THE_KERNEL_TAKES + 4

    async def main():
        async def strip_preamble(near):
            far, left = net.connect(server.address().port), preamble
            far.pipe(near)
            async for chunk in near:
                far.write(chunk[left:])
                left -= min(left, len(chunk))
            far.end()

        async with (
            tls.create_server(echo, **credentials("a.test")).listen(0) as server,
            net.create_server(strip_preamble, allow_half_open=True).listen(0) as proxy,
        ):
            plain = net.connect(
                proxy.address().port,
                "a.test",
                lookup=lambda host, family, callback, all: callback(None, [("127.0.0.1", 4)]),
            )
            plain.write(bytes(MORE_THAN_THE_KERNEL_TAKES))
            plain.write("tail")
            secure = tls.connect(socket=plain, ca=ca)
            secure.write("one ")
            return await read_all(secure.end("two"))

    assert node.run(main()) == b"one two"


def test_destroying_a_wrapper_gives_up_the_socket_under_it():
    plain = net.connect(1, "a.test", lookup=lambda *_, all: None)
    tls.connect(socket=plain).destroy()
    node.run()
    assert plain.destroyed


def test_a_server_that_keeps_its_sockets_is_collected(credentials, ca):
    server = tls.create_server(echo, sni_callback=lambda _: None, **credentials())
    server.sockets = []
    server.on("secureConnection", server.sockets.append)
    talk(server, ca=ca)
    watch = weakref.ref(server)
    del server
    gc.collect()
    assert watch() is None


def test_handshake_timeout_0_is_the_default(credentials, ca):
    async def main():
        async with tls.create_server(echo, handshake_timeout=0, **credentials()).listen(
            0
        ) as server:
            plain = net.connect(server.address().port)
            await once(server, "connection")
            await node.sleep(5)
            return await read_all(tls.connect(socket=plain, ca=ca).end("slow"))

    assert node.run(main()) == b"slow"


POINTS = ["connect", "connection", "sni", "secureConnection", "secureConnect", "session", "data"]


@pytest.mark.parametrize("deed", ["destroy", "reset", "end", "close", "raise", "exit"])
@pytest.mark.parametrize("point", POINTS)
def test_a_listener_may_do_anything_at_any_point(credentials, ca, point, deed):
    sockets, reached = [], []

    def act(where):
        if where != point or reached:
            return
        reached.append(where)
        if deed in ("raise", "exit"):
            raise ZeroDivisionError if deed == "raise" else SystemExit
        if deed == "close":
            server.close().close_all_connections()
        for each in sockets:
            {"destroy": each.destroy, "reset": each.reset_and_destroy}.get(deed, each.end)()

    def watch(emitter):
        for event in POINTS:
            emitter.on(event, lambda *_, event=event: act(event))
        return emitter.on("error", lambda: None)

    server = tls.create_server(echo, sni_callback=lambda _: act("sni"), **credentials())
    watch(server.on("connection", lambda each: sockets.append(each.on("error", lambda: None))))
    client = watch(tls.connect(server.listen(0).address().port, ca=ca)).end("hello")
    sockets.append(client.on("close", lambda: server.close()))
    with contextlib.suppress(ZeroDivisionError, SystemExit):
        node.run()
    if deed in ("raise", "exit"):
        node.get_loop().close()
    else:
        assert all(each.closed for each in sockets)
    assert reached == [point]


def test_an_interrupt_while_a_handshakes_error_is_made_ends_the_run(loop, credentials, monkeypatch):
    def interrupt(*_):
        monkeypatch.undo()
        raise KeyboardInterrupt

    monkeypatch.setattr("pynodeloop.tls._errors.protocol_error", interrupt)
    server = tls.create_server(**credentials()).listen(0)
    with socket.create_connection(("127.0.0.1", server.address().port)) as client:
        client.sendall(b"GET / HTTP/1.1\r\n\r\n")
        with pytest.raises(KeyboardInterrupt):
            loop.run_until_idle()
    server.close()
    loop.run_until_idle()
