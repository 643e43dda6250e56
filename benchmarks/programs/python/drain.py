"""Reads a local port to its end, and fails unless that gives as much as the file `data` holds."""

import os
import socket
import sys

buffer, total = bytearray(2**20), 0
with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as connection:
    while count := connection.recv_into(buffer):
        total += count
assert total == os.path.getsize("data"), total
