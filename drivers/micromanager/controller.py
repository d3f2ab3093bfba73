"""A Micro-Manager device as a controller with one shutter or one wheel, or an array of light sources."""

import time

from ...protocols.errors import DeviceError, InputError
from ...protocols.rig import SerialSpec
from ..options import read_options
from .config import CORE, Setting
from .core import DeviceType, require_property, same, set_property
from .device import DeviceSource, MicroManagerDevice

ONLY = "A"
# The core's own wait polls every 10 ms, which every band would pay.
POLL_SECONDS = 0.001
Value = str | int | float


class Options(DeviceSource):
    group: str | None = None
    """A configuration group, whose presets are the positions of a wheel."""
    states: tuple[str | int, ...] | None = None
    """The labels, numbers or presets that the wheel's positions stand for. Left out, all in their order."""
    closed: Value | None = None
    """The state or preset that passes no light, which makes every other a shutter; or `property`'s value."""
    property: str | None = None
    """A property that works as a shutter, with the values `open` and `closed`."""
    open: Value | None = None


class MicroManagerController(MicroManagerDevice):
    """Drives a Micro-Manager shutter or wheel.

    It holds no lock, so that closing the light never waits for another thread's move.
    """

    def __init__(self, name: str, spec: SerialSpec) -> None:
        self._options = options = read_options(name, spec, Options)
        if spec.port or spec.serial_number:
            raise InputError(f"{name}: leave out port and serial_number: its .cfg connects it.")
        if options.group and (options.device or not options.config or options.property):
            raise InputError(f"{name}: options.group goes with config, and without device or property.")
        if (options.property or options.open is not None) and None in (
            options.property,
            options.open,
            options.closed,
        ):
            raise InputError(f"{name}: a property that is a shutter needs options.property, open and closed.")
        self._presets: dict[str, list[Setting]] = {}
        self._states: dict[str, int] = {}
        self._asked = 0
        super().__init__(name, options, "Shutter")
        with self._connecting():
            self._is_shutter = self._describe()
            self._closed = None if self._is_shutter or options.closed is None else self._find(options.closed)
            every = [*(self._presets or self._states)]
            self._positions = [self._find(each) for each in options.states] if options.states else every
            if self._is_shutter:
                self._move_shutter(False)
            elif self._closed is not None:
                self._go(self._closed)

    def set_shutter(self, shutter: str, is_open: bool) -> None:
        if shutter not in (known := self._shutter_names):
            raise InputError(
                f"{self._name}: it has no shutter '{shutter}' (known: {', '.join(known) or 'none'}). "
                "A shutter device is 'A'; with options.closed, each other state is a shutter."
            )
        with self._moving(f"its shutter does not {'open' if is_open else 'close'}"):
            if self._closed is None:
                self._move_shutter(is_open)
            else:
                self._go(shutter if is_open else self._closed)

    def shutters(self) -> dict[str, bool]:
        with self._reporting("cannot read its shutter"):
            if self._closed is None:
                return {name: self._is_open() for name in self._shutter_names}
            here = self._here()
            # In no known state, any may be shining.
            return {name: name in here or not here for name in self._shutter_names}

    def set_wheel(self, wheel: str, position: int) -> None:
        if not self._is_wheel:
            raise InputError(f"{self._name}: it is a shutter, and no wheel.")
        if wheel != ONLY:
            raise InputError(f"{self._name}: it has no wheel '{wheel}': leave `wheel` out.")
        if position not in range(len(self._positions)):
            raise InputError(
                f"{self._name}: it has no position {position}, only {len(self._positions)} from 0: "
                f"{', '.join(self._positions)}."
            )
        with self._moving("it does not move"):
            self._go(self._positions[position])
        self._asked = position

    def wheels(self) -> dict[str, int]:
        """Reads the wheel's position. Gives none while it stands at no listed position."""
        if not self._is_wheel:
            return {}
        with self._reporting("cannot read its position"):
            here = self._here()
        fitting = [position for position, name in enumerate(self._positions) if name in here]
        # Two presets may be alike.
        return {ONLY: self._asked if self._asked in fitting else fitting[0]} if fitting else {}

    @property
    def _is_wheel(self) -> bool:
        return not self._is_shutter and self._closed is None

    @property
    def _shutter_names(self) -> list[str]:
        if self._closed is None:
            return [ONLY] if self._is_shutter else []
        return [name for name in self._positions if name != self._closed]

    def _take_hold(self, source: DeviceSource, role: str) -> None:
        if not (group := self._options.group):
            return super()._take_hold(source, role)
        groups = self._shared.configuration.groups
        # Which shutter is used is the rig file's to say.
        self._presets = {
            preset: [setting for setting in settings if setting.device != CORE]
            for preset, settings in groups.get(group, {}).items()
        }
        if not (self._presets and all(self._presets.values())):
            raise InputError(
                f"{source.config} has no group '{group}' whose presets all set a device "
                f"(its groups: {', '.join(groups) or 'none'})."
            )
        for label in dict.fromkeys(each.device for preset in self._presets.values() for each in preset):
            self._hold(label)
        self._label = self._held_labels[0]

    def _describe(self) -> bool:
        """Reads its states, and gives whether it is a plain shutter."""
        core, options = self._core, self._options
        if options.group:
            self.identity = f"group {options.group} ({', '.join(self._held_labels)})"
            for setting in (each for preset in self._presets.values() for each in preset):
                require_property(core, setting.device, setting.property)
            return False
        if options.property:
            self._require(options.property)
            return True
        self._require_kind(
            "shutter or state device; give options.property", DeviceType.Shutter, DeviceType.State
        )
        if core.getDeviceType(self._label) == DeviceType.Shutter:
            return True
        count = core.getNumberOfStates(self._label)
        try:
            labels = core.getStateLabels(self._label)
        except RuntimeError:  # Not every adapter labels its states.
            given = self._shared.configuration.devices[self._label].labels
            labels = [given.get(number, str(number)) for number in range(count)]
        names = labels if len(set(labels)) == count else map(str, range(count))
        self._states = {name: number for number, name in enumerate(names)}
        return False

    def _find(self, wanted: Value) -> str:
        names = [*(self._presets or self._states)]
        if str(wanted) in names and (isinstance(wanted, str) or self._presets):
            return str(wanted)
        if isinstance(wanted, int) and 0 <= wanted < len(self._states):
            return names[wanted]
        raise InputError(f"it has no state '{wanted}' (known: {', '.join(names) or 'none'}).")

    def _is_open(self) -> bool:
        if name := self._options.property:
            return not same(self._get(name), self._options.closed)
        return bool(self._core.getShutterOpen(self._label))

    def _move_shutter(self, is_open: bool) -> None:
        options = self._options
        if options.property:
            set_property(
                self._core, self._label, options.property, f"{options.open if is_open else options.closed}"
            )
        else:
            self._core.setShutterOpen(self._label, is_open)
        self._await_rest()
        if self._is_open() != is_open:
            advice = "it stays closed" if is_open else "it stays open: switch the lamp off"
            raise DeviceError(f"its shutter does not obey, and {advice}.", self._name)

    def _here(self) -> list[str]:
        """The names that fit its state, as read from the devices."""
        if not self._presets:
            state = self._core.getState(self._label)
            return [name for name, number in self._states.items() if number == state]
        places = {each[:2] for preset in self._presets.values() for each in preset}
        values = {place: self._core.getProperty(*place) for place in places}
        return [
            name
            for name, preset in self._presets.items()
            if all(same(values[each[:2]], each.value) for each in preset)
        ]

    def _go(self, name: str) -> None:
        if self._presets:
            for setting in self._presets[name]:
                set_property(self._core, *setting)
        else:
            self._core.setState(self._label, self._states[name])
        self._await_rest()
        if name not in (here := self._here()):
            raise DeviceError(f"it is at {here[0] if here else 'no known state'}, not {name}.", self._name)

    def _await_rest(self) -> None:
        seconds = self._core.getTimeoutMs() / 1000
        deadline = time.perf_counter() + seconds
        while any(self._core.deviceBusy(label) for label in self._held_labels):
            if time.perf_counter() > deadline:
                raise DeviceError(f"it is still moving after {seconds:g} s.", self._name)
            time.sleep(POLL_SECONDS)
