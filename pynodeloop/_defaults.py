"""Defaults that modules share without loading each other."""

MAX_HEADER_SIZE = 16_384
