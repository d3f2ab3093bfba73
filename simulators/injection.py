"""Gives a bench's devices their faults, each when its time has come."""

import time
from collections.abc import Collection
from typing import cast, get_args

from ..protocols.errors import InputError
from .faults import FaultKind, FaultSchedule
from .lighting import Lighting
from .optics.render import Renderer
from .records import CameraFault, Fault, FrameFault, LightFault
from .rigs.base import RigModel

_USUAL_AMOUNT = {
    "nonlinear_camera": 0.15,
    "stale_settings": 2,
    "late_exposure": 20.0,
    "slow_filter": 3.0,
    "lost_steps": 4.0,
}


class Faults:
    def __init__(self, rig: RigModel) -> None:
        self.frames = 0
        """How many the bench has exposed."""
        self._rig = rig
        self._waiting: list[tuple[int, str, Fault]] = []
        self._light: list[tuple[int, str, Fault]] = []

    def inject(self, fault: Fault) -> None:
        able = self._able(fault.kind)
        if (device := fault.device or next(iter(able), "")) not in able:
            choices = f"choose one of {', '.join(able)}" if able else "this bench has none that can"
            raise InputError(f"Device '{device}' cannot have the fault {fault.kind}: {choices}.")
        entries = self._light if fault.kind in get_args(LightFault) else self._waiting
        entries.append((self.frames + fault.after, device, fault))
        self.start_due()

    def light(self) -> Lighting:
        """Gives the lighting of the frame that has just begun."""
        return Lighting.of((self.frames - start, device, fault) for start, device, fault in self._light)

    def start_due(self) -> None:
        due = [each for each in self._waiting if each[0] <= self.frames]
        self._waiting = [each for each in self._waiting if each[0] > self.frames]
        for _, device, fault in due:
            self._start(device, fault)

    def clear(self) -> None:
        rig, now = self._rig, time.perf_counter()
        self._waiting.clear()
        self._light.clear()
        rig.stuck.record(now, {})
        rig.burnt_out.record(now, frozenset())
        for model in rig.cameras.values():
            model.clear_faults()
        for tunable in rig.filters.values():
            tunable.slowness = 1.0
        for axis in rig.axes.values():
            axis.slip_um, axis.jams = 0.0, False
        for port in rig.ports.values():
            port.faults = FaultSchedule()

    def _able(self, kind: str) -> Collection[str]:
        rig = self._rig
        if kind in ("lost_pulse", "doubled_pulse"):
            return rig.filters if rig.config.triggered else ()
        if kind in (*get_args(FrameFault), *get_args(CameraFault)):
            return rig.cameras
        whole_field = all(isinstance(each.optics, Renderer) for each in rig.cameras.values())
        return {
            "lamp_failure": rig.lamps,
            "lamp_change": rig.lamps,
            "room_light": ["room"],
            **dict.fromkeys(("shadow", "passing_shadow", "distance"), ["subject"] if whole_field else []),
            "stuck_shutter": [name for name, lamp in rig.lamps.items() if lamp.gate],
            "slow_filter": [each.name for each in rig.filters.values()],
            "lost_steps": rig.axes,
        }.get(kind, rig.ports)

    def _start(self, device: str, fault: Fault) -> None:
        rig, kind, now = self._rig, fault.kind, time.perf_counter()
        amount = _USUAL_AMOUNT.get(kind, FaultSchedule().seconds) if fault.amount is None else fault.amount
        if kind == "camera_reset" and fault.rate == 1:
            rig.cameras[device].resets += 1
        elif kind in get_args(FrameFault):
            rig.cameras[device].arm(fault)
        elif kind in get_args(CameraFault):
            rig.cameras[device].lasting[kind] = amount
        elif kind == "slow_filter":
            next(each for each in rig.filters.values() if each.name == device).slowness = amount
        elif kind == "lost_steps":
            rig.axes[device].slip_um = amount
        elif kind == "stuck_shutter":
            shutter = rig.lamps[device].gate or ""
            is_open = shutter in rig.open_shutters(now) if fault.amount is None else amount > 0
            rig.stuck.record(now, {**rig.stuck.latest, shutter: is_open})
        elif device not in rig.ports:
            rig.burnt_out.record(now, rig.burnt_out.latest | {device})
        elif fault.schedule is not None:
            rig.ports[device].faults = fault.schedule
        elif fault.rate < 1:
            rates = rig.ports[device].faults.rates.copy()
            rates[cast(FaultKind, kind)] = fault.rate
            rig.ports[device].faults = FaultSchedule(seed=fault.seed, rates=rates, seconds=amount)
        else:
            rig.ports[device].inject(cast(FaultKind, kind), amount)
