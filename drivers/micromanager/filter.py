"""A wavelength selector that Micro-Manager sets through one numeric property, such as a monochromator."""

import time

from pydantic import PositiveFloat

from ...protocols.errors import DeviceError, InputError
from ...protocols.rig import FilterSpec, Range
from ..options import read_options
from .device import DeviceSource, MicroManagerDevice

# The slowest liquid-crystal filter's, since an adapter's `Busy` may not cover the optics.
SETTLE_MS = 150.0


class Options(DeviceSource):
    property: str = "Wavelength"
    range_nm: Range | None = None
    """Left out, the property's limits."""
    nm_per_unit: PositiveFloat = 1.0
    tolerance_nm: PositiveFloat = 0.05
    """How far from a band it may read back."""


class MicroManagerFilter(MicroManagerDevice):
    def __init__(self, name: str, spec: FilterSpec) -> None:
        self._options = options = read_options(name, spec, Options)
        if spec.port or spec.serial_number:
            raise InputError(f"{name}: leave out port and serial_number: its .cfg connects it.")
        self.settle_ms = SETTLE_MS if spec.settle_ms is None else spec.settle_ms
        self._tuned_nm = 0.0
        super().__init__(name, options)
        with self._connecting():
            self._require(options.property)
            limits = self._limits(options.property)
            told = limits and (limits[0] * options.nm_per_unit, limits[1] * options.nm_per_unit)
            if not (range_nm := options.range_nm or told) or not 0 < range_nm[0] < range_nm[1]:
                raise InputError(f"give options.range_nm, lowest first: {options.property} does not tell it.")
            self.range_nm: tuple[float, float] = range_nm
            self.wavelength_nm()

    def tune(self, wavelength_nm: float) -> float:
        low, high = self.range_nm
        if not low <= wavelength_nm <= high:
            raise InputError(f"{self._name}: {wavelength_nm:g} nm is outside its range, {low:g}-{high:g} nm.")
        with self._moving("it does not tune"):
            self._set(self._options.property, wavelength_nm / self._options.nm_per_unit)
        self._tuned_nm, settled_at = wavelength_nm, time.perf_counter() + self.settle_ms / 1000
        if (actual := self.wavelength_nm()) != wavelength_nm:
            raise DeviceError(
                f"it is at {actual:g} nm, not {wavelength_nm:g} nm. If its steps are that coarse, "
                "raise options.tolerance_nm.",
                self._name,
            )
        return settled_at

    def wavelength_nm(self) -> float:
        """Gives the band that it was tuned to, while it is within its tolerance of that."""
        with self._reporting("cannot read its wavelength"):
            actual = float(self._get(self._options.property)) * self._options.nm_per_unit
        return self._tuned_nm if abs(actual - self._tuned_nm) <= self._options.tolerance_nm else actual
