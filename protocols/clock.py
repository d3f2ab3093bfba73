"""The one clock for durations and deadlines: `time.perf_counter()`.

It is fine-grained, never steps, and is shared by every process of a computer. `time.monotonic()` ticks
only every 15.6 ms on Windows before Python 3.13, which is longer than some filters take to settle.
"""

import time


def sleep_until(moment: float) -> None:
    """Sleeps until `time.perf_counter()` has reached the moment, and never returns before."""
    while (wait := moment - time.perf_counter()) > 0:
        time.sleep(wait)
