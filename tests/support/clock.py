from loopkeeper_api.runtime.clock import Clock


class FakeClock(Clock):
    """It stands still until a test moves it."""

    def __init__(self, start=1_800_000_000.0):
        self.seconds = start

    def time(self):
        return self.seconds

    def monotonic(self):
        return self.seconds

    def advance(self, seconds):
        self.seconds += seconds
