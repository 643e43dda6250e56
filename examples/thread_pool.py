"""Hashes end in waves, as many at a time as the pool has threads.

usage: pynodeloop thread_pool.py [HASHES [THREADS]]
"""

from pynodeloop import crypto, now, process, threadpool

hashes = int(process.argv[2]) if len(process.argv) > 2 else 5
process.env.UV_THREADPOOL_SIZE = process.argv[3] if len(process.argv) > 3 else 4
start = now()


def do_hash(number):
    def done(err):
        print(f"{number}: {err or now() - start}")

    crypto.pbkdf2("a", "b", 100_000, 512, "sha512", done)


for number in range(1, hashes + 1):
    do_hash(number)


@process.on("exit")
def show_threads():
    jobs = sorted(threadpool.stats().recent, key=lambda job: job.queued)
    for number, job in enumerate(jobs, 1):
        began, ended = job.started - jobs[0].queued, job.ended - jobs[0].queued
        print(f"hash {number} ran on {job.thread} from {began:.1f} to {ended:.1f} ms")
