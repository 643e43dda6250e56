"""Times a workload on pynodeloop."""

import timing

import pynodeloop as node


def drive(workload, *args):
    node.set_immediate(workload, *args)
    node.run()


def main(workloads):
    timing.main(workloads, drive)
