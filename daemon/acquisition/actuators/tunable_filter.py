"""Moves a tunable filter, by command or by the camera's trigger."""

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
from ..engine.resolution import ResolvedAcquisition
from ..instrument import reported_nm
from .actuator import Actuator, TriggeredActuator

# No filter comes back from a power cut sooner, so until then a reset shows as a failed move.
SOONEST_RESTART_S = 0.3
TRIGGER_LATENCY_S = 0.002
# To fetch a frame that has been read out already takes no longer.
FETCH_S = 0.002


class FilterActuator(Actuator):
    moves_ahead = True
    _heard = 0.0

    def start(self, target: float) -> None:
        # A filter that is there already may have settled long ago.
        earliest = -math.inf if self.target is None else time.perf_counter()
        self.target = None
        self.settled_at = checked_moment(self.name, self.instrument.filters[self.name].tune(target), earliest)
        self.target, self._heard = target, time.perf_counter()

    def verify(self, target: float, following: float | None) -> None:
        if following in (None, target) or time.perf_counter() - self._heard > SOONEST_RESTART_S:
            _expect(self.name, target, reported_nm(self.instrument.filters[self.name]))

    def move_s(self, triggered: bool) -> float:
        tunable, asked = self.instrument.filters[self.name], time.perf_counter()
        reported_nm(tunable)
        command_s = 0.0 if triggered else time.perf_counter() - asked
        stated_s = (self.instrument.rig.filters[self.name].settle_ms or 0) / 1000
        return command_s + getattr(tunable, "settle_s", stated_s)

    def load(self, resolved: ResolvedAcquisition, targets: Sequence[float]) -> Actuator:
        if not (resolved.triggers and len(set(targets)) == len(targets) > 2):
            return self
        if not hasattr(self.instrument.filters[self.name], "arm"):
            raise InputError(
                f"{self.name}: it has no trigger input: remove triggers_filter from the rig file."
            )
        return TriggeredFilterActuator(self, resolved, targets)


class TriggeredFilterActuator(TriggeredActuator):
    """Lets the end of each exposure step the filter through a table, and asks where it is after every one."""

    def __init__(self, direct: FilterActuator, resolved: ResolvedAcquisition, bands: Sequence[float]) -> None:
        super().__init__(direct.name, direct.instrument, direct.light_path)
        self._direct = direct
        """Holds where the filter is, and moves it while it is not armed."""
        self._spec = resolved.camera_spec
        self._bands = bands
        self._places = {band: place for place, band in enumerate(bands)}
        # The first automatic exposure is a probe, and loading a table for it would be wasted.
        self._tried = set() if resolved.acquisition.exposure_ms else {bands[0]}
        self._table_end: float | None = None
        """The last band of the table, while the filter is armed."""
        self._asker = ThreadPoolExecutor(1, "trigger")
        self._read_out = threading.Event()
        self._answer: Future[float] | None = None
        self._exposure_ends = self._snapped = 0.0

    @property
    def _filter(self) -> TriggeredFilter:
        return cast(TriggeredFilter, self.instrument.filters[self.name])

    def start(self, target: float) -> None:
        direct, by_command = self._direct, target in self._tried or target == self._bands[-1]
        self._tried.add(target)
        if by_command:
            self.disarm()
        needs_table = self._table_end in (None, target) or direct.target != target
        if direct.target != target:
            direct.start(target)
        if needs_table and not by_command:
            place = self._places[target]
            table = self._bands[place : place + self._filter.table_size]
            direct.target, self._table_end = None, table[-1]
            direct.settled_at = max(direct.settled_at, checked_moment(self.name, self._filter.arm(table)))
            direct.target = target
        self.settled_at = direct.settled_at

    def exposing(self, exposure_ms: float) -> None:
        if self._table_end is not None:
            self._exposure_ends = time.perf_counter() + exposure_ms / 1000
            self._read_out.clear()
            self._answer = self._asker.submit(self._ask_after, exposure_ms + self._spec.readout_ms / 2)

    def snapped(self) -> None:
        self._snapped = time.perf_counter()

    def verify(self, target: float, following: float | None) -> None:
        # A camera that reads out within its snap had done so by then.
        now = self._snapped if time.perf_counter() - self._snapped < FETCH_S else time.perf_counter()
        self._read_out.set()
        answer, self._answer = self._answer, None
        if answer is None or following is None:
            return self._direct.verify(target, None)
        self._direct.invalidate()
        found_nm = answer.result()
        if abs(found_nm - target) <= WAVELENGTH_TOLERANCE_NM:  # The camera may have started late.
            time.sleep(TRIGGER_LATENCY_S)
            found_nm, self._exposure_ends = self._filter.wavelength_nm(), now
        _expect(self.name, following, found_nm)
        pulse = min(now, max(self._exposure_ends, now - self._spec.readout_ms / 1000))
        late_s = (self._spec.overlap_margin_ms or 0) / 1000
        self._direct.target, self._direct.settled_at = following, pulse + late_s + self._filter.settle_s

    def invalidate(self) -> None:
        self._read_out.set()
        answer, self._answer = self._answer, None
        if answer:
            answer.exception()
        self._direct.invalidate()

    def disarm(self) -> None:
        if self._table_end is not None:
            self._filter.disarm()
            self._table_end = None

    def unload(self) -> None:
        if self._answer:
            self.invalidate()
        self._asker.shutdown()
        try:
            with suppress(KeyError):  # A filter that was released is disarmed as it connects.
                self.disarm()
        except DeviceError:
            self.invalidate()
            self.instrument.release(self.name)

    def _ask_after(self, milliseconds: float) -> float:
        """Asks halfway through the readout, where the question costs no time."""
        self._read_out.wait(milliseconds / 1000)
        return self._filter.wavelength_nm()


def _expect(name: str, band: float, found_nm: float | None) -> None:
    if found_nm is not None and abs(found_nm - band) > WAVELENGTH_TOLERANCE_NM:
        raise DeviceError(
            f"it is at {found_nm:g} nm instead of {band:g} nm. Check its power and trigger cable.", name
        )
