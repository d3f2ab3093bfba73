"""Tells glare by the roughness of its spectrum."""

import math

import numpy as np

SAMPLE_PIXELS = 20_000


def glare_limit(roughness: np.ndarray, peak_share: float) -> float:
    """Where the log-logistic fitted to these values has fallen to `peak_share` of its peak."""
    from scipy.optimize import brentq
    from scipy.stats import logistic

    sample = roughness[:: roughness.size // SAMPLE_PIXELS + 1].astype(float)
    logs = np.log(sample[sample > 0])
    if logs.size < 2 or np.ptp(logs) < 1e-5:
        return math.inf
    centre, width = logistic.fit(logs)
    if width >= 1:
        return math.inf  # The curve has no peak.

    def log_density(log_value: float) -> float:
        return float(logistic.logpdf(log_value, centre, width)) - log_value

    peak = centre + width * math.log((1 - width) / (1 + width))
    wanted = log_density(peak) + math.log(peak_share)
    return math.exp(np.asarray(brentq(lambda at: log_density(at) - wanted, peak, peak + 1000)).item())
