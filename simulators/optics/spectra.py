"""Spectra of the lamps and the filters, all sampled on one grid of wavelengths."""

from dataclasses import dataclass

import numpy as np

GRID_NM = np.arange(350.0, 1101.0)

# Assumed: no catalogue head covers the range of the papers' instrument.
FILTER_RANGE_NM = (450.0, 950.0)
PASSBAND_FWHM_NM = 20.0
_PEAK_TRANSMISSION = ((450, 550, 650, 800, 950), (0.17, 0.29, 0.36, 0.42, 0.44))

# Centre in nm, and height over the continuum.
_XENON_LINES = (
    (467, 0.35), (764, 0.4), (823, 5.0), (828, 3.0), (835, 1.2), (882, 7.0),
    (895, 2.5), (905, 3.0), (916, 3.5), (980, 4.0), (992, 3.5),
)  # fmt: skip
# Mercury and argon. A rig file lists the strong lines, and a calibration must not trip over the others.
STRONG_LINES = (
    (404.66, 0.7), (435.83, 0.9), (546.07, 1.0), (696.54, 0.5), (763.51, 1.0), (811.53, 0.9), (912.3, 1.1),
    (965.78, 1.2),
)  # fmt: skip
_WEAK_LINES = ((576.96, 0.05), (579.07, 0.05), (738.4, 0.06), (842.46, 0.08))
_FLUORESCENT_TUBE_LINES = ((436, 6.0), (487, 3.0), (546, 14.0), (587, 3.0), (611, 12.0))


def passband(centre_nm: float, fwhm_nm: float = PASSBAND_FWHM_NM) -> np.ndarray:
    """Gives a Gaussian passband of height 1."""
    return np.exp(np.maximum(-4 * np.log(2) * ((GRID_NM - centre_nm) / fwhm_nm) ** 2, -60.0))


def filter_transmission(centre_nm: float, fwhm_nm: float = PASSBAND_FWHM_NM) -> np.ndarray:
    """Gives a tunable filter's transmission."""
    return passband(centre_nm, fwhm_nm) * np.interp(centre_nm, *_PEAK_TRANSMISSION)


def glass(low_nm: float, high_nm: float = 2000.0) -> np.ndarray:
    """An interference filter's transmission: steep edges, and a slight leak outside them."""
    return 1e-5 + 0.23 * (1 + np.tanh((GRID_NM - low_nm) / 2)) * (1 + np.tanh((high_nm - GRID_NM) / 2))


@dataclass(frozen=True, eq=False)
class Optic:
    """Something in the light's way. Those in a row multiply."""

    before: np.ndarray | float = 1.0
    """Transmission between the lamp and the subject."""
    after: np.ndarray | float = 1.0
    """Transmission between the subject and the sensor."""
    glare: float = 1.0
    """How much of the mirrored light passes, relative to diffuse light."""
    excites: bool = False
    """Without an excitation filter, a tissue's fluorescence counts as part of its reflectance."""

    def __mul__(self, other: "Optic") -> "Optic":
        return Optic(
            self.before * other.before,
            self.after * other.after,
            self.glare * other.glare,
            self.excites or other.excites,
        )


OPEN = Optic()


def _black_body(kelvin: float, unit_at_nm: float) -> np.ndarray:
    photons = GRID_NM**-4 / np.expm1(1.4388e7 / (GRID_NM * kelvin))
    return photons / np.interp(unit_at_nm, GRID_NM, photons)


def _lines(lines: tuple[tuple[float, float], ...], fwhm_nm: float = 5.0) -> np.ndarray:
    return np.sum([height * passband(centre, fwhm_nm) for centre, height in lines], axis=0)


@dataclass(frozen=True, eq=False)
class LightSource:
    """A light, and the pool that it throws on the field."""

    photons: np.ndarray
    """For each nm and ms, on the brightest pixel, from a perfect white and without a filter."""
    centre: tuple[float, float] = (0.5, 0.5)
    """x and y of the brightest place, as fractions of the field."""
    falloff: float = 0.0

    def pool(self, shape: tuple[int, int]) -> np.ndarray:
        """Relative brightness at each pixel."""
        x, y = (
            np.linspace(0, 1, count, dtype=np.float32) - at
            for count, at in zip(shape[::-1], self.centre, strict=True)
        )
        return 1 / (1 + self.falloff * (x[None, :] ** 2 + y[:, None] ** 2)) ** 2


XENON = LightSource(480 * _black_body(6000, 600) * (1 + _lines(_XENON_LINES)), (0.45, 0.46), 0.5)
HALOGEN = LightSource(1400 * _black_body(3100, 850), (0.57, 0.54), 0.6)
ROOM = LightSource(100 * (passband(570, 220) + _lines(_FLUORESCENT_TUBE_LINES)), (0.2, 0.0), 0.1)
LINE_LAMP = LightSource(600 * _lines(STRONG_LINES + _WEAK_LINES, 1.5), falloff=0.3)

SOURCE_CHANGE_NM = 800.0


def usual_source(wavelength_nm: float) -> LightSource:
    """The lamp that lights this band in the `lctf` rig."""
    return XENON if wavelength_nm <= SOURCE_CHANGE_NM else HALOGEN


@dataclass(frozen=True, eq=False)
class Beam:
    """One source's light on its way to a sensor. The optic's `after` includes the ms for which it shone."""

    source: LightSource
    optic: Optic

    @property
    def incident(self) -> np.ndarray:
        return self.source.photons * self.optic.before

    def times(self, factor: float) -> "Beam":
        return Beam(self.source, self.optic * Optic(after=factor))
