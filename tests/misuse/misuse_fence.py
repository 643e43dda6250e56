"""The last guard: a call that would reach something that the episode did not set up ends it.

The tables in misuse_arguments.py are meant to make that impossible. This holds them to it.
"""

import os
import sys

from pynodeloop import _native

HOST = "127.0.0.1"
COMMAND = "cat"
PATHS = ["data", "copy", "folder", "folder/inner", "missing/inner"]
EXIT_CODE = 77

ports = set()


def _require(is_allowed, *what):
    if not is_allowed:
        os.write(2, f"The machine tried to reach {what!r}\n".encode())
        os._exit(EXIT_CODE)


def _audit(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.sendmsg"):
        address = arguments[1]
        is_ours = address in (None, *PATHS) or (address[0] == HOST and address[1] in ports)
        _require(is_ours, event, address)
    elif event == "socket.bind":
        address = arguments[1]
        _require(address in PATHS or address[0] in (HOST, "::1"), event, address)
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        _require(arguments[0] == HOST, event, arguments)
    elif event in ("os.kill", "os.killpg", "os.system", "os.exec", "subprocess.Popen"):
        _require(False, event, arguments)


def _guard(name, is_allowed):
    function = getattr(_native, name)

    def guarded(*arguments):
        _require(is_allowed(*arguments), name, arguments)
        return function(*arguments)

    setattr(_native, name, guarded)


def put_up():
    programs = (COMMAND.encode(), os.fsencode(sys.executable))
    _guard("dial", lambda address, port, *_: address == HOST and port in ports)
    _guard("start_load", lambda address, port, *_: address == HOST and port in ports)
    _guard("dns_lookup", lambda name, *_: name == HOST)
    _guard("dns_lookup_service", lambda *_: False)
    _guard("process_start", lambda _paths, argv, *_: argv[0] in programs)
    sys.addaudithook(_audit)
