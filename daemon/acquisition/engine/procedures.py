"""Takes one acquisition's frames of the subject."""

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, suppress
from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import Field, FiniteFloat, TypeAdapter

from ....protocols.data.cube import Dark
from ....protocols.data.events import Event
from ....protocols.data.image import ImageDescription
from ....protocols.errors import DeviceError
from ....protocols.frames import Frame, FrameHeader
from ....protocols.scan import Target
from ..checks.brightness import averaged
from ..checks.light import check_ambient_light, no_light
from ..checks.light_monitor import LightMonitor
from ..checks.prediction import PREDICTORS
from ..exposure.auto_exposure import AIM, Exposure, PreScan
from ..instrument import Instrument
from ..preflight.reference_lookup import Match, Matches
from ..safety.shutters import LightCutError
from .resolution import ResolvedAcquisition, white_reflectance
from .sequencer import Sequencer

PRE_SCANNED_LINES = (3, 9)
LINES_PER_PRE_SCANNED = 50
# The brightest tissue against the white target, where nothing better is known.
USUAL_REFLECTANCE = 0.3
# No subject is this dark: of the white target's level, and of the range.
UNLIT = (0.01, 0.05)
# Where the white target would read less than this, an unlit frame cannot be told from a dark subject.
TELLING_LEVEL = 0.2
_SPECTRUM = TypeAdapter(dict[FiniteFloat, Annotated[float, Field(gt=-50, lt=50)]])


class Procedure(ABC):
    target: Target

    def __init__(self, resolved: ResolvedAcquisition, instrument: Instrument) -> None:
        self.resolved = resolved
        self.image: ImageDescription = resolved.image
        self.events = resolved.events
        """Those still to take."""
        self.matches: Matches = {}
        self._instrument = instrument

    @property
    def frame_count(self) -> int:
        return self.image.frame_count

    @abstractmethod
    def frames(self, sequencer: Sequencer) -> Generator[Frame, None, None]: ...


class SampleProcedure(Procedure):
    target = "subject"

    def __init__(self, resolved: ResolvedAcquisition, instrument: Instrument, matches: Matches) -> None:
        super().__init__(resolved, instrument)
        self.matches = matches
        self.limits_ms = resolved.exposure_limits_ms
        self.listed_ms = dict(resolved.listed_ms)
        self.pre_scans = resolved.shares_exposure
        """Whether a pre-scan chooses one exposure for all lines. In a retake, each has its own."""
        self.white: dict[float, float] = {}
        """The white target's level per millisecond, by band."""
        if white := matches.get("white"):
            headers = white.cube.headers
            self.white = {
                event.band: (headers[index].level or 0) / (headers[index].exposure_ms or 1)
                for event, index in zip(resolved.events, white.indices, strict=False)
            }
        if wavelength := matches.get("wavelength"):
            nm = wavelength.cube.band(0)
            bands = tuple(round(each, 3) for each in nm[:, nm.shape[1] // 2].tolist())
            certified = white_reflectance(instrument.rig, resolved.acquisition, bands, len(bands))
            self.image = self.image.replace(wavelengths_nm=bands, white_reflectance=certified)
        acquisition = resolved.acquisition
        light_path = resolved.camera, acquisition.mode, acquisition.lamp, sorted(resolved.wheels.items())
        digest = hashlib.sha256(repr(light_path).encode()).hexdigest()[:16]
        self._spectrum_file = instrument.home.root / "last-spectra" / f"{digest}.json"
        """The last spectrum seen along this light path, from which auto-exposure starts."""
        self._earlier: dict[float, float] = {}
        if acquisition.bands:
            with suppress(OSError, ValueError):  # One that is missing or damaged costs a few retakes.
                self._earlier = _SPECTRUM.validate_json(self._spectrum_file.read_bytes())
        self._remembers = True

    def expect(self, brightest: Mapping[float, float]) -> None:
        """Starts from a model's spectrum, which is too sparse to leave for the next scan."""
        self._earlier, self._remembers = {nm: math.log(each) for nm, each in brightest.items()}, False

    @property
    def frame_count(self) -> int:
        return len(self.events)

    @cached_property
    def dark(self) -> Dark:
        return load_dark(self.matches["dark"])

    @property
    def pre_scanned(self) -> tuple[Event, ...]:
        """The lines of the pre-scan, backwards, so that it ends where the scan begins."""
        if not self.pre_scans or self.limits_ms[0] == self.limits_ms[1]:
            return ()
        count = int(np.clip(len(self.resolved.events) // LINES_PER_PRE_SCANNED, *PRE_SCANNED_LINES))
        places = np.linspace(0, len(self.resolved.events), 2 * count + 1)[1::2].astype(int)
        return tuple(self.resolved.events[place] for place in sorted(set(places.tolist()), reverse=True))

    def limits_at(self, event: Event) -> tuple[float, float]:
        listed_ms = self.listed_ms.get(event.band)
        return (listed_ms, listed_ms) if listed_ms else self.limits_ms

    def continue_from(self, stored: list[FrameHeader], retake: set[int] | None) -> None:
        """Leaves the events to retake or, without any, those that are not stored yet."""
        indices = {*range(len(self.events))} - {each.index for each in stored} if retake is None else retake
        self.events = tuple(event for event in self.events if event.index in indices)
        if self.resolved.shares_exposure and stored and (exposure_ms := stored[0].requested_exposure_ms):
            self.limits_ms = exposure_ms, exposure_ms

    def check_ambient_light(self, sequencer: Sequencer, is_next: bool = False) -> None:
        """Takes background frames. With `is_next`, the move to its first frame hides in the last readout."""
        then = (*self.pre_scanned, *self.events)[0] if is_next else None
        check_ambient_light(sequencer, self.resolved, self.dark, self._expected, then)

    def frames(self, sequencer: Sequencer) -> Generator[Frame, None, None]:
        resolved, limits = self.resolved, self.limits_ms
        meter = resolved.meter(float(self.dark.offset))
        if pre_scanned := self.pre_scanned:
            # No line can outshine the white, save by glare.
            white_ms = AIM / self.white[0] if self.white else None
            longest = limits[1]
            if white_ms and resolved.acquisition.mode == "transmittance":
                longest = min(longest, white_ms)
            pre_scan = PreScan(meter, (limits[0], longest), white_ms or resolved.probe_ms)
            for _ in sequencer.run(resolved, pre_scanned, pre_scan):
                pass
            limits = pre_scan.exposure_ms, pre_scan.exposure_ms
        white = {} if resolved.shares_exposure else self.white
        exposure = Exposure(
            meter, limits, white, self._earlier, resolved.probe_ms, resolved.fluorescent, self.listed_ms
        )
        whole = len(self.events) == len(resolved.events)
        is_a_tail = self.events == resolved.events[-len(self.events) :]
        predictor = PREDICTORS[resolved.image.frame_axes](white, self._earlier)
        monitor = LightMonitor(sequencer, resolved, self.dark, predictor, ambient_checked=True)
        with closing(monitor.run(self.events, exposure, resolved.acquisition.average, is_a_tail)) as frames:
            yield from self._lit(frames, sequencer)
        if (
            resolved.acquisition.bands
            and limits[0] < limits[1]
            and not self.listed_ms
            and whole
            and self._remembers
        ):
            with suppress(OSError):
                self._spectrum_file.parent.mkdir(parents=True, exist_ok=True)
                self._spectrum_file.write_bytes(_SPECTRUM.dump_json(dict(exposure.spectrum)))

    def _expected(self, event: Event) -> tuple[float, float]:
        shortest, longest = self.limits_at(event)
        if event.band not in self.white:
            return longest, AIM if shortest < longest else USUAL_REFLECTANCE
        reflectance = math.exp(self._earlier.get(event.band, math.log(USUAL_REFLECTANCE)))
        brightness = self.white[event.band] * reflectance
        exposure_ms = min(max(AIM / brightness, shortest), longest)
        return exposure_ms, min(brightness * exposure_ms, 1.0)

    def _lit(self, frames: Iterator[Frame], sequencer: Sequencer) -> Iterator[Frame]:
        """Passes frames on, and raises if they show a lamp's failure that no supply would report.

        The frame before a dark one may have lost part of its light, so each waits for the next.
        """
        lamps = self._instrument.lamps
        lamp: str | None = None
        held: Frame | None = None
        try:
            for frame in frames:
                header = frame.header
                assert header.lamp
                # A supply knows nothing of a stuck shutter or a lens cap, which show in the first frame.
                just_opened, lamp = header.lamp != lamp, header.lamp
                if self._looks_unlit(header) and (just_opened or not lamps.has_readback(header.lamp)):
                    sequencer.light_path.confirm()  # The shutter may be to blame.
                    if held and held.header.lamp == header.lamp:
                        lamps.went_out(header.lamp)
                    raise no_light(header.lamp)
                if held:
                    yield held
                held = None if lamps.has_readback(header.lamp) else frame
                if held is None:
                    yield frame
        except (LightCutError, DeviceError) as error:
            if held and getattr(error, "device", None) != held.header.lamp:
                yield held
            raise
        if held:
            yield held

    def _looks_unlit(self, header: FrameHeader) -> bool:
        white_level = self.white.get(header.wavelength_nm or 0.0, 0.0) * (header.exposure_ms or 0)
        return white_level > TELLING_LEVEL and (header.level or 0) < min(UNLIT[0] * white_level, UNLIT[1])


def load_dark(match: Match) -> Dark:
    return averaged(Dark(match.cube.band(0), match.cube.band(1)))
