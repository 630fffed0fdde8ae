"""Waiting on a condition, in place of a fixed sleep."""

import time


def wait_for(condition, seconds=30.0):
    """Return the first true value that `condition()` gives."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not true after {seconds:g} s"
        time.sleep(0.02)
    return value
