import math

import pytest

from bandloom.simulators.firmware.base import History
from bandloom.simulators.firmware.tuning import Tuning, passed_wavelengths


@pytest.mark.parametrize(
    ("start", "end", "shares"),
    [
        (8, 9, {500: 1}),
        (9, 11, {500: 2 / 3, 600: 1 / 3}),
        (10, 11, {500: 1 / 3, 600: 2 / 3}),
        (10.5, 10.5, {500: 0.25, 600: 0.75}),
        (11, 12, {600: 1}),
    ],
)
def test_the_old_passband_fades_over_the_settling_time(start, end, shares):
    tunings = History(Tuning(500, 500, -math.inf))
    tunings.record(10, Tuning(500, 600, 10))
    assert passed_wavelengths(tunings, start, end, lambda _: 1.0) == pytest.approx(shares)
