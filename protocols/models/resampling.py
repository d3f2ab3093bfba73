"""Plans how a model's bands are interpolated from those of a finer, or slightly offset, grid."""

from bisect import bisect
from collections.abc import Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from ..data.image import ImageDescription

# Haemoglobin's peaks are some 20 nm wide, so nothing is made up from a band further away than this.
MOST_OFFSET_NM = 5.0
# Times the model's own step: a coarser grid has lost what the model may rest on.
WIDEST_GAP = 1.25


class Resampling(NamedTuple):
    image: ImageDescription
    """The image on the model's wavelengths, in the order in which their sources are taken."""
    sources: tuple[dict[int, float], ...]
    """For each of its bands: the bands that it is summed from, with their weights."""
    note: str


def plan_resampling(needed: Sequence[float], image: ImageDescription) -> Resampling | None:
    """Plans the interpolation of an image onto the needed wavelengths.

    None if the image has every wavelength already, or lacks one that cannot be interpolated.
    """
    present = sorted((nm, index) for index, nm in enumerate(image.wavelengths_nm or ()))
    if len(present) < 2 or len(needed) < 2:
        return None
    step, grid = median(b - a for a, b in pairwise(sorted(needed))), [nm for nm, _ in present]
    bands, offsets = list[tuple[float, dict[int, float]]](), []
    for nm in needed:
        above = min(max(bisect(grid, nm), 1), len(grid) - 1)
        (low, first), (high, second) = present[above - 1 : above + 1]
        offset, nearest = min((abs(nm - low), first), (abs(nm - high), second))
        if offset <= image.tolerance_nm:
            bands.append((nm, {nearest: 1.0}))
            continue
        # At either end the line through the last two bands is carried on, by up to half their gap.
        if offset > min(MOST_OFFSET_NM, (high - low) / 2) + 1e-6 or high - low > WIDEST_GAP * step:
            return None
        bands.append((nm, {first: (high - nm) / (high - low), second: (nm - low) / (high - low)}))
        offsets.append(offset)
    if not offsets:
        return None
    wavelengths, sources = zip(*sorted(bands, key=lambda band: max(band[1])), strict=True)
    shape = (len(needed), *image.shape[1:])
    return Resampling(
        image.replace(shape=shape, wavelengths_nm=wavelengths, white_reflectance=None, adaptive=False),
        sources,
        f"Resampled: {len(offsets)} of the model's {len(needed)} bands were interpolated, from bands up to "
        f"{max(offsets):.2g} nm away. Its stated accuracy was measured on its own bands.",
    )
