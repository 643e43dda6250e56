"""The script runs to its end before any timer, even one of 0 ms. The process ends by itself."""

from pynodeloop import set_timeout

print("Starting")
set_timeout(lambda: print("2 second timer"), 2000)
set_timeout(lambda: print("0 second timer"), 0)
print("Stopping")
