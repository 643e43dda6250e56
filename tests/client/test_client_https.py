"""The client over TLS: what is checked, and which connections and sessions are shared."""

import asyncio
import ssl

import pytest
from client_tools import body_of, describe, reply, response_to

import pynodeloop as node
from pynodeloop import https, tls


def resumed(req, res):
    res.end(str(req.socket.is_session_reused()))


@pytest.mark.parametrize("version", ["TLSv1.2", "TLSv1.3"])
async def test_https_keeps_connections_and_resumes_sessions(serve, agent, identity, ca, version):
    url, chosen = (
        serve(resumed, **identity).url,
        agent(https.Agent, ca=ca, max_version=version),
    )
    requests = []
    for expected in (b"False", b"False"):
        requests.append(https.get(url, agent=chosen))
        assert await body_of(requests[-1]) == expected
    assert (requests[1].reused_socket, requests[1].socket.alpn_protocol) == (True, "http/1.1")
    chosen.destroy()
    assert await body_of(https.get(url, agent=chosen)) == b"True"


async def test_a_laxer_request_lends_no_socket_or_session(serve, identity, ca):
    url = serve(resumed, **identity).url
    assert await body_of(https.get(url, reject_unauthorized=False)) == b"False"
    assert await body_of(https.get(url, ca=[ca])) == b"False"
    with pytest.raises(ssl.SSLCertVerificationError, match="issuer"):
        await response_to(https.get(url))


async def test_the_host_header_is_the_name_that_is_checked(serve, identity, ca):
    url = serve(lambda req, res: res.end(req.socket.servername), **identity).url
    assert await body_of(https.get(url, ca=ca, headers={"Host": "site.test:1"})) == b"site.test"
    with pytest.raises(ssl.SSLCertVerificationError, match=r"not valid for other\.test"):
        await response_to(https.get(url, ca=ca, headers={"Host": "other.test"}))


async def test_an_unsized_body_needs_the_tls_farewell(mock, authority, ca):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    server = await mock(b"HTTP/1.1 200 OK\r\n\r\nabc", ssl=context)
    bodies = []
    for _ in range(2):
        request = https.get(server.url, ca=ca)
        bodies.append(node.spawn(body_of(request)))
        await response_to(request)
    server.writers[0].close()
    assert await bodies[0] == b"abc"
    server.writers[1].transport.abort()
    with pytest.raises(ConnectionResetError):
        await bodies[1]


async def test_equal_values_of_different_types_share_no_pool(serve, identity, agent):
    url, pool = serve(describe, **identity).url, agent(https.Agent)
    await body_of(https.get(url, agent=pool, reject_unauthorized=False))
    with pytest.raises(ssl.SSLCertVerificationError):
        await body_of(https.get(url, agent=pool, reject_unauthorized=0))


@pytest.mark.parametrize("host", ["other.test", b"other.test", ["other.test"]])
async def test_any_form_of_host_is_the_name_to_check(serve, identity, ca, agent, host):
    options = {"agent": agent(https.Agent), "ca": ca, "headers": {"Host": host}}
    with pytest.raises(ssl.SSLCertVerificationError, match=r"other\.test"):
        await body_of(https.get(serve(describe, **identity).url, **options))


async def test_a_closing_alert_behind_the_response_spends_the_connection(
    identity, ca, agent, stack
):
    def answer(connection):
        connection.on("error", lambda: None).once("data", lambda: connection.end(reply(b"a")))

    server = await stack.enter_async_context(tls.create_server(answer, **identity).listen(0))
    url = f"https://127.0.0.1:{server.address().port}"
    pool = agent(https.Agent, ca=ca, max_sockets=1)
    requests = [https.request(url, method="POST", agent=pool).end("b") for _ in range(3)]
    assert await asyncio.gather(*map(body_of, requests)) == [b"a"] * 3
