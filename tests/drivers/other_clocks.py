"""Filter drivers that give their settling moment by some other clock."""

import time
from time import monotonic  # noqa: TID251

from bandloom.drivers.varispec import VariSpec


class Monotonic(VariSpec):
    def tune(self, wavelength_nm):
        wait = super().tune(wavelength_nm) - time.perf_counter()
        return monotonic() + max(wait, 0)


class Dated(VariSpec):
    def tune(self, wavelength_nm):
        super().tune(wavelength_nm)
        return time.time() + 0.05


class Duration(VariSpec):
    def tune(self, wavelength_nm):
        super().tune(wavelength_nm)
        return 0.05
