import pynodeloop as node

node.set_immediate(print, "started")
