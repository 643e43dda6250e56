"""Both ends of TLS on loopback, also for programs that have none of pytest's fixtures."""

import functools
import ssl

import trustme

HOST = "127.0.0.1"


@functools.cache
def secrets():
    """A server's options and its client's."""
    authority = trustme.CA()
    leaf = authority.issue_cert(HOST)
    server = {"key": leaf.private_key_pem.bytes(), "cert": leaf.cert_chain_pems[0].bytes()}
    return server, {"ca": authority.cert_pem.bytes()}


def ssl_contexts(authority):
    """A server's and its client's, for Python's own `ssl`."""
    server = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    client = ssl.create_default_context()
    authority.issue_cert(HOST).configure_cert(server)
    authority.configure_trust(client)
    return server, client
