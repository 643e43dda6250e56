"""Reads a local port to its end, and fails unless that gives as much as the file `data` holds.

The first run in a directory, which falls in the warm-up, compares the bytes too. A later one must
not, as a slower receiver would change the sender's cost.
"""

import os
import socket
import subprocess
import sys
from pathlib import Path

with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as connection:
    if Path("compared").exists():
        buffer, total = bytearray(2**20), 0
        while count := connection.recv_into(buffer):
            total += count
        assert total == os.path.getsize("data"), total
    else:
        subprocess.run(["cmp", "data"], stdin=connection, check=True)
        Path("compared").touch()
