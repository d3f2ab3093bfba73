"""The checks of a tunable filter that need no light."""

import math
import time

import numpy as np

from ...daemon.acquisition.instrument import reported_nm
from ...protocols.clock import checked_moment, sleep_until
from ...protocols.data.image import WAVELENGTH_TOLERANCE_NM
from ...protocols.errors import InputError
from .probe import Probe
from .results import CheckFinding, FailError, NotApplicableError, require
from .session import Session

BANDS = 6


def tunes(session: Session, name: str) -> CheckFinding:
    tunable = session.tunable(name)
    low, high = tunable.range_nm
    for nm in (low, high, *spread_over((low, high))[1:-1]):
        before = time.perf_counter()
        settled = checked_moment(name, tunable.tune(nm))
        require(settled >= before, "It gives a settling time that lies before the move.")
        _require_at(reported_nm(tunable), nm, "Tuned")
    for nm in (low - 1, high + 1):
        try:
            tunable.tune(nm)
        except InputError:
            continue
        raise FailError(f"It accepts {nm:g} nm, which is outside its range.")
    if reported_nm(tunable) is None:
        return CheckFinding(
            f"It accepts {low:g} to {high:g} nm and no more, but cannot be asked where it is.",
            advice=["Scans will not notice a move that it ignores: give its driver `wavelength_nm`."],
        )
    return CheckFinding(f"It tunes from {low:g} to {high:g} nm, and refuses to go beyond.")


def trigger(session: Session, name: str) -> CheckFinding:
    camera = next(
        key for key, spec in session.rig.cameras.items() if spec.filter == name and spec.triggers_filter
    )
    if (camera in session.real) != (name in session.real):
        raise NotApplicableError("No trigger cable joins a real and a simulated device.")
    tunable = session.tunable(name)
    require(hasattr(tunable, "arm"), "It has no trigger input: remove triggers_filter from its camera.")
    probe: Probe = session.device(camera)
    probe.crop()
    probe.expose_for(max(10.0, probe.spec.min_exposure_ms))
    bands = spread_over(tunable.range_nm)
    try:
        settled = checked_moment(name, tunable.arm(bands))
        for nm in bands[1:]:
            sleep_until(probe.take(settled).read + tunable.settle_s)
            _require_at(tunable.wavelength_nm(), nm, "Stepped by an exposure")
    finally:
        tunable.disarm()
    return CheckFinding(f"Each of {len(bands) - 1} exposures stepped it by one band.")


def spread_over(range_nm: tuple[float, float]) -> list[float]:
    return np.linspace(math.ceil(range_nm[0]), math.floor(range_nm[1]), BANDS).round().tolist()


def _require_at(found_nm: float | None, nm: float, how: str) -> None:
    if found_nm is not None and abs(found_nm - nm) > WAVELENGTH_TOLERANCE_NM:
        raise FailError(f"{how} to {nm:g} nm, it reads back {found_nm:g} nm.")
