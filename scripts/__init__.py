"""The tools behind setup.py and the Makefile. Those that build need only the standard library."""
