"""A bench's devices behind the real drivers, each connected when it is first used."""

import contextlib

import numpy as np

from bandloom.drivers.registry import connect
from bandloom.protocols.clock import sleep_until
from bandloom.protocols.plan import CameraSettings


class Connected(contextlib.ExitStack):
    def __init__(self, bench, rig=None):
        super().__init__()
        self.bench, self.rig = bench, rig or bench.rig()
        self._devices = {}

    def __getitem__(self, name):
        if name not in self._devices:
            rig = self.rig
            specs = {**rig.cameras, **rig.filters, **rig.controllers, **rig.lamps, **rig.stages}
            device = connect(name, specs.get(name, rig.holder))
            self._devices[name] = self.enter_context(contextlib.closing(device))
            if name in rig.cameras:
                device.configure(CameraSettings())
        return self._devices[name]

    def light(self, lamp, **wheels):
        for name, wheel in self.rig.wheels.items():
            self["shutters"].set_wheel(
                wheel.wheel, wheel.positions.index(wheels.get(name, wheel.positions[0]))
            )
        for name, spec in self.rig.lamps.items():
            self["shutters"].set_shutter(spec.shutter, name == lamp)

    def take(self, exposure_ms=10, nm=None, camera="camera"):
        if nm is not None:
            sleep_until(self[self.rig.cameras[camera].filter].tune(nm))
        self[camera].set_exposure(exposure_ms)
        self[camera].snap()
        return self[camera].read().astype(np.float32)

    def signal(self, target="subject", *arguments, **named):
        """A frame of the target, less a capped one."""
        self["holder"].present("cap")
        dark = self.take(*arguments, **named)
        self["holder"].present(target)
        return self.take(*arguments, **named) - dark

    def move(self, position_um):
        self["relay"].start_move(position_um)
        return self["relay"].finish_move()

    @property
    def last(self):
        return self.bench.exposures()[-1]
