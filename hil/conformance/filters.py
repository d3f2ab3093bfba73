"""The checks of a tunable filter: where it tunes, its trigger, and how long its optics take to settle."""

import math
import time
from itertools import pairwise

import numpy as np

from ...daemon.acquisition.instrument import reported_nm
from ...protocols.clock import checked_moment, sleep_until
from ...protocols.data.image import WAVELENGTH_TOLERANCE_NM
from ...protocols.errors import InputError
from .light import Light, broadband_light
from .probe import Probe
from .report import CheckFinding, FailError, NotApplicableError, SkipError, require
from .session import Session

BANDS = 6
# A frame is settled when it holds no more than this share of the band before.
MOST_RESIDUE = 0.005
LEAST_CONTRAST = 0.2
SLOWEST_MS = 5000.0
HEADROOM = 1.3


def tunes(session: Session, name: str) -> CheckFinding:
    tunable = session.tunable(name)
    low, high = tunable.range_nm
    for nm in (low, high, *_spread_over((low, high))[1:-1]):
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
    bands = _spread_over(tunable.range_nm)
    try:
        settled = checked_moment(name, tunable.arm(bands))
        for nm in bands[1:]:
            sleep_until(probe.take(settled).read + tunable.settle_s)
            _require_at(tunable.wavelength_nm(), nm, "Stepped by an exposure")
    finally:
        tunable.disarm()
    return CheckFinding(f"Each of {len(bands) - 1} exposures stepped it by one band.")


def _spread_over(range_nm: tuple[float, float]) -> list[float]:
    return np.linspace(math.ceil(range_nm[0]), math.floor(range_nm[1]), BANDS).round().tolist()


def _require_at(found_nm: float | None, nm: float, how: str) -> None:
    if found_nm is not None and abs(found_nm - nm) > WAVELENGTH_TOLERANCE_NM:
        raise FailError(f"{how} to {nm:g} nm, it reads back {found_nm:g} nm.")


def settling(session: Session, name: str) -> CheckFinding:
    cameras = [key for key, spec in session.rig.cameras.items() if spec.filter == name]
    timer = _SettlingTimer(broadband_light(session, *cameras), name)
    up_ms = down_ms = 0.0
    for low, high in timer.contrasting_pairs():
        up_ms, down_ms = timer.time(low, high, up_ms, down_ms)
    worst_ms = max(up_ms, down_ms)
    # Delays count from the filter's reply. A trigger pulse, or a quicker adapter, gives no such head start.
    reply_ms = 1000 * min((seconds for _, seconds in session.stopwatches[name].exchanges), default=0)
    triggered = any(session.rig.cameras[camera].triggers_filter for camera in cameras)
    return CheckFinding(
        f"It settles in {up_ms:.0f} ms going up, and {down_ms:.0f} ms going down.",
        {"up_ms": round(up_ms, 1), "down_ms": round(down_ms, 1)},
        {"settle_ms": math.ceil(reply_ms + max(HEADROOM * worst_ms + 2, timer.proven_ms))},
        unsafe=f"Scans wait only {timer.stated_ms:g} ms, so a frame would mix two bands."
        if worst_ms + triggered * reply_ms > timer.stated_ms
        else None,
    )


class _SettlingTimer:
    """Exposes frames at chosen delays after a move, and compares them with a frame taken long after."""

    def __init__(self, light: Light, name: str) -> None:
        assert light.bands_nm
        self._light, self._tunable = light, light.session.tunable(name)
        self._bands = _spread_over(light.bands_nm)
        promised = checked_moment(name, self._tunable.tune(self._bands[0]))
        promised_ms = round(1000 * (promised - time.perf_counter()))
        self.stated_ms: float = getattr(self._tunable, "settle_ms", max(promised_ms, 0))
        self.proven_ms = 0.0
        """Every move was seen settled after this long."""
        self._moved = 0.0

    def contrasting_pairs(self) -> list[tuple[float, float]]:
        """A long move and a short one, between bands that differ in brightness. Sets their exposure."""
        light = self._light
        exposure_ms = max(round(light.exposure_ms / 2, 2), light.probe.spec.min_exposure_ms)
        dark = light.dark(exposure_ms)
        levels = {nm: self._frame(nm, self.stated_ms)[0] - dark for nm in self._bands}
        brightest = max(levels.values())

        def contrast(pair: tuple[float, float]) -> float:
            return abs(levels[pair[0]] - levels[pair[1]]) / brightest

        ends = min(levels, key=levels.__getitem__), max(levels, key=levels.__getitem__)
        pairs = [(min(ends), max(ends)), max(pairwise(self._bands), key=contrast)]
        require(
            contrast(pairs[0]) > LEAST_CONTRAST / 2,
            "Tuning it hardly changes the light: check its optics' cable, and which camera is behind it.",
        )
        wanted_ms = round(exposure_ms * min(light.signal / brightest, 2), 2)
        light.probe.expose_for(max(wanted_ms, light.probe.spec.min_exposure_ms))
        return [pairs[0], *(pair for pair in pairs[1:] if contrast(pair) > LEAST_CONTRAST)]

    def time(self, low: float, high: float, up_ms: float, down_ms: float) -> tuple[float, float]:
        """The longest delays, if longer than those given, after which a frame was still unsettled."""
        steady = {nm: self._steady(nm) for nm in (high, low)}
        step = abs(steady[high] - steady[low])
        noise = np.std([self._light.mean(self._light.take().pixels) for _ in range(4)], ddof=1)
        allowed = max(MOST_RESIDUE * step, 5 * float(noise))
        if allowed > 0.1 * step:
            raise SkipError(f"Lamp '{self._light.lamp}' is too unsteady to time it by.")
        unsettled = {high: up_ms, low: down_ms}
        settled = dict.fromkeys(unsettled, math.inf)
        delays = {nm: 1.1 * ms if ms else max(self.stated_ms, 10.0) for nm, ms in unsettled.items()}
        confirmations = dict.fromkeys(unsettled, 0)
        # A busy computer may notice a move late, which flatters the filter: each limit must hold twice.
        for _ in range(24):
            for nm in unsettled:
                level, delay_ms = self._frame(nm, delays[nm])
                if abs(level - steady[nm]) > allowed:
                    require(delay_ms < SLOWEST_MS, f"It has not settled at {nm:g} nm after 5 s.")
                    unsettled[nm], confirmations[nm] = max(unsettled[nm], delay_ms), 0
                    if settled[nm] <= 1.02 * delay_ms:
                        settled[nm] = math.inf if delay_ms > 1.3 * settled[nm] else 1.2 * delay_ms
                else:
                    settled[nm] = min(settled[nm], delay_ms)
                    confirmations[nm] += delay_ms <= 1.15 * unsettled[nm] + 3
                if math.isinf(settled[nm]):
                    delays[nm] = 1.6 * unsettled[nm]
                else:
                    delays[nm] = max((unsettled[nm] + settled[nm]) / 2, 1.08 * unsettled[nm])
                sleep_until(self._moved + HEADROOM * max(unsettled.values()) / 1000)
            if min(confirmations.values()) >= 2:
                break
        self.proven_ms = max(self.proven_ms, *(ms if ms < math.inf else 0 for ms in settled.values()))
        return unsettled[high], unsettled[low]

    def _frame(self, nm: float, delay_ms: float) -> tuple[float, float]:
        """Its level and its true delay, which counts from where the driver counts `settle_ms`."""
        self._light.session.shutters.open(self._light.lamp)
        self._moved = self._tunable.tune(nm) - self.stated_ms / 1000
        shot = self._light.take(at=self._moved + delay_ms / 1000)
        return self._light.mean(shot.pixels), 1000 * (shot.called - self._moved)

    def _steady(self, nm: float) -> float:
        level, delay_ms = self._frame(nm, self.stated_ms)
        while delay_ms < SLOWEST_MS:
            delay_ms = 1.5 * delay_ms + 100
            shot = self._light.take(at=self._moved + delay_ms / 1000)
            last, level = level, self._light.mean(shot.pixels)
            if abs(level - last) < MOST_RESIDUE * self._light.signal:
                return level
        raise FailError(f"Its light at {nm:g} nm never comes to rest. Check the filter and the lamp.")
