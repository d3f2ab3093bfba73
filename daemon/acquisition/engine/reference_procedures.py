"""Takes a reference: a dark, a white, a blank, a flat or the wavelengths."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np

from ....protocols.data.cube import Dark
from ....protocols.data.image import ImageDescription
from ....protocols.errors import BandloomError, InputError
from ....protocols.frames import Frame, FrameHeader
from ....protocols.scan import ReferenceKind
from ..checks.brightness import OFFSET_DRIFT, averaged
from ..checks.light import check_ambient_light, check_lamps
from ..checks.light_monitor import LightMonitor
from ..checks.prediction import BandPredictor
from ..exposure.auto_exposure import DIMMEST_FLUORESCENCE, Exposure
from ..instrument import Instrument
from ..preflight import reference_lookup
from .offsets import unlit_counts
from .procedures import Procedure, load_dark
from .resolution import ResolvedAcquisition, sensor_rows
from .sequencer import Sequencer

# At unit gain. Calibration needs 16, which then holds wherever a quarter of the brightest light falls.
FEWEST_FLAT_COUNTS = 64
DIMMEST_REFERENCE = 0.1
SHORT_DARK_FRAMES = 16
LONG_DARK_FRAMES = 4
LONG_DARK_MS = 1000.0
# Of an unbinned pixel's range, each second. Dark current stays well below this even in an uncooled camera.
BRIGHTEST_DARK = 0.02
# Frames of one dark whose means differ by more, as a share of the range, did not all see the same.
DARK_SPREAD = 2 * OFFSET_DRIFT
MOST_TRIES_A_DARK_FRAME = 4


class LitProcedure(Procedure):
    """Takes a reference under the scan's own light: of a white target, a blank or a fluorescent slide."""

    def __init__(self, kind: ReferenceKind, resolved: ResolvedAcquisition, instrument: Instrument) -> None:
        super().__init__(resolved, instrument)
        self.kind: ReferenceKind = kind
        self.target = kind if kind in ("blank", "flat") else "white"
        self.events = resolved.reference_events
        bands, rows = self.image.extent(len(self.events) - 1)
        self.image = self.image.replace(shape=(bands.stop, rows.stop, self.image.shape[2]))
        # Automatic, since an exposure that suits the subject would clip on any target but the blank.
        longest = max(resolved.acquisition.max_exposure_ms, resolved.exposure_limits_ms[1])
        automatic_ms = resolved.camera_spec.min_exposure_ms, longest
        self.limits_ms = resolved.exposure_limits_ms if kind == "blank" else automatic_ms
        self._planned = resolved
        """What its dark was taken for."""

    def frames(self, sequencer: Sequencer) -> Generator[Frame, None, None]:
        return self._averaged(sequencer, self._covered(sequencer))

    def _averaged(self, sequencer: Sequencer, covered: np.ndarray) -> Generator[Frame, None, None]:
        resolved, sparing = self.resolved, self.kind == "blank"
        meter = resolved.meter(float(np.median(covered)))
        exposure = Exposure(
            meter,
            self.limits_ms,
            probe_ms=resolved.probe_ms,
            sparing=sparing,
            listed_ms=resolved.listed_ms if sparing else None,
        )
        dark, signals = self._dark(covered), {}
        monitor = LightMonitor(sequencer, resolved, dark, BandPredictor({}, {}), ambient_checked=False)
        sequencer.baselines.clear()  # Each image of a reference stands by itself.
        with closing(monitor.run(self.events, exposure, self._instrument.rig.white_frames)) as frames:
            for frame in frames:
                header = frame.header
                self._check(header)
                level = max(header.level or 0, DIMMEST_FLUORESCENCE) if sparing else header.level
                signals[header.index] = header.exposure_ms, level
                yield frame
        if len(self.events) > 1:  # A lone frame has had both checks.
            check_ambient_light(sequencer, resolved, dark, lambda event: signals[event.index])
            check_lamps(sequencer)

    def _dark(self, covered: np.ndarray) -> Dark:
        try:
            return load_dark(reference_lookup.find("dark", self.resolved, self._instrument))
        except InputError:
            return averaged(Dark(covered, np.zeros(1)))

    def _covered(self, sequencer: Sequencer) -> np.ndarray:
        return unlit_counts(sequencer, self.resolved, self._planned)

    def _check(self, header: FrameHeader) -> None:
        what = f"The {self.kind} reference{self.events[header.index].at_band} for '{self.image.name}'"
        assert header.level is not None
        if header.level >= 1:
            raise BandloomError(f"{what} is clipped even at {header.exposure_ms:g} ms: dim the light.")
        if header.level < DIMMEST_REFERENCE and self.kind != "blank":
            raise BandloomError(
                f"{what} is too dim, {header.level:.0%} of the range at {header.exposure_ms:g} ms: "
                f"check that lamp '{header.lamp}' is on and the target is in place, or raise max_exposure_ms."
            )
        counts = header.level * self.resolved.sensor.saturation / header.gain
        if self.kind == "flat" and counts < FEWEST_FLAT_COUNTS:
            raise BandloomError(
                f"The flat reference for '{self.image.name}' holds too few photons at an em_gain of "
                f"{header.gain:g} to even out the light: lower the gain, or leave out `flat`."
            )


class WavelengthProcedure(LitProcedure):
    """Images the line lamp, without EM gain and with each wheel at its first position."""

    def __init__(self, resolved: ResolvedAcquisition, instrument: Instrument) -> None:
        assert resolved.camera_spec.spectrograph
        self._spectrograph = resolved.camera_spec.spectrograph
        settings = resolved.acquisition.settings.replace(em_gain=1.0)
        lit = resolved.acquisition.replace(lamp=self._spectrograph.line_lamp, wheels={}, settings=settings)
        super().__init__("wavelength", ResolvedAcquisition(lit, instrument), instrument)
        self.image, self._planned = _sensor_maps(resolved, 1), resolved

    def frames(self, sequencer: Sequencer) -> Generator[Frame, None, None]:
        from ....pipeline.calibration.line_lamp import fit_wavelengths

        range_nm, covered = self._range_nm(), self._covered(sequencer)
        (frame,) = self._averaged(sequencer, covered)
        lines_nm = self._instrument.rig.lamps[self.resolved.lamps[0]].lines_nm
        yield replace(frame, pixels=fit_wavelengths(frame.pixels - covered, range_nm, lines_nm))

    def _range_nm(self) -> tuple[float, float]:
        """Gives the rough wavelengths at the first and the last row of the crop."""
        settings, rows = self.resolved.acquisition.settings, self.resolved.sensor.shape[0]
        centres = sensor_rows(settings, rows)[[0, -1]]
        assert self._spectrograph.range_nm
        last_row = self._instrument.sensor_shape(self.resolved.camera)[0] - 1
        first, last = np.interp(centres, (0, last_row), self._spectrograph.range_nm).tolist()
        return first, last


class DarkProcedure(Procedure):
    """Measures an offset and a rate for each pixel, from which any exposure's dark follows."""

    target = "cap"

    def __init__(self, resolved: ResolvedAcquisition, instrument: Instrument) -> None:
        super().__init__(resolved, instrument)
        self.events = ()
        self.image = _sensor_maps(resolved, 2)

    def frames(self, sequencer: Sequencer) -> Generator[Frame, None, None]:
        resolved, saturation = self.resolved, self.resolved.sensor.saturation
        short, short_ms = self._mean(sequencer, resolved.camera_spec.min_exposure_ms, SHORT_DARK_FRAMES)
        longest_ms = max(LONG_DARK_MS, resolved.exposure_limits_ms[1])
        long, long_ms = self._mean(sequencer, longest_ms, LONG_DARK_FRAMES)
        rate = (long - short) / np.float32(long_ms - short_ms)
        brightest = BRIGHTEST_DARK * saturation * resolved.acquisition.settings.binning**2 / 1000
        if np.median(rate) > brightest or np.median(long) >= saturation:
            raise self._sees_light()
        for index, pixels in enumerate((short - rate * np.float32(short_ms), rate)):
            yield Frame(FrameHeader(number=0, acquisition=self.image.name, index=index), pixels)

    def _mean(self, sequencer: Sequencer, exposure_ms: float, count: int) -> tuple[np.ndarray, float]:
        """Averages frames that agree with the darkest, since light can only add."""
        spread = DARK_SPREAD * self.resolved.sensor.saturation
        total, kept, darkest = np.zeros(self.resolved.sensor.shape, np.float32), 0, np.inf
        for _ in range(MOST_TRIES_A_DARK_FRAME * count):
            frame = sequencer.unlit(self.resolved, exposure_ms)
            if (mean := float(frame.pixels.mean())) < darkest - spread:
                total[:], kept, darkest = 0, 0, mean
            if mean <= darkest + spread:
                total += frame.pixels
                if (kept := kept + 1) == count:
                    return total / count, frame.header.exposure_ms or exposure_ms
        raise self._sees_light()

    def _sees_light(self) -> BandloomError:
        why = "".join(f" Lamp '{lamp}' has no shutter." for lamp in self._instrument.rig.unshuttered)
        return BandloomError(
            f"Camera '{self.resolved.camera}' sees light during the dark reference: cover it.{why}"
        )


def _sensor_maps(resolved: ResolvedAcquisition, count: int) -> ImageDescription:
    return ImageDescription(name=resolved.image.name, shape=(count, *resolved.sensor.shape), dtype="float32")


def reference_procedures(
    kind: ReferenceKind, acquisitions: Sequence[ResolvedAcquisition], instrument: Instrument
) -> list[Procedure]:
    """Makes one procedure for all the acquisitions that can share it, at their longest exposure."""
    shared: dict[object, ResolvedAcquisition] = {}
    for each in acquisitions:
        if kind in each.references:
            light = (each.acquisition.bands, *each.lamps) if kind in reference_lookup.LIT_KINDS else None
            key = tuple(reference_lookup.shared_conditions(kind, each).items()), light
            if key not in shared or each.exposure_limits_ms[1] > shared[key].exposure_limits_ms[1]:
                shared[key] = each
    if not shared:
        raise InputError(f"This plan needs no {kind} reference.")
    make = {"dark": DarkProcedure, "wavelength": WavelengthProcedure}.get(kind, partial(LitProcedure, kind))
    return [make(resolved, instrument) for resolved in shared.values()]
