"""Any focus drive or linear stage that Micro-Manager drives, or one axis of an XY stage."""

from typing import Literal

from pydantic import PositiveFloat

from ...protocols.errors import DeviceError, InputError
from ...protocols.rig import StageSpec
from ..options import read_options
from ..stage import ForgetfulStage
from .core import DeviceType
from .device import DeviceSource, MicroManagerDevice

FINEST_UM = 0.001
UNSUPPORTED = "Unsupported device command"


class Options(DeviceSource):
    axis: Literal["x", "y"] | None = None
    """Of an XY stage."""
    tolerance_um: PositiveFloat = 0.5
    """How far from its target it may come to rest."""
    homes: bool = True
    """False for a stage that always knows its position, such as a piezo."""


class MicroManagerStage(ForgetfulStage, MicroManagerDevice):
    def __init__(self, name: str, spec: StageSpec) -> None:
        self._options = options = read_options(name, spec, Options)
        if spec.port or spec.serial_number:
            raise InputError(f"{name}: leave out port and serial_number: its .cfg connects it.")
        ForgetfulStage.__init__(self, name, spec, spec.um_per_step or FINEST_UM)
        MicroManagerDevice.__init__(self, name, options, "XYStage" if options.axis else "Focus")
        self._homes = options.homes
        self._tolerance_steps = self._steps(options.tolerance_um)
        with self._connecting():
            self._require_kind("stage", DeviceType.Stage, DeviceType.XYStage)
            if bool(options.axis) != (self._core.getDeviceType(self._label) == DeviceType.XYStage):
                raise InputError("options.axis is 'x' or 'y' for an XY stage, and left out for any other.")
            self.identity += f", axis {options.axis}" if options.axis else ""
            self._poll()
            if not options.homes:
                self._home()

    def _poll(self) -> tuple[int, bool]:
        with self._reporting("cannot read its position"):
            # In this order, or a move that ends in between would seem to have stopped short.
            moving = bool(self._core.deviceBusy(self._label))
            if axis := self._options.axis:
                return self._steps(self._core.getXYPosition(self._label)["xy".index(axis)]), moving
            return self._steps(self._core.getPosition(self._label)), moving

    def _load(self, steps: int) -> None:
        if self._options.axis:
            self._wait()  # A move names both axes, so the other must have arrived.

    def _run(self, steps: int) -> None:
        position_um = steps * self._um_per_step
        with self._reporting("cannot move"):
            if axis := self._options.axis:
                x, y = self._core.getXYPosition(self._label)
                self._core.setXYPosition(
                    self._label, *((position_um, y) if axis == "x" else (x, position_um))
                )
            else:
                self._core.setPosition(self._label, position_um)

    def _home(self) -> None:
        if self._homes:
            try:
                return super()._home()
            except DeviceError as error:
                if UNSUPPORTED not in str(error):
                    raise
                self._homes = False
        self._places = frozenset({self._wait().steps})

    def _seek(self) -> None:
        with self._reporting("cannot home; if it needs none, set options.homes to false"):
            self._core.home(self._label)

    def _brake(self) -> None:
        try:
            with self._reporting("cannot stop"):
                self._core.stop(self._label)
        except DeviceError:
            # Many adapters have no stop, and raise even at rest.
            if self._poll()[1]:
                raise
