"""A pymmcore-plus analogue output that dims a simulated bench's halogen lamp."""

from ..link import Link
from .python_devices import AnalogueOutput

_FULL_VOLTS = 5.0


class BenchDimmer(AnalogueOutput):
    """The voltage is the bench's, so it holds when its owner dies."""

    def __init__(self, port: int, lamp: str = "halogen") -> None:
        self._lamp, self._link = lamp, Link(lamp, int(port))
        super().__init__()

    def shutdown(self) -> None:
        self._link.close()

    def get_volts(self) -> float:
        return _FULL_VOLTS * self._link.call("dim", lamp=self._lamp, level=None)

    def set_volts(self, volts: float) -> None:
        self._link.call("dim", lamp=self._lamp, level=volts / _FULL_VOLTS)
