"""How much may be written now."""

from collections import deque
from enum import IntEnum

from loopkeeper_operator.reports.forge import Limits

# A write reaches the forge a little after it is counted here.
_MINUTE, _HOUR = 61, 3610


class Priority(IntEnum):
    QUESTION = 0
    FAILURE = 1
    REPLY = 2
    ANNOUNCEMENT = 3
    STATUS = 4
    REACTION = 5


# Each kind stops at this part of a limit, so a rush of status edits leaves room for a question that comes after it.
_SHARE = dict(zip(Priority, (1.0, 0.9, 0.85, 0.8, 0.7, 0.6), strict=True))


class Pace:
    def __init__(self) -> None:
        self._writes: deque[float] = deque()

    def count(self, now: float) -> None:
        self._writes.append(now)
        while self._writes[0] < now - _HOUR:
            self._writes.popleft()

    def wait(self, priority: Priority, limits: Limits, now: float, under_way: int) -> float:
        """Seconds until there is room for one more write, if `under_way` others have been promised theirs."""
        wait = 0.0
        for limit, window in ((limits.per_minute, _MINUTE), (limits.per_hour, _HOUR)):
            room = int(limit * _SHARE[priority]) - under_way
            if room <= 0:
                return window
            if len(self._writes) >= room:
                wait = max(wait, self._writes[-room] + window - now)
        return wait
