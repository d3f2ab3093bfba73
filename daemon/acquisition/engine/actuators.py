"""What moves between a sweep's frames: nothing, a filter by command or by trigger, or a stage."""

import math
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import cast

from ....drivers.interfaces import TriggeredFilter
from ....protocols.clock import checked_moment
from ....protocols.data.image import WAVELENGTH_TOLERANCE_NM
from ....protocols.errors import DeviceError, InputError
from ..instrument import Instrument, reported_nm
from .resolution import Event, ResolvedAcquisition

# No filter comes back from a power cut sooner, so until then a reset shows as a failed move.
SOONEST_RESTART_S = 0.3
TRIGGER_LATENCY_S = 0.002
# To fetch a frame that has been read out already takes no longer.
FETCH_S = 0.002
POSITION_TOLERANCE_UM = 1.0


class Actuator:
    """Moves nothing. For each frame, the sequencer calls the first four methods in their order."""

    overlaps = True
    """Whether `leave` may be called while the camera reads out."""
    position_um: float | None = None
    """The stage's, as read back, after `reach`."""

    def reach(self, event: Event) -> float:
        """Gives the `time.perf_counter()` from which a frame shows this step."""
        return 0.0

    def exposing(self, exposure_ms: float) -> None:
        """The snap follows at once."""

    def snapped(self) -> None:
        """The snap has returned."""

    def leave(self, event: Event, following: Event | None) -> None:
        """The exposure is over. Raises unless it can be taken to show `event`."""

    def forget(self) -> None:
        """After a pause or a failure, nothing is known to be where it was."""

    def stand_aside(self) -> None:
        """Another mover will use the device before this one goes on."""
        self.forget()

    def finish(self) -> None:
        """The sweep is over, however it ended."""

    def take_over(self, last: "Actuator") -> None:
        """Goes on from where the job's last mover left the device, if that was the same one."""


class FilterActuator(Actuator):
    def __init__(self, instrument: Instrument, name: str) -> None:
        self._instrument = instrument
        self._name = name
        self._band: float | None = None
        self._settled = self._heard = 0.0

    def reach(self, event: Event) -> float:
        if self._band != event.band:
            # A filter that is there already may have settled long ago.
            earliest = -math.inf if self._band is None else time.perf_counter()
            self._band = None
            settled = self._instrument.filters[self._name].tune(event.band)
            self._settled = checked_moment(self._name, settled, earliest)
            self._band, self._heard = event.band, time.perf_counter()
        return self._settled

    def leave(self, event: Event, following: Event | None) -> None:
        if (
            not following
            or following.band == event.band
            or time.perf_counter() - self._heard > SOONEST_RESTART_S
        ):
            self._expect(event.band, reported_nm(self._instrument.filters[self._name]))
        if following:
            FilterActuator.reach(self, following)

    def forget(self) -> None:
        self._band = None

    def take_over(self, last: Actuator) -> None:
        if isinstance(last, FilterActuator) and last._name == self._name:
            self._band, self._settled, self._heard = last._band, last._settled, last._heard

    def _expect(self, band: float, found_nm: float | None) -> None:
        if found_nm is not None and not _same(found_nm, band):
            raise DeviceError(
                f"it is at {found_nm:g} nm instead of {band:g} nm. Check its power and trigger cable.",
                self._name,
            )


class TriggeredFilterActuator(FilterActuator):
    """The end of each exposure steps the filter through a table; it is asked where it is after every one."""

    overlaps = False

    def __init__(
        self, instrument: Instrument, resolved: ResolvedAcquisition, name: str, events: Sequence[Event]
    ) -> None:
        super().__init__(instrument, name)
        self._spec = resolved.camera_spec
        self._bands = [event.band for event in events]
        self._places = {band: place for place, band in enumerate(self._bands)}
        # The first automatic exposure is a probe, and loading a table for it would be wasted.
        self._tried = set() if resolved.acquisition.exposure_ms else {self._bands[0]}
        self._table_end: float | None = None
        """The last band of the table, while the filter is armed."""
        self._asker = ThreadPoolExecutor(1, "trigger")
        self._read_out = threading.Event()
        self._answer: Future[float] | None = None
        self._exposure_ends = self._snapped = 0.0

    @property
    def _filter(self) -> TriggeredFilter:
        return cast(TriggeredFilter, self._instrument.filters[self._name])

    def reach(self, event: Event) -> float:
        is_retake = event.band in self._tried
        self._tried.add(event.band)
        if is_retake or event.band == self._bands[-1]:
            self._disarm()
            return super().reach(event)
        if self._table_end in (None, event.band) or self._band != event.band:
            place = self._places[event.band]
            table = self._bands[place : place + self._filter.table_size]
            super().reach(event)
            self._band, self._table_end = None, table[-1]
            self._settled = max(self._settled, checked_moment(self._name, self._filter.arm(table)))
            self._band = event.band
        return self._settled

    def exposing(self, exposure_ms: float) -> None:
        if self._table_end is not None:
            self._exposure_ends = time.perf_counter() + exposure_ms / 1000
            self._read_out.clear()
            self._answer = self._asker.submit(
                self._ask_after, (exposure_ms + self._spec.readout_ms / 2) / 1000
            )

    def snapped(self) -> None:
        self._snapped = time.perf_counter()

    def leave(self, event: Event, following: Event | None) -> None:
        # A camera that reads out within its snap had done so by then.
        now = self._snapped if time.perf_counter() - self._snapped < FETCH_S else time.perf_counter()
        self._read_out.set()
        answer, self._answer = self._answer, None
        if answer is None or following is None:
            return super().leave(event, None)
        self._band = None
        found_nm = answer.result()
        if _same(found_nm, event.band):  # The camera may have started late.
            time.sleep(TRIGGER_LATENCY_S)
            found_nm, self._exposure_ends = self._filter.wavelength_nm(), now
        self._expect(following.band, found_nm)
        pulse = min(now, max(self._exposure_ends, now - self._spec.readout_ms / 1000))
        late_s = (self._spec.overlap_margin_ms or 0) / 1000
        self._band, self._settled = following.band, pulse + late_s + self._filter.settle_s

    def forget(self) -> None:
        self._read_out.set()
        answer, self._answer = self._answer, None
        if answer:
            answer.exception()
        self._band = None

    def stand_aside(self) -> None:
        self.forget()
        self._disarm()

    def finish(self) -> None:
        if self._answer:
            self.forget()
        self._asker.shutdown()
        try:
            with suppress(KeyError):  # A filter that was released is disarmed as it connects.
                self._disarm()
        except DeviceError:
            self.forget()
            self._instrument.release(self._name)

    def _ask_after(self, seconds: float) -> float:
        """Halfway through the readout, where the question costs no time."""
        self._read_out.wait(seconds)
        return self._filter.wavelength_nm()

    def _disarm(self) -> None:
        if self._table_end is not None:
            self._filter.disarm()
            self._table_end = None


class StageActuator(Actuator):
    def __init__(self, instrument: Instrument, name: str) -> None:
        self._instrument = instrument
        self._name = name
        self._target_um: float | None = None

    def reach(self, event: Event) -> float:
        if event.position_um is not None and self._target_um != event.position_um:
            self._target_um = None
            self.position_um = self._instrument.move_stage(self._name, event.position_um)
            self._target_um = event.position_um
        return 0.0

    def leave(self, event: Event, following: Event | None) -> None:
        if following and following.position_um != event.position_um:
            started = time.perf_counter()
            self.reach(following)
            if event.position_um is not None:
                self._instrument.move_seconds[self._name] = time.perf_counter() - started
            return
        stage = self._instrument.stages[self._name]
        if not stage.is_homed() or abs(stage.position_um() - (self.position_um or 0)) > POSITION_TOLERANCE_UM:
            raise DeviceError("it lost its position during an exposure: home it again.", self._name)

    def forget(self) -> None:
        self._target_um = None

    def take_over(self, last: Actuator) -> None:
        if isinstance(last, StageActuator) and last._name == self._name:
            self._target_um, self.position_um = last._target_um, last.position_um


def steps_by_trigger(resolved: ResolvedAcquisition) -> bool:
    spec = resolved.camera_spec
    # Frames discarded after a change of exposure would step the filter too.
    return spec.triggers_filter and bool(resolved.acquisition.exposure_ms or not spec.discard_after_change)


def mover_for(
    instrument: Instrument, resolved: ResolvedAcquisition, events: Sequence[Event], triggered: bool
) -> Actuator:
    spec = resolved.camera_spec
    if spec.filter and events[0].wavelength_nm:
        is_a_table = len({event.band for event in events}) == len(events) > 2
        if not (triggered and is_a_table and steps_by_trigger(resolved)):
            return FilterActuator(instrument, spec.filter)
        if not hasattr(instrument.filters[spec.filter], "arm"):
            raise InputError(
                f"{spec.filter}: it has no trigger input: remove triggers_filter from the rig file."
            )
        return TriggeredFilterActuator(instrument, resolved, spec.filter, events)
    if spec.spectrograph and events[-1].position_um is not None:
        return StageActuator(instrument, spec.spectrograph.stage)
    return Actuator()


def _same(one_nm: float, other_nm: float) -> bool:
    return abs(one_nm - other_nm) <= WAVELENGTH_TOLERANCE_NM
