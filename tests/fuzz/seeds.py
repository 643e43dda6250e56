"""What each fuzz target starts from: valid input that has every part of its grammar."""

from struct import pack

FIELDS = b'Connection: keep-alive, Upgrade, "a,b"\r\nUpgrade: websocket\r\nX:\t\x80 \r\n'
CHUNKED = b"Transfer-Encoding: chunked\r\n\r\n"

SEEDS = {
    "http_request": [
        b"GET /a?b=%20 HTTP/1.1\r\nHost: localhost:80\r\n" + FIELDS + b"\r\n",
        b"\r\nPOST http://[::1]:8/a HTTP/1.1\r\nHost: [::ffff:1.2.3.4]\r\n" + CHUNKED,
        b"PUT / HTTP/1.0\r\nExpect: 100-continue\r\nContent-Length: 1844674407370955161\r\n\r\n",
        b"CONNECT a%41.example:443 HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n",
        b"OPTIONS * HTTP/1.1\r\nHost:\r\nTransfer-Encoding: gzip\r\n" + CHUNKED,
    ],
    "http_response": [
        b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\nKeep-Alive: timeout=5, max=9\r\n\r\nhello",
        b"HTTP/1.1 101 Switching Protocols\r\n" + FIELDS + b"\r\n",
        b"HTTP/1.1 204\r\nConnection: close\r\n" + CHUNKED,
        b"HTTP/1.0 304 \r\n\r\n",
    ],
    "http_chunked": [
        b"5\r\nhello\r\n00A\r\n0123456789\r\n0\r\n\r\n",
        b'1 ; a = b;c="d\\"e";f\r\nx\r\n0;g\r\n' + FIELDS + b"\r\nnext",
        b"1;" + b"a" * 16380 + b"\r\nx\r\n0\r\n\r\n",
        b"0fffffffffffffff\r\n",
    ],
    "channel": [b"\xf8\0\0\0\2{}\xf9\0\0\0\0", b"\xf8" + pack(">I", 2**28)],
    "websocket": [
        b"\x01\x02he\x89\x00\x80\x03llo\x88\x02\x03\xe8",
        b"\x82\xfe\x00\x7ekeys" + bytes(126),
        b"\x82\x7f" + pack(">Q", 2**16) + bytes(2**16),
    ],
}
