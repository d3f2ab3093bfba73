"""Any single-axis stage that Micro-Manager drives."""

from pydantic import PositiveFloat

from ...protocols.errors import DeviceError, InputError
from ...protocols.rig import StageSpec
from ..options import read_options
from ..stage import ForgetfulStage
from .device import DeviceSource, MicroManagerDevice

FINEST_UM = 0.001


class Options(DeviceSource):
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
        MicroManagerDevice.__init__(self, name, options, "stage")
        self._tolerance_steps = self._steps(options.tolerance_um)
        with self._connecting():
            self._poll()
            if not options.homes:
                self._home()

    def _chosen_label(self) -> str:
        return self._core.getFocusDevice()

    def _poll(self) -> tuple[int, bool]:
        with self._reporting("cannot read its position"):
            # In this order, or a move that ends in between would seem to have stopped short.
            moving = bool(self._core.deviceBusy(self._label))
            return self._steps(self._core.getPosition(self._label)), moving

    def _run(self, steps: int) -> None:
        with self._reporting("cannot move"):
            self._core.setPosition(self._label, steps * self._um_per_step)

    def _home(self) -> None:
        if self._options.homes:
            super()._home()
        else:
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
