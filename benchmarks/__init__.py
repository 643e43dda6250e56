"""Measures pynodeloop and its peers side by side. `python -m benchmarks --help` says how.

model.py      what a case, a peer and an effort are
cases.py      the registry, which lists every *_cases.py
programs/     what is measured, one directory for each runtime
launch.py     how each kind of program is started
workloads.py  measures of a program that times itself, or runs to its end
servers.py    measures of a server, taken from outside; wrk.py is their load
managers.py   how each process manager is run; visitors.py is their load
sampling.py   how the programs of a case take turns
report.py     targets and verdicts; table.py sets them out
tenfold.py    how our costs grow with a case's size
publish.py    writes the performance page from what saved.py keeps
threads.py    a command of its own: how loops on several threads scale

Writing a case
--------------
`Case(name, title, measure, ours, peers, remains=...)`, in the *_cases.py of its area.

The measure, `measure(command, effort)`, is a generator. It starts the program once, warms it, and
then yields a cost for each turn, so inside a `with` write `yield from`. These do all that:

    workloads.per_operation(command, effort, batch=, clock=, file_size=)
    workloads.self_timed(command, effort, directory, batch, clock)   with files of your own
    server.cpu_under_wrk(effort, url, lua=, connections=, depth=)    inside `servers.serving`
    server.cpu_for_each(effort, load)                                with a client of your own

A measure may return one cost instead, and is then called for each turn. Cases that share a measure
and programs are measured once: it gives a dict, and each case names its `figure`.

A case has about three seconds in all, so keep a batch under 50 ms where its size allows. Give the
measure its sizes as keywords named `batch`, `connections`, `file_size` or `size`, or give them to
the program as arguments: that is how `--tenfold` finds them.

A program is `ours(...)`, `python(...)`, `node(...)`, `bun(...)` or `libuv(...)`. It checks its own
results. One that times itself is built on timing.py or timing.js; a server prints its port.

A `Peer` is what a user might choose instead; `loop_peers` gives one for each rival asyncio loop. A
`Baseline` is a floor or a yardstick, such as bare C, and is never the best peer. Either may carry a
target. A case with none must be twice as fast as the best of Node and the Python peers, and every
case as fast as the best Python peer. `remains` says in a few words what a profile shows the rest
of our cost to be: KERNEL, OPENSSL, V8, or a library's name. It changes no verdict.
"""
