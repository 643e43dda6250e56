"""The tools behind setup.py and the Makefile. They use the standard library alone."""
