"""A thread for each connection, or one loop for all. Every request waits 100 ms.

usage: pynodeloop threads_vs_loop.py [threads | loop [CONNECTIONS]]
"""

import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from pynodeloop import bench, http, process, set_timeout

KIND = process.argv[2] if len(process.argv) > 2 else "threads"
CONNECTIONS = int(process.argv[3]) if len(process.argv) > 3 else 500

threads, memory = set(), [process.memory_usage().rss]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        threads.add(threading.get_native_id())
        time.sleep(0.1)
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


def answer(req, res):
    threads.add(threading.get_native_id())
    set_timeout(res.write_head(204).end, 100)


if KIND == "threads":
    ThreadingHTTPServer.request_queue_size = CONNECTIONS
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    port, stop = server.server_port, server.shutdown
elif KIND == "loop":
    server = http.create_server(answer).listen(0, "127.0.0.1", CONNECTIONS)
    port, stop = server.address().port, server.close
else:
    raise SystemExit(__doc__)

result = bench.run(
    f"127.0.0.1:{port}",
    concurrency=CONNECTIONS,
    requests=4 * CONNECTIONS,
    keep_alive=True,
    on_progress=lambda _: memory.append(process.memory_usage().rss),
)
stop()
print(f"answered: {result.responses}, threads: {len(threads)}")
print(f"memory grew by {(max(memory) - memory[0]) / 2**20:.1f} MiB; p99: {result.p99:.0f} ms")
