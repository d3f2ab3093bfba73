"""Waiting by the clock that every process of a bench shares."""

import time


def sleep_until(moment: float) -> None:
    """Never returns before `time.monotonic()` has reached the moment."""
    while (wait := moment - time.monotonic()) > 0:
        time.sleep(wait)
