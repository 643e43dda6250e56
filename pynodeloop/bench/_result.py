"""The result of a load test, in each of its forms."""

from ._measurements import Measurements
from ._summary import to_text


class Result(Measurements):
    """What a load test found. Times are milliseconds."""

    def __repr__(self) -> str:
        return to_text(self)
