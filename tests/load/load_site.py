"""The site under load. load_http.py and load_asgi.py each serve it.

/echo     the body and then the target; as a WebSocket, each message
/parts    the target three times, without a length
/large    1 GiB
/quiet    nothing, until the client leaves
/leak     leaks a descriptor, and from now on as many bytes a request as the query says
"""

import os

leaks, leak_size = [], 0


def leak_as_asked(path, query):
    global leak_size
    if path == "/leak":
        leak_size = int(query)
        leaks.append(os.dup(1))
    elif leak_size:
        leaks.append(b"x" * leak_size)


def parts_before_the_end(path, target):
    for _ in range({"/large": 2**14, "/parts": 2}.get(path, 0)):
        yield bytearray(2**16) if path == "/large" else target
