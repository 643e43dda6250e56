"""`python -m pynodeloop`: the same as the command."""

from .cli import main

main()
