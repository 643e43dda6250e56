"""The loop lives while a timer, a listening server or a pool job is pending, and no longer.

usage: pynodeloop keep_alive.py [timer server job, in the order to end them]
"""

import threading

from pynodeloop import http, process, set_interval, set_timeout, threadpool

timer = set_timeout(print, 3_600_000, "an hour has passed")
server = http.create_server(lambda req, res: res.end()).listen(0)
released = threading.Event()
threadpool.submit(released.wait)

endings = {"timer": timer.close, "server": server.close, "job": released.set}
pending = process.argv[2:] or list(endings)


def end_one():
    if pending:
        print(f"alive with {', '.join(pending)}; ending the {pending[0]}")
        endings[pending.pop(0)]()


set_interval(end_one, 100).unref()  # unreferenced, so it has no say in how long the loop lives
process.on("exit", lambda: print("exit, with", ", ".join(pending) or "nothing", "pending"))
