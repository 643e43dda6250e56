"""A server with no cluster code, for the process manager to run on every core.

pynodeloop start examples/server.py -i 0
curl localhost:3000
pynodeloop list              # now kill one of these pids, and list again
pynodeloop delete server
"""

import os

from pynodeloop import http, process


def answer(req, res):
    req.resume().on("end", lambda: res.end(f"{os.getpid()}\n"))


http.create_server(answer).listen(process.env.PORT or 3000)
