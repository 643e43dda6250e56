"""What the pytest plugin is made of. None of it needs pytest."""

from ._clock import FakeClock
from ._harness import Harness, find_leaks

__all__ = ["FakeClock", "Harness", "find_leaks"]
