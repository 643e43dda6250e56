"""Callbacks that are all ready at once run in the order of the loop's phases.

usage: pynodeloop phases.py [fair | node]
"""

import socket
import time

import pynodeloop as node
from pynodeloop import fs, net, process, threadpool


def accept_a_connection(client):
    server = net.create_server().listen(0, "127.0.0.1")
    client.connect(("127.0.0.1", server.address().port))
    accepted = []
    server.on("connection", lambda connection: accepted.append(connection.unref()))
    server.on("connection", lambda: server.close())
    node.run()
    return accepted[0]


def say(what):
    print(f"turn {loop.turns - turns_before}: {what}")


threadpool.configure(scheduling=process.argv[2] if len(process.argv) > 2 else "fair")
client = socket.socket()
connection = accept_a_connection(client)
loop = node.get_loop()
turns_before = loop.turns

connection.on("close", lambda: say("socket closed")).destroy()
node.set_timeout(say, 0, "timer")
fs.read_file(__file__, lambda err: say(err or "file read"))
time.sleep(0.5)
say("main script")
node.set_immediate(say, "immediate")
node.Promise.resolve("promise").then(say)
node.next_tick(say, "tick")
client.close()
