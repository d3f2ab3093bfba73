"""The checks of a camera."""

import math
import time
from itertools import pairwise

import numpy as np

from ...daemon.acquisition.preflight.requirements import COOLING_TOLERANCE_C
from ...protocols.clock import sleep_until
from .light import LONGEST_MS, Light, broadband_light
from .probe import Probe
from .report import CheckFinding, FailError, NotApplicableError, SkipError, require
from .session import Session

MOST_NONLINEARITY = 0.03
COOLING_PATIENCE_S = 60.0
TIMED_EXPOSURE_MS = 60.0
# The shutter's confirmation is later than its light, and a command to tune needs this long to arrive.
MARGIN_TOLERANCE_MS = 2.0


def frames(session: Session, name: str) -> CheckFinding:
    probe: Probe = session.device(name)
    sensor = probe.whole()
    probe.expose_for(max(10.0, probe.spec.min_exposure_ms), discard=False)
    taken = [probe.take().pixels for _ in range(4)]
    for pixels in taken:
        require(
            (pixels.shape, pixels.dtype) == (sensor.shape, sensor.dtype),
            f"It promised {sensor.shape} {sensor.dtype}, and gave {pixels.shape} {pixels.dtype}.",
        )
        require(
            pixels.max() <= sensor.saturation,
            f"It gave {pixels.max()} counts, beyond its full scale of {sensor.saturation}: check bit_depth.",
        )
        require(
            np.mean(pixels == 0) < 0.01 or not probe.sees_light,
            "Its dark noise is cut off at 0: raise its offset in properties.",
        )
    require(not any(np.array_equal(*pair) for pair in pairwise(taken)), "It gave the same frame twice.")
    probe.crop()
    return CheckFinding(
        "{1} x {0} pixels".format(*sensor.shape) + f" of up to {sensor.saturation} counts, each frame new.",
        advice=[] if probe.cropped else ["It refused a small crop, so its checks use whole frames."],
    )


def cooling(session: Session, name: str) -> CheckFinding:
    """Waits for as long as the sensor keeps getting nearer to its set point."""
    probe: Probe = session.device(name)
    wanted, nearest, since = probe.spec.temperature_c or 0.0, math.inf, time.perf_counter()
    while True:
        if (found := probe.call(probe.camera.temperature_c)) is None:
            raise NotApplicableError("It tells no temperature.")
        if (gap := abs(found - wanted)) <= COOLING_TOLERANCE_C:
            return CheckFinding(f"It is at {found:g} C.", {"temperature_c": found})
        if gap < nearest:
            nearest, since = gap, time.perf_counter()
        require(
            gap <= nearest + COOLING_TOLERANCE_C and time.perf_counter() - since < COOLING_PATIENCE_S,
            f"It is at {found:g} C, and gets no nearer to {wanted:g} C. Check its cooler and fan.",
        )
        time.sleep(0.25)


def readout(session: Session, name: str) -> CheckFinding:
    probe: Probe = session.device(name)
    probe.whole()
    exposure_ms = probe.expose_for(max(10.0, probe.spec.min_exposure_ms))
    shots = [probe.take() for _ in range(5)]
    # A busy computer only ever adds time.
    readout_ms = max(0.0, 1000 * min(shot.read - shot.called for shot in shots) - exposure_ms)
    snap_ms = 1000 * min(shot.returned - shot.called for shot in shots) - exposure_ms
    early = snap_ms < readout_ms / 2
    return CheckFinding(
        f"A whole frame reads out in {readout_ms:.0f} ms, and the snap returns "
        + ("before that." if early else "after that, so only a trigger can overlap tuning with readout."),
        {"readout_ms": round(readout_ms, 1), "early_snap": early},
        {"readout_ms": math.ceil(readout_ms)},
    )


def stale_frames(session: Session, name: str) -> CheckFinding:
    probe = broadband_light(session, name).probe
    stale, stated = probe.stale_frames or 0, probe.spec.discard_after_change
    return CheckFinding(
        f"{stale} frames show the old exposure after a change.",
        {"stale_frames": stale},
        {"discard_after_change": stale},
        unsafe=f"discard_after_change is only {stated}." if stale > stated else None,
    )


def clipping(session: Session, name: str) -> CheckFinding:
    light = broadband_light(session, name)
    level, stated = _clipping_level(light), light.probe.spec.saturation or light.full_scale
    require(level <= light.full_scale, f"It gives {level} counts, beyond its full scale: check bit_depth.")
    return CheckFinding(
        f"It clips at {level} counts, {level / light.full_scale:.0%} of full scale.",
        {"clips_at": level},
        {"saturation": int(0.99 * level)} if level < light.full_scale else {},
        unsafe=f"Scans would trust counts up to {stated}." if level < stated else None,
    )


def linearity(session: Session, name: str) -> CheckFinding:
    """Checks that counts are proportional to exposure, as calibration takes them to be."""
    light = broadband_light(session, name)
    usable = min(_clipping_level(light), light.ceiling) - light.offset
    full_ms = light.exposure_ms * usable / light.peak
    exposures_ms = [round(share * full_ms, 2) for share in (0.1, 0.3, 0.5, 0.7, 0.9)]
    if exposures_ms[0] < light.probe.spec.min_exposure_ms:
        raise SkipError(f"Lamp '{light.lamp}' is too bright to span the camera's range: dim it.")
    # Up and down again, so that a lamp's drift cancels.
    up, down = (
        [light.measure(ms) / light.probe.exposure_ms for ms in exposures_ms[::way]] for way in (1, -1)
    )
    rates = np.add(up, down[::-1])
    spread = float(np.ptp(rates) / rates.max())
    return CheckFinding(
        f"Counts for each ms vary by {spread:.1%} from 10 to 90 % of its range.",
        {"nonlinearity": round(spread, 4)},
        unsafe=f"That is over {MOST_NONLINEARITY:.0%}: check its gain and gamma, or lower saturation."
        if spread > MOST_NONLINEARITY
        else None,
    )


def overlap_margin(session: Session, name: str) -> CheckFinding:
    light = broadband_light(session, name)
    stated = light.probe.spec.overlap_margin_ms
    late_ms = _exposing_after_snap_ms(light, math.inf if stated is None else stated + MARGIN_TOLERANCE_MS)
    unsafe = stated is not None and late_ms > stated + MARGIN_TOLERANCE_MS
    return CheckFinding(
        f"The exposure ends at most {late_ms:.1f} ms after the snap returns."
        if late_ms > 0
        else "The exposure is over when the snap returns.",
        {"exposing_after_snap_ms": round(max(late_ms, 0.0), 1)},
        {"overlap_margin_ms": max(0, math.ceil(1.25 * late_ms + MARGIN_TOLERANCE_MS))},
        unsafe=f"overlap_margin_ms is only {stated:g}, so a move could spoil a frame." if unsafe else None,
    )


def _clipping_level(light: Light) -> int:
    def overexpose() -> int:
        exposure_ms, last = 3 * light.exposure_ms, 0.0
        while exposure_ms < 10 * LONGEST_MS:
            light.probe.expose_for(round(exposure_ms, 2))
            level = float(np.percentile(light.take().pixels[light.bright], 1))
            if level < 1.02 * last:
                return int(level)
            exposure_ms, last = 2 * exposure_ms, level
        raise SkipError(f"Lamp '{light.lamp}' is too dim to make it clip.")

    return light.session.once(("clipping", light.probe.name), overexpose)


def _exposing_after_snap_ms(light: Light, expected_ms: float) -> float:
    """Opens the shutter as an exposure ends: the light that the frame caught says how long it went on.

    The shutter was open by the time that it confirmed, so each frame that did not clip gives an upper
    bound. Times are in ms from the call to snap.
    """
    probe, shutters = light.probe, light.session.shutters
    rate = light.signal / probe.expose_for(light.exposure_ms)
    dark = light.dark(max(TIMED_EXPOSURE_MS, probe.spec.min_exposure_ms))
    most_ms = min(1.5 * light.signal / rate, 0.8 * probe.exposure_ms)
    too_soon, opens = 0.0, probe.exposure_ms - min(most_ms / 2, 10) - 8
    ends = returns = opening = math.inf
    caught = 0
    for _ in range(24):
        shutters.close()
        started = time.perf_counter()
        future = probe.start()
        sleep_until(started + opens / 1000)
        sent = time.perf_counter()
        shutters.open(light.lamp)
        confirmed = time.perf_counter()
        shot = probe.finish(future)
        lit_ms = (light.mean(shot.pixels) - dark) / rate
        opening = min(opening, 1000 * (confirmed - sent))
        returns = min(returns, 1000 * (shot.returned - shot.called))
        if lit_ms > most_ms:
            too_soon = opens
        else:
            ends = min(ends, 1000 * (confirmed - shot.called) + max(lit_ms, 0.0))
            caught += lit_ms > 0.02 * most_ms
        # A busy computer loosens a bound, so a doubtful one gets more tries.
        if caught >= 5 and ends - returns <= expected_ms:
            break
        latest = min(ends, 1000 * (shot.read - shot.called)) - opening
        opens = latest - min(most_ms / 2, 10) if caught else (too_soon + latest) / 2
    if math.isinf(ends):
        raise FailError("Its frames catch light however late the shutter opens.")
    return ends - returns
