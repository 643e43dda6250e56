"""Serves the tweet that the URL picks, and answers a corrupt request on the raw socket.

usage: pynodeloop tweet_server.py [PORT]
"""

from pynodeloop import http, process

TWEETS = {"/tweets/1": "Hi", "/tweets/2": "Hello there", "/tweets/3": "The loop never sleeps"}


def do_on_incoming(req, res):
    if req.url not in TWEETS:
        res.status_code = 404
    res.end(TWEETS.get(req.url, "No such tweet"))


def do_on_error(error, socket):
    print("Corrupt request:", error, flush=True)
    socket.end("HTTP/1.1 400 Bad Request\r\nConnection: close\r\n\r\nThat was no request")


def announce():
    print(f"Try http://localhost:{server.address().port}/tweets/3", flush=True)


server = http.create_server()
server.on("request", do_on_incoming)
server.on("clientError", do_on_error)
server.listen(process.argv[2] if len(process.argv) > 2 else 3000, announce)
