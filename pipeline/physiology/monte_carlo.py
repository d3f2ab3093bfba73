"""Makes the table of `transport.py`. Photons are traced once, and their paths weighted for each entry."""

import numpy as np

from ..compute.kernels import compiled
from .transport import TABLE, axis_values

INDEX = 1.44
ANISOTROPY = 0.8
PHOTONS = 100_000
# In transport mean free paths. In tissue, next to no light is left after this.
LONGEST_PATH = 3000.0


def log_reflectance_table(photons: int = PHOTONS) -> np.ndarray:
    depths, top_absorption, lower_ratio = axis_values()
    depths[0] = 1e-4  # A layer that only absorbs.
    above, whole = _trace(photons, depths, np.random.default_rng(0))
    entering = 1 - ((INDEX - 1) / (INDEX + 1)) ** 2
    planes = [
        np.exp(-np.outer(top_absorption, top / depth)) @ np.exp(-np.outer(whole - top, lower_ratio))
        for depth, top in zip(depths, above.T, strict=True)
    ]
    return np.log(np.maximum(np.array(planes) * entering / photons, 1e-12)).astype(np.float32)


@compiled()
def _trace(photons: int, depths: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Gives each returning photon's path above each depth, and its whole path."""
    above, whole, g = np.zeros((photons, len(depths))), np.zeros(photons), ANISOTROPY
    for photon in range(photons):
        z, down = 0.0, 1.0
        while whole[photon] < LONGEST_PATH:
            step = random.exponential(1 - g)
            surfaces = z + step * down < 0
            step = -z / down if surfaces else step
            end = 0.0 if surfaces else z + step * down
            upper, lower = min(z, end), max(z, end)
            for layer in range(len(depths) if upper < depths[-1] else 0):
                if upper < depths[layer]:
                    share = 1.0 if lower <= depths[layer] else (depths[layer] - upper) / (lower - upper)
                    above[photon, layer] += step * share
            z = end
            whole[photon] += step
            if not surfaces:
                # Henyey and Greenstein's phase function.
                turn = (1 + g * g - ((1 - g * g) / (1 - g + 2 * g * random.random())) ** 2) / (2 * g)
                sideways = np.sqrt(max((1 - turn * turn) * (1 - down * down), 0.0))
                down = down * turn + sideways * np.cos(np.pi * random.random())
            elif random.random() < _fresnel(-down):
                down = -down
            else:
                break
    returned = whole < LONGEST_PATH
    return above[returned], whole[returned]


@compiled()
def _fresnel(inside: float) -> float:
    """Gives the share that the surface turns back, from the cosine of the angle inside."""
    outside = np.sqrt(max(1 - INDEX**2 * (1 - inside**2), 0.0))
    across = (INDEX * inside - outside) / (INDEX * inside + outside)
    along = (INDEX * outside - inside) / (INDEX * outside + inside)
    return (across**2 + along**2) / 2


if __name__ == "__main__":
    np.save(TABLE, log_reflectance_table())
