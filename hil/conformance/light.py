"""A lamp's light on the white target, as one camera sees it."""

from functools import partial

import numpy as np

from ...daemon.acquisition.instrument import reported_nm
from ...protocols.clock import checked_moment, sleep_until
from ...protocols.errors import DeviceError
from .probe import MOST_STALE_FRAMES, Probe, Shot
from .report import FailError, NotApplicableError, SkipError, require
from .session import Session

FIRST_MS, LONGEST_MS = 2.0, 1000.0
# Shares of the range. The aim leaves room for a sensor that clips well below what its rig file says.
AIM, FAINTEST = 0.3, 0.03


class Light:
    """A lamp's light as one camera sees it.

    `exposure_ms` gives `signal` counts, averaged over the `bright` pixels, and `peak` in the brightest.
    """

    def __init__(self, session: Session, camera: str, lamp: str) -> None:
        self.session, self.lamp = session, lamp
        self._camera, selector = camera, session.rig.cameras[camera].filter
        self._filter = selector if selector in session.rig.filters else None
        self._wheel = selector if selector in session.rig.wheels else None
        self._darks: dict[float, float] = {}
        self._check_path()
        self.probe: Probe = session.device(camera)
        if not self.probe.sees_light:
            raise NotApplicableError(f"'{camera}' is a test camera of Micro-Manager's, and sees no light.")
        self.bands_nm = self._shared_range()
        self._arrange()
        self.full_scale = self.probe.crop().saturation
        self.ceiling = min(self.probe.spec.saturation or self.full_scale, self.full_scale)
        self.exposure_ms, lit, dark = self._find_exposure()
        self.peak = _peak(lit - dark)
        self.bright = (lit - dark >= 0.7 * self.peak) & (lit - dark <= self.peak)
        self.offset = float(dark[self.bright].mean())
        self.signal = self.mean(lit) - self.offset
        if self.probe.stale_frames is None:
            self.probe.stale_frames = self._count_stale_frames()

    def restore(self) -> "Light":
        """Undoes what other checks have moved."""
        self._arrange()
        if not self.probe.cropped:
            self.probe.crop()
        return self

    def mean(self, pixels: np.ndarray) -> float:
        return float(pixels[self.bright].mean())

    def dark(self, exposure_ms: float) -> float:
        """Gives the mean dark level at this exposure, and leaves the camera at that exposure."""
        self.probe.expose_for(exposure_ms)
        if exposure_ms not in self._darks:
            self._darks[exposure_ms] = self.mean(self.take(False).pixels)
        return self._darks[exposure_ms]

    def take(self, lit: bool = True, at: float = 0.0) -> Shot:
        if lit:
            self.session.shutters.open(self.lamp)
        else:
            self.session.shutters.close()
        return self.probe.take(at)

    def measure(self, exposure_ms: float | None = None) -> float:
        dark = self.dark(exposure_ms or self.exposure_ms)
        return self.mean(self.take().pixels) - dark

    def _check_path(self) -> None:
        session, rig = self.session, self.session.rig
        if unshuttered := [name for name, lamp in rig.lamps.items() if lamp.controller is None]:
            raise NotApplicableError(f"It needs dark frames, and lamp '{unshuttered[0]}' has no shutter.")
        path = [name for name in (self.lamp, rig.lamps[self.lamp].controller, self._filter) if name]
        path += [rig.wheels[self._wheel].controller] if self._wheel else []
        path.append(self._camera)
        real = [name for name in path if name in session.real]
        if simulated := real and [name for name in path if name not in real]:
            raise NotApplicableError(
                f"It needs light through real ({', '.join(real)}) and simulated ({', '.join(simulated)}) "
                "devices, and none passes between them."
            )
        try:
            if session.device(self.lamp).is_on() is False:
                raise SkipError(f"Lamp '{self.lamp}' is not on.")
        except DeviceError as fault:  # The lamp's own checks fail for it.
            raise SkipError(str(fault)) from None
        session.allow_light(self.lamp)
        for name in rig.controllers:
            session.device(name)
        if rig.holder and ("holder" in session.real) == bool(real):
            session.consent("have the holder present the white target", "holder")
            session.once("white", lambda: session.device("holder").present("white"))

    def _shared_range(self) -> tuple[float, float] | None:
        if not self._filter:
            return None
        passed = self.session.tunable(self._filter).range_nm
        lit = self.session.rig.lamps[self.lamp].range_nm or passed
        low, high = max(passed[0], lit[0]), min(passed[1], lit[1])
        if low > high:
            raise NotApplicableError(
                f"Filter '{self._filter}' passes none of the range of lamp '{self.lamp}'."
            )
        return low, high

    def _arrange(self) -> None:
        for wheel in self.session.rig.wheels:
            self.session.turn_wheel(wheel, self._lit_position(wheel) if wheel == self._wheel else 0)
        if self._filter and self.bands_nm:
            low, high = self.bands_nm
            # Sensors fade towards the infrared. The filter's settling time is not yet to be trusted.
            nm, tunable = min(round(low + (high - low) / 4), high), self.session.tunable(self._filter)
            if reported_nm(tunable) != nm:
                sleep_until(checked_moment(self._filter, tunable.tune(nm)) + 0.3)

    def _lit_position(self, wheel: str) -> int:
        """Gives the wheel's position for the middle one of the bands which the lamp covers."""
        spec, lamp = self.session.rig.wheels[wheel], self.session.rig.lamps[self.lamp]
        lit = sorted(
            (band.centre_nm, name) for name, band in spec.bands.items() if lamp.covers(band.centre_nm)
        )
        if not lit:
            raise NotApplicableError(f"Wheel '{wheel}' has no band in the range of lamp '{self.lamp}'.")
        return spec.positions.index(lit[(len(lit) - 1) // 2][1])

    def _find_exposure(self) -> tuple[float, np.ndarray, np.ndarray]:
        shortest_ms = self.probe.spec.min_exposure_ms
        exposure_ms, tries = max(FIRST_MS, shortest_ms), 8
        while True:
            self.session.shutters.close()
            self.probe.expose_for(exposure_ms)
            dark, lit = (self.take(lit).pixels.astype(np.float32) for lit in (False, True))
            require(
                _peak(dark) < self.ceiling / 2,
                f"'{self._camera}' sees bright light with every shutter closed: one may be stuck open.",
            )
            level = _peak(lit - dark) / (self.ceiling - float(dark.mean()))
            factor = 0.2 if level > 0.8 else AIM / max(level, AIM / 25)
            wanted_ms = round(min(max(exposure_ms * factor, shortest_ms), LONGEST_MS), 2)
            tries -= 1
            if 0.75 < factor < 1.3 or wanted_ms == exposure_ms or not tries:
                break
            exposure_ms = wanted_ms
        require(
            level > FAINTEST,
            f"Opening the shutter of '{self.lamp}' gives '{self._camera}' no light in {exposure_ms:g} ms. "
            "Check that the lamp burns, that the shutter moves, and that the white target is in place.",
        )
        if level > 0.8:
            raise SkipError(f"Lamp '{self.lamp}' is too bright for the shortest exposure: dim it.")
        return exposure_ms, lit, dark

    def _count_stale_frames(self) -> int:
        """Changes the exposure and changes it back, counting the frames that still show the old one."""
        probe, counts = self.probe, []
        last = self.offset + self.signal
        for exposure_ms in (2 * self.exposure_ms, self.exposure_ms):
            probe.expose_for(exposure_ms, discard=False)
            levels = [self.mean(self.take().pixels) for _ in range(MOST_STALE_FRAMES + 1)]
            step, last = abs(levels[-1] - last), levels[-1]
            require(
                step > 0.1 * self.signal,
                f"'{self._camera}' shows no change of exposure within {len(levels)} frames.",
            )
            counts.append(sum(abs(level - last) > 0.2 * step for level in levels))
        return max(counts)


def light_between(session: Session, cameras: list[str], lamps: list[str]) -> Light:
    """The first pair that works. That none does is a failure only if one should have."""
    verdicts: list[Exception] = []
    for camera in cameras:
        for lamp in lamps:
            try:
                return session.once((camera, lamp), partial(Light, session, camera, lamp)).restore()
            except (FailError, SkipError) as verdict:
                verdicts.append(verdict)
    verdicts.append(NotApplicableError("The rig has no camera and broadband lamp for it."))
    raise min(verdicts, key=lambda each: (FailError, SkipError, NotApplicableError).index(type(each)))


def broadband_light(session: Session, *cameras: str) -> Light:
    lamps = [name for name, lamp in session.rig.lamps.items() if lamp.kind != "line"]
    return light_between(session, list(cameras), lamps)


def _peak(pixels: np.ndarray) -> float:
    return float(np.percentile(pixels, 99))
