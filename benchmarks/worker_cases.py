"""The cases of worker threads. Each is one round trip after another."""

from functools import partial

from benchmarks import workloads
from benchmarks.call_cases import bare_c
from benchmarks.launch import node, ours, python
from benchmarks.model import KERNEL, Case, Peer
from benchmarks.report import Faster


def job(name, title, program, batch, target=None):
    measure = partial(workloads.per_operation, batch=batch)
    peer = Peer("ProcessPoolExecutor", python("process_pool.py", *program.split()), target)
    return Case(name, title, measure, ours("workers.py", *program.split()), [peer])


def message(name, title, size, batch, *baselines, remains):
    measure = partial(workloads.per_operation, batch=batch)
    peer = Peer("Node", node("workers.js", "message", str(size)))
    program = ours("workers.py", "message", str(size))
    return Case(name, title, measure, program, [peer, *baselines], remains=remains)


WORKER_CASES = [
    job("pool_job", "a `WorkerPool` job that returns its 16 bytes", "job 16", 500, Faster(2)),
    job("pool_job_64k", "the same, of 64 KiB", "job 65536", 200, Faster(2)),
    job("pool_job_8m", "the same, of 8 MiB", "job 8388608", 2, Faster(2)),
    job("pool_job_queued", "a small job, of 500 queued at once", "queued_job 16", 500),
    message(
        "worker_message",
        "`post_message` of a small dict to a worker and back",
        16,
        1000,
        bare_c("round_trip"),
        remains="a socket between processes, and pickle",
    ),
    message("worker_message_8m", "the same, with 8 MiB of text", 8388608, 2, remains=KERNEL),
]
