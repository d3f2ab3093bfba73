"""Each device's state, and what can be set on it by hand."""

from collections.abc import Callable
from typing import Any

from nicegui import ui

from .. import words
from ..controls import act, button, confirmed, number, select
from ..state.bench import Bench
from ..widgets import box, card, rebuilt, tag, text

# A cooler holds its set point about this closely.
COOLED_C = 2.0
MOVING = ("wavelength_nm", "position_um", "position")


def build(bench: Bench) -> None:
    def names() -> list[str]:
        devices, rig = bench.status.devices, bench.rig
        groups = (rig.lamps, rig.cameras, rig.filters, rig.stages, rig.wheels, rig.controllers, devices)
        return list(dict.fromkeys(name for group in groups for name in group))

    with card("Devices", "scroll grow"):
        rebuilt(names, lambda: [_Device(bench, name) for name in names()], "devices")


class _Device:
    def __init__(self, bench: Bench, name: str) -> None:
        self._bench, self._name, self._commands_sent = bench, name, 0
        with box("device"):
            with box("line"):
                ui.label(name).classes("name grow")
                rebuilt(self._state, lambda: tag(*self._state()))
            text(self._identity, "faint")
            text(self._details)
            rebuilt(self._controls_state, self._controls, "line")

    def _read(self, reading: str) -> Any:
        state = self._bench.status.devices.get(self._name)
        # Devices are not read while they are in use.
        stale = reading in MOVING and self._bench.status.state in ("live", "scanning", "paused")
        return None if stale else state and state.readings.get(reading)

    def _identity(self) -> str:
        state = self._bench.status.devices.get(self._name)
        return (state.identity or state.kind) if state else ""

    def _state(self) -> tuple[str, str]:
        rig, name, status = self._bench.rig, self._name, self._bench.status
        if self._read("error") or (status.fault or "").startswith(f"{name}:"):
            return "Fault", "bad"
        if name not in status.devices or self._bench.silent or status.fault:
            return "Not read", "warn"
        if name in rig.lamps and rig.lamps[name].is_strobed:
            return "Ready", "good"
        if name in rig.lamps and not self._read("on"):
            return "Off", ""
        if left := self._read("warm_up_left_s"):
            return f"Warming, {words.duration(left)} left", "warn"
        if name in rig.stages and not self._read("homed"):
            return "Not homed", "warn"
        wanted, actual = name in rig.cameras and rig.cameras[name].temperature_c, self._read("temperature_c")
        if isinstance(wanted, float) and actual is not None and abs(actual - wanted) > COOLED_C:
            return f"Cooling to {wanted:g} °C", "warn"
        return "Warm" if name in rig.lamps else "Ready", "good"

    def _details(self) -> str:
        lamp = self._bench.rig.lamps.get(self._name)
        rated = f" of {lamp.rated_hours:g}" if lamp and lamp.rated_hours else ""
        spoken: dict[str, Callable[[Any], str]] = {
            "hours": lambda hours: f"{hours:.1f}{rated} h burnt",
            "worn": lambda worn: "worn: replace it" * worn,
            "watts": "{:g} W".format,
            "level": "level {:.0%}".format,
            "restrike_left_s": lambda left: f"may be lit in {words.duration(left)}" * bool(left),
            "temperature_c": "sensor at {:.1f} °C".format,
            "rows": lambda rows: f"{self._read('columns')} \N{MULTIPLICATION SIGN} {rows} px",
            "wavelength_nm": "at {:g} nm".format,
            "band_nm": "{:g} nm".format,
            "position_um": "at {:,.1f} µm".format,
            "error": str,
        }
        parts = (say(value) for reading, say in spoken.items() if (value := self._read(reading)) is not None)
        return " · ".join(filter(None, parts))

    async def _set(self, setting: str, value: bool | float | str = True) -> None:
        await act(self._bench.command, self._bench.client.set_device, self._name, setting, value)
        # The controls then show what the device says, also if it refused.
        self._commands_sent += 1

    async def _switch(self) -> None:
        times = self._bench.rig.lamps[self._name].times
        minutes = times.restrike_min + times.warm_up_min
        question = f"Put out {self._name}? It then needs {minutes:g} min to be ready."
        if not self._read("on"):
            await self._set("on", True)
        elif await confirmed(question, "Put it out"):
            await self._set("on", False)

    def _controls_state(self) -> object:
        return *map(self._read, ("on", "homed", "position")), self._commands_sent, self._bench.free

    def _controls(self) -> None:
        rig, name = self._bench.rig, self._name

        def free() -> bool:
            return self._bench.free

        if name in rig.lamps and not rig.lamps[name].is_strobed:
            labels = ("Note it as lit", "Note it as out") if self._read("by_hand") else ("Light", "Put out")
            button(labels[bool(self._read("on"))], self._switch, free, "small")
        elif name in rig.stages:
            button("Home", lambda: self._set("home"), free, "small")
            if self._read("homed"):
                place = number("Move to", suffix="µm")
                button(
                    "Go",
                    lambda: self._set("position_um", place.value or 0.0),
                    lambda: free() and place.value is not None,
                    "small",
                )
        elif name in rig.wheels and free() and self._bench.status.state != "live":
            positions, held = list(rig.wheels[name].positions), self._read("position")
            chooser = select("Position", positions, "grow", value=held if held in positions else None)
            chooser.on_value_change(lambda event: self._set("position", event.value))
