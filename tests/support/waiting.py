"""Waiting for a condition, in place of sleeping."""

import time


def until(condition, what, timeout=60):
    """The first truthy value of `condition()`. `what` is text, or a function that gives it on failure."""
    deadline, pause = time.monotonic() + timeout, 0.005
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s in vain for {what() if callable(what) else what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return value
