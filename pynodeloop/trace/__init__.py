"""What the loop and the pool did, what blocked them, and how busy they are."""

from ._events import Event
from ._metrics import Collector, Metrics, metrics
from ._record import Trace, record
from ._stall import Stall
from ._watch import Watch, watch

__all__ = ["Collector", "Event", "Metrics", "Stall", "Trace", "Watch", "metrics", "record", "watch"]
