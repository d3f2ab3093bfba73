"""What the drivers of linear stages share: limits, homing, backlash and the check of arrival."""

import contextlib
import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

from ..protocols.errors import DeviceError, InputError
from ..protocols.rig import StageSpec

POLL_SECONDS = 0.002
SPARE_SECONDS = 5.0
# For the deadline of a stage that does not tell its speed.
SLOWEST_UM_PER_SECOND = 100.0


class StageReading(NamedTuple):
    steps: int
    moving: bool
    doubt: str = ""
    """Why the count is not a position; empty when it is."""


class Stage(ABC):
    """Moves a linear stage. Each target is rounded to steps once, so that no rounding adds up."""

    _tolerance_steps = 0
    _um_per_second = SLOWEST_UM_PER_SECOND
    """Of its slowest motion, which is usually homing."""

    def __init__(self, name: str, spec: StageSpec, um_per_step: float | None) -> None:
        if um_per_step is None:
            raise InputError(f"{name}: give um_per_step: the controller cannot tell it.")
        if spec.limits_um[0] >= spec.limits_um[1]:
            raise InputError(f"{name}: limits_um takes the lower limit first.")
        self._name, self._spec, self._um_per_step = name, spec, um_per_step
        self._backlash = math.ceil(spec.backlash_um / um_per_step)
        self._travel_um = max(spec.limits_um[1], 0) - min(spec.limits_um[0], 0)
        """For deadlines. Homing may start beyond the limits, so a driver that knows the travel gives it."""
        self._legs: list[int] = []
        self._interrupted = threading.Event()
        self._reached_from_below: int | None = None

    @property
    def timeout_s(self) -> float:
        """The longest that a motion may last before it is stopped."""
        return SPARE_SECONDS + 2 * self._travel_um / self._um_per_second

    def is_homed(self) -> bool:
        return not self._read().doubt

    def home(self) -> None:
        self._interrupted.clear()
        self.stop()
        with self._braking_on_failure():
            self._home()
        self._trusted(self._read())

    def start_move(self, position_um: float) -> None:
        low, high = self._spec.limits_um
        if not low <= position_um <= high:
            raise InputError(
                f"{self._name}: {position_um:g} um is outside its limits, {low:g} to {high:g} um."
            )
        self._interrupted.clear()
        self._legs, target = [], self._steps(position_um)
        reading = self._read()
        if reading.moving:
            with self._braking_on_failure():
                reading = self._wait()
        here = self._trusted(reading)
        taken_up = self._reached_from_below is not None and self._near(here, self._reached_from_below)
        direct = not self._backlash or target - here >= (0 if taken_up else self._backlash)
        legs = [target] if direct else [target - self._backlash, target]
        self._reached_from_below = None
        with self._braking_on_failure():
            self._go(legs[0])
        self._legs = legs

    def finish_move(self) -> float:
        legs, self._legs = self._legs, []
        if not legs:
            raise DeviceError("there is no move to finish.", self._name)
        with self._braking_on_failure():
            here = self._arrive(legs[0])
            for target in legs[1:]:
                self._go(target)
                here = self._arrive(target)
        time.sleep(self._spec.settle_ms / 1000)
        self._reached_from_below = here
        return here * self._um_per_step

    def position_um(self) -> float:
        return self._trusted(self._read()) * self._um_per_step

    def stop(self) -> None:
        self._legs, self._reached_from_below = [], None
        self._halt()

    def interrupt(self) -> None:
        self._interrupted.set()

    @abstractmethod
    def _read(self) -> StageReading: ...

    @abstractmethod
    def _go(self, steps: int) -> None: ...

    @abstractmethod
    def _home(self) -> None:
        """Homes the stage, and returns once it is home."""

    @abstractmethod
    def _halt(self) -> None:
        """Stops the stage, and returns once it stands."""

    def _brake(self) -> None:
        """Sends a stop; if the driver can, without waiting, and even to a controller that is silent."""
        self._halt()

    @contextlib.contextmanager
    def _braking_on_failure(self) -> Iterator[None]:
        """Stops a motion that is overdue, or whose replies are: it may be running into something."""
        try:
            yield
        except BaseException:
            with contextlib.suppress(DeviceError):
                self._brake()
            raise

    def _steps(self, position_um: float) -> int:
        return round(position_um / self._um_per_step)

    def _near(self, steps: int, other: int) -> bool:
        return abs(steps - other) <= self._tolerance_steps

    def _check_travel(self, least: int, most: float) -> None:
        low, high = map(self._steps, self._spec.limits_um)
        if low - self._backlash < least or high > most:
            start = (least + self._backlash) * self._um_per_step
            raise InputError(
                f"{self._name}: limits_um must lie within {math.ceil(start)} to "
                f"{math.floor(most * self._um_per_step)} um: its travel, "
                "less room to back off by backlash_um."
            )

    def _trusted(self, reading: StageReading) -> int:
        if reading.doubt:
            raise DeviceError(f"{reading.doubt}. Clear its path, and home it.", self._name)
        return reading.steps

    def _arrive(self, target: int) -> int:
        if not self._near(here := self._trusted(self._wait()), target):
            raise DeviceError(
                f"it stopped at {here * self._um_per_step:g} um, "
                f"not {target * self._um_per_step:g} um. Check its path.",
                self._name,
            )
        return here

    def _wait(self) -> StageReading:
        started = time.perf_counter()
        while (reading := self._read()).moving:
            if time.perf_counter() - started > self.timeout_s:
                raise DeviceError(
                    f"still moving after {self.timeout_s:.0f} s, so it was told to stop. "
                    "Check its path, and switch it off if it goes on.",
                    self._name,
                )
            self._pause()
        return reading

    def _pause(self) -> None:
        """Sleeps between two polls, unless interrupted."""
        if self._interrupted.is_set():
            self._interrupted.clear()
            self.stop()
            raise DeviceError("its move was interrupted.", self._name)
        time.sleep(POLL_SECONDS)


class ForgetfulStage(Stage):
    """A stage whose controller cannot say whether it was homed: the driver remembers where it should be.

    A power cycle zeroes the counter, so a count of zero is believed only straight after homing.
    """

    _places: frozenset[int] = frozenset()
    _doubt = "it has not been homed"
    _home_steps: int | None = None
    _under_way = False

    @abstractmethod
    def _poll(self) -> tuple[int, bool]:
        """The counter, and whether it moves."""

    def _load(self, steps: int) -> None:
        """Prepares a move, where the controller takes it in two commands."""

    @abstractmethod
    def _run(self, steps: int) -> None: ...

    @abstractmethod
    def _seek(self) -> None: ...

    @abstractmethod
    def _brake(self) -> None: ...

    def _controller_ready(self) -> contextlib.AbstractContextManager[None]:
        """Holds a controller that moves one axis at a time, while a motion is started."""
        return contextlib.nullcontext()

    def _read(self) -> StageReading:
        steps, moving = self._poll()
        self._under_way &= moving
        if self._places and not moving and not any(self._near(steps, place) for place in self._places):
            self._places = frozenset()
            self._doubt = "it lost its place: it hit a limit, was moved by hand or was switched off"
        return StageReading(steps, moving, "" if self._places else self._doubt)

    def _go(self, steps: int) -> None:
        if steps == self._home_steps == 0:
            self._home()
            return
        with self._controller_ready():
            self._load(steps)
            # A power cycle before this check shows in it, and one after it loses the loaded move.
            here = self._trusted(self._read())
            self._places = frozenset({here} - {0} | {steps})
            self._under_way = True
            self._run(steps)

    def _home(self) -> None:
        self._places, self._doubt = frozenset(), "its homing did not finish"
        # A power cycle on the way would look like arrival. The second pass starts there, and is short.
        ends = []
        for _ in range(2):
            with self._controller_ready():
                self._seek()
            ends.append(self._wait().steps)
        if self._near(*ends):
            self._places, self._home_steps = frozenset(ends), ends[-1]

    def _halt(self) -> None:
        self._brake()
        was_sent = self._under_way and bool(self._places)
        # Where it brakes to is as good a place as its target.
        if (steps := self._wait().steps) and was_sent:
            self._places = frozenset({steps})
