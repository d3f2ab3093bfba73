"""The one clock for durations and deadlines: `time.perf_counter()`.

It is fine-grained, never steps, and is shared by every process of a computer. `time.monotonic()` ticks
only every 15.6 ms on Windows before Python 3.13, which is longer than some filters take to settle.
"""

import math
import time

from .errors import DeviceError

LONGEST_SETTLING_S = 60.0


def sleep_until(moment: float) -> None:
    """Sleeps until `time.perf_counter()` has reached the moment, and never returns before."""
    while (wait := moment - time.perf_counter()) > 0:
        time.sleep(wait)


def checked_moment(device: str, moment: float, earliest: float = -math.inf) -> float:
    """Refuses a driver's settling moment that cannot be of this clock, such as a date or a duration."""
    if not earliest <= moment <= time.perf_counter() + LONGEST_SETTLING_S:
        raise DeviceError(
            f"its driver says that it settles in {moment - time.perf_counter():.3g} s. "
            "It must give that moment by time.perf_counter().",
            device,
        )
    return moment


def unify_clocks() -> None:
    """Makes `time.monotonic` this clock where it is another, as Python itself does from 3.13.

    A driver that mixed the two would be out by milliseconds to seconds, which no check can tell from a
    true settling time.
    """
    if time.get_clock_info("monotonic").implementation != time.get_clock_info("perf_counter").implementation:
        time.monotonic, time.monotonic_ns = time.perf_counter, time.perf_counter_ns  # noqa: TID251
