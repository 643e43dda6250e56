"""Measures pynodeloop and its peers side by side. `python -m benchmarks --help` says how.

cases.py      the registry: add a case here
programs/     what is measured, one directory for each runtime
launch.py     how each kind of program is started
workloads.py  measures of a program that runs to its end
servers.py    measures of an HTTP server, taken from outside
wrk.py        load for a server
report.py     targets and the table
"""
