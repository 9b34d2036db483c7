"""Waiting for a condition, in place of sleeping."""

import time

# Seconds. It only ends a test that would hang. OpenCode needs 8 s of CPU to start, which is a minute on a full machine.
PATIENCE = 240


def until(condition, what, timeout=PATIENCE):
    """The first truthy value of `condition()`. `what` is text, or a function that gives it on failure."""
    deadline, pause = time.monotonic() + timeout, 0.005
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s in vain for {what() if callable(what) else what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return value
