"""What `monit` asks of a worker. It is imported there, at the first question."""

from .. import trace

_earlier: trace.Metrics | None = None


def measure() -> dict[str, float]:
    """Return the loop's figures since the last call."""
    global _earlier
    _earlier = trace.metrics(_earlier)
    return _earlier.as_dict()
