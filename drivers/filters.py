"""What the drivers of tunable filters share."""

from collections.abc import Sequence

from ..protocols.errors import DeviceError, InputError
from .serial.link import SerialDevice

TRIGGER_LATENCY_SECONDS = 0.002
# Filters report two or three decimals.
READ_BACK_NM = 0.006


class Filter(SerialDevice):
    range_nm: tuple[float, float]
    settle_ms: float
    table_size = 1
    """More only for one that steps on a trigger."""

    @property
    def settle_s(self) -> float:
        """The time from a trigger pulse until the filter has settled."""
        return self.settle_ms / 1000 + TRIGGER_LATENCY_SECONDS

    @property
    def _span(self) -> str:
        return "{:g}-{:g} nm".format(*self.range_nm)

    def _check_bands(self, wavelengths_nm: Sequence[float]) -> None:
        if not 1 <= len(wavelengths_nm) <= self.table_size:
            raise InputError(
                f"{self._name}: its table takes 1 to {self.table_size} bands, not {len(wavelengths_nm)}."
            )
        for wavelength_nm in wavelengths_nm:
            if not self.range_nm[0] <= wavelength_nm <= self.range_nm[1]:
                raise InputError(f"{self._name}: {wavelength_nm:g} nm is outside its range, {self._span}.")

    def _confirm(self, actual_nm: float, wanted_nm: float) -> None:
        if abs(actual_nm - wanted_nm) > READ_BACK_NM:
            raise DeviceError(
                f"it is at {actual_nm:g} nm, not {wanted_nm:g} nm. Check its power and its trigger input.",
                self._name,
            )
