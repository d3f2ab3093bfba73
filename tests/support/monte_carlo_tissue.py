"""Monte Carlo tissue with known oxygen saturation, and the usual ways to estimate it.

Of `physiology` it uses the published absorption coefficients alone. It has its own photons, phase function
and index, and seven layers, each with its own scattering, blood and vessels.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import special

from bandloom.pipeline.physiology.tissue import DEOXY, FAT, NM, OXY, WATER

BANDS_NM = np.arange(460.0, 901, 10)
TONES = {"no melanin": (0.0, 0.0), "light": (0.01, 0.08), "dark": (0.15, 0.35)}
# Depths in transport mean free paths. A photon's path is recorded between each two.
EDGES = np.r_[0, np.geomspace(0.02, 60, 39), 1e9]
# The share of a beam that a cylinder absorbs, by its diameter in absorption lengths.
DIAMETERS = np.geomspace(1e-5, 20, 2000)
CAUGHT = np.pi / 2 * (special.i1(DIAMETERS) - special.modstruve(1, DIAMETERS))


@dataclass(frozen=True)
class Anatomy:
    index: float
    anisotropy: float
    isotropic_share: float
    layers: tuple
    """Thickness in um, then relative melanin, blood, vessel radius, scattering and water, and fat."""


# The model's settings were chosen on the first two.
TUNING = Anatomy(1.4, 0.75, 0.0, (
    (15, 0, 0, 1, 1.5, 0.2, 0), (60, 1, 0, 1, 1.3, 0.6, 0), (200, 0, 0.8, 0.5, 1, 1, 0),
    (100, 0, 1.8, 1, 1, 1, 0), (1200, 0, 0.8, 1, 0.9, 1, 0), (200, 0, 2, 2, 0.9, 1, 0),
    (1e9, 0, 1, 2, 0.6, 0.5, 0.6),
))  # fmt: skip
THICK_SKIN = Anatomy(1.37, 0.9, 0.03, (
    (20, 0.2, 0, 1, 1.8, 0.1, 0.1), (55, 0.6, 0, 1, 1.2, 0.5, 0), (15, 3, 0, 1, 1.2, 0.8, 0),
    (150, 0, 1.2, 0.4, 1.1, 0.9, 0), (120, 0, 1.6, 1.2, 1, 1, 0), (1500, 0, 0.7, 1.6, 0.8, 1.1, 0.05),
    (1e9, 0, 1.2, 2.5, 0.5, 0.3, 0.7),
))  # fmt: skip
HELD_OUT = Anatomy(1.38, 0.85, 0.02, (
    (12, 0.3, 0, 1, 1.6, 0.15, 0.1), (38, 0.7, 0, 1, 1.1, 0.6, 0), (12, 2.5, 0, 1, 1.1, 0.8, 0),
    (120, 0, 1, 0.5, 1.2, 0.9, 0), (150, 0, 1.5, 0.9, 1, 1, 0), (900, 0, 0.9, 1.4, 0.85, 1, 0.05),
    (1e9, 0, 1.5, 2, 0.4, 1.1, 0.1),
))  # fmt: skip


@cache
def paths(anatomy, photons=4000):
    """The path of each photon that returns, in each slab of `EDGES`."""
    random, g, n = np.random.default_rng(7), anatomy.anisotropy, anatomy.index
    travelled, returned = np.zeros((photons, len(EDGES) - 1)), np.zeros(photons, bool)
    alive, z, cosine = np.arange(photons), np.zeros(photons), np.ones(photons)
    free_path = 1 - g * (1 - anatomy.isotropic_share)
    for _ in range(int(400 / free_path)):
        end = z + cosine * random.exponential(free_path, len(z))
        out = end < 0
        end[out] = 0
        travelled[alive] += np.diff(
            np.clip(EDGES, np.minimum(z, end)[:, None], np.maximum(z, end)[:, None])
        ) / (np.abs(cosine[:, None]) + 1e-12)
        incident = np.arccos(np.abs(cosine).clip(0, 1 - 1e-9))
        refracted = np.arcsin(np.minimum(n * np.sin(incident), 1))
        less, more = incident - refracted, incident + refracted
        fresnel = ((np.sin(less) / np.sin(more)) ** 2 + (np.tan(less) / np.tan(more)) ** 2) / 2
        leaves = out & (random.random(len(z)) > fresnel)
        even = random.uniform(-1, 1, len(z))
        turn = (1 + g**2 - ((1 - g**2) / (1 + g * even)) ** 2) / (2 * g)
        turn = np.where(random.random(len(z)) < anatomy.isotropic_share, even, turn)
        swing = np.sqrt(np.abs((1 - turn**2) * (1 - cosine**2))) * np.cos(random.uniform(0, np.pi, len(z)))
        cosine = np.where(out, -cosine, cosine * turn + swing)
        returned[alive[leaves]] = True
        alive, z, cosine = alive[~leaves], end[~leaves], cosine[~leaves]
    return travelled[returned].astype(np.float32), (1 - ((n - 1) / (n + 1)) ** 2) / photons


@cache
def sites(anatomy, tone, count, seed=0):
    """The true values of some sites, and their diffuse reflectance at `NM`."""
    random = np.random.default_rng([seed, list(TONES).index(tone), round(100 * anatomy.index)])
    truth = {
        "sto2": random.uniform(0.05, 1, count),
        "blood": random.uniform(0.005, 0.08, count),
        "melanin": random.uniform(*TONES[tone], count),
        "scattering": random.uniform(20, 60, count),
        "water": random.uniform(0.5, 0.8, count),
    }
    spectra = [_spectrum(anatomy, random, *site) for site in zip(*truth.values(), strict=True)]
    return truth, np.array(spectra)


def _spectrum(anatomy, random, sto2, blood, melanin, scattering, water):
    um, pigment, perfusion, radius, turbidity, wet, fat = np.array(anatomy.layers).T[..., None]
    um, perfusion, turbidity = (
        each * random.lognormal(0, 0.2, um.shape) for each in (um, perfusion, turbidity)
    )
    # Arterioles and venules lie either side of the mean. Each is a cylinder, lit from the side.
    apart, vessel_cm = min(0.15, sto2, 1 - sto2), radius * random.uniform(3e-4, 25e-4)
    absorption = 0.244 + 85.3 * np.exp(-(NM - 154) / 66.2) * random.uniform(0.3, 1)
    absorption = absorption + pigment * melanin * 6.6e11 * NM**-3.33 + wet * water * WATER + fat * FAT
    for saturation in (sto2 - apart, sto2 + apart):
        whole = saturation * OXY + (1 - saturation) * DEOXY
        across = 2 * whole * vessel_cm
        caught = np.interp(across, DIAMETERS, CAUGHT)
        absorption = absorption + perfusion * blood / 2 * whole * caught / (np.pi / 4 * across)
    reduced = (
        turbidity * scattering * (NM / 500) ** -(random.uniform(0.9, 1.7) + random.normal(0, 0.15, um.shape))
    )
    depths, absorbed = (
        np.vstack([0 * NM, np.cumsum(um * 1e-4 * each, 0)]).T for each in (reduced, absorption)
    )
    slabs = np.diff([np.interp(EDGES, *pair) for pair in zip(depths, absorbed, strict=True)])
    slabs /= np.diff(EDGES)
    slabs[:, -1] = (absorption / reduced)[-1]
    travelled, weight = paths(anatomy)
    return weight * np.exp(-np.minimum(slabs.astype(np.float32) @ travelled.T, 50)).sum(1)


def passband(bands_nm, width_nm):
    weights = np.exp(-4 * np.log(2) * ((NM[:, None] - bands_nm) / width_nm) ** 2)
    return weights / weights.sum(0)


def measured(spectra, bands_nm=BANDS_NM, width_nm=10, noise=0.01, seed=0):
    """Sites by bands, with noise, a gain of 0.7 to 1.1 and up to 0.03 of surface reflection."""
    random, column = np.random.default_rng(seed), (len(spectra), 1)
    seen = (spectra @ passband(bands_nm, width_nm) + random.uniform(0, 0.03, column)) * random.uniform(
        0.7, 1.1, column
    )
    return (seen * random.normal(1, noise, seen.shape)).astype(np.float32)


def beer_lambert(seen):
    """Least squares with melanin and an offset, in each of many ranges: ranges by sites."""
    basis = passband(BANDS_NM, 10).T @ np.column_stack([OXY, DEOXY, (NM / 500) ** -3.33, NM**0])
    ranges = [(low, high) for low in (460, 500, 510, 520, 530) for high in (580, 590, 600, 620, 700, 900)]
    found = []
    for low, high in [*ranges, (600, 900), (650, 900)]:
        inside = (low <= BANDS_NM) & (high >= BANDS_NM)
        oxy, deoxy, *_ = np.linalg.lstsq(basis[inside], -np.log(seen[:, inside]).T)[0]
        found.append((oxy / (oxy + deoxy)).clip(0, 1))
    return np.array(found)


def scores(sto2, sd, truth, seen):
    """Errors in points, on the sites that have a value. Beer-Lambert gets its best range for those sites."""
    told = np.isfinite(sto2)
    errors = (sto2 - truth)[told]
    return {
        "share": told.mean(),
        "error": 100 * np.abs(errors).mean(),
        "spread": 100 * np.abs(errors).std() / np.sqrt(told.sum()),
        "bias": 100 * errors.mean(),
        "beer_lambert": 100 * np.abs(beer_lambert(seen) - truth)[:, told].mean(1).min(),
        "within_one": (np.abs(errors) <= sd[told]).mean(),
        "within_two": (np.abs(errors) <= 2 * sd[told]).mean(),
    }


def nist_people(path):
    """Each person's mean spectrum at `NM`."""
    table = np.genfromtxt(path, delimiter=",", skip_header=8, encoding="latin1")[:, :401]
    return np.array([np.interp(NM, table[:, 0], person) for person in table[:, 4::4].T])
