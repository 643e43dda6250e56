import importlib
import sys

from pynodeloop import trace

if sys.argv[1] == "off":
    trace.watch().stop()
    trace.record().stop()
else:
    kept = getattr(trace, sys.argv[1])()
sys.argv[1] = "plain"
importlib.import_module("hello")
