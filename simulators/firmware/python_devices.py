"""The analogue output that dims a simulated lamp, as a pymmcore-plus Python device."""

from pymmcore_plus.experimental.unicore import GenericDevice

from ..link import Link

_FULL_VOLTS, _STEPS = 5.0, 4095


class BenchDimmer(GenericDevice):
    """A 12-bit, 0-5 V output with the property `Volts`. The bench keeps it, so it outlives its owner."""

    def __init__(self, port: int, lamp: str = "halogen") -> None:
        super().__init__()
        self._link = link = Link(lamp, int(port))

        def set_volts(_: object, volts: float) -> None:
            link.call("dim", lamp=lamp, level=round(float(volts) / _FULL_VOLTS * _STEPS) / _STEPS)

        self.register_property(
            "Volts",
            getter=lambda _: _FULL_VOLTS * link.call("dim", lamp=lamp, level=None),
            setter=set_volts,
            property_type=float,
            limits=(0.0, _FULL_VOLTS),
        )

    def shutdown(self) -> None:
        self._link.close()
