"""The time, as an object that a test can replace."""

import time
from datetime import UTC, datetime


class Clock:
    def time(self) -> float:
        """Seconds since 1970."""
        return time.time()

    def monotonic(self) -> float:
        return time.monotonic()

    def now(self) -> datetime:
        """In the whole seconds that Kubernetes keeps."""
        return datetime.fromtimestamp(int(self.time()), UTC)

    def seconds_left(self, start: datetime, duration: float) -> float:
        """Until `duration` seconds after `start`; negative once that has passed."""
        return start.timestamp() + duration - self.time()
