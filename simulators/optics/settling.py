"""What a liquid-crystal filter passes while it moves."""

from collections import defaultdict
from collections.abc import Callable

from ..firmware.base import History
from ..firmware.tuning import Tuning


def passed_wavelengths(
    tunings: History[Tuning], start: float, end: float, settle_seconds: Callable[[float], float]
) -> dict[float, float]:
    """Each wavelength's share of an interval; `settle_seconds` is asked with the time of a move.

    After a move, the old passband fades along a parabola, and is gone when the settling time is over.
    """
    shares: dict[float, float] = defaultdict(float)
    for since, until, tuning in tunings.during(start, end):
        weight = (until - since) / (end - start) if end > start else 1.0
        settling = settle_seconds(tuning.applied_at)
        stale = 0.0
        if since - tuning.applied_at < settling:
            first, last = (max(0.0, 1 - (at - tuning.applied_at) / settling) for at in (since, until))
            stale = (first**3 - last**3) * settling / (3 * (until - since)) if until > since else first**2
        shares[tuning.previous_nm] += weight * stale
        shares[tuning.wavelength_nm] += weight * (1 - stale)
    return {nm: share for nm, share in shares.items() if share > 0}
