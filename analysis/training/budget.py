"""Picks the bands that tell most for their time, and the order in which to take them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np

from ...protocols.data.image import ImageDescription
from ...protocols.errors import InputError
from ...protocols.plan import JOINED
from ..validation.folds import LEAST_SUBJECTS
from .fitting import shrunk
from .pixel_sample import Pixels

# An adaptive scan compares its maps after this many bands. Until the last, it holds every frame.
ROUNDS = (5, 8, 12, 18, 28)


@dataclass(frozen=True, slots=True)
class Budget:
    bands: int | None = None
    """At most this many; None for all."""
    adaptive: bool = False

    def __post_init__(self) -> None:
        if self.bands is not None and self.bands < 1:
            raise InputError(f"A budget needs at least one band, not {self.bands}.")

    def rounds(self, available: int) -> list[int]:
        """The number of bands taken by the end of each sweep."""
        total = min(available, self.bands or available)
        return [*(count for count in ROUNDS if self.adaptive and count < total), total]

    def check(self, images: Sequence[ImageDescription], subjects: int) -> None:
        if not self.adaptive:
            return
        if any(not each.band_by_band or each.name == JOINED or not each.wavelengths_nm for each in images):
            raise InputError(
                "An adaptive model needs cubes that one camera took band by band, at known wavelengths."
            )
        if len(rounds := self.rounds(images[0].shape[0])) < 3:
            raise InputError(
                f"A scan stops after {ROUNDS[1]} bands at the earliest, and this model has {rounds[-1]}."
            )
        if subjects < LEAST_SUBJECTS:
            raise InputError(
                f"When to stop is calibrated on held-out subjects, which takes {LEAST_SUBJECTS} or more, "
                f"not {subjects}. `bands_budget=` alone needs only one."
            )


def pick_bands(pixels: Pixels, costs_ms: np.ndarray, nm: np.ndarray, rounds: Sequence[int]) -> list[int]:
    """The bands' positions in the order of taking.

    Each round is one sweep, up and down in turn: steps stay short for registration and auto-exposure, and
    the lamp changes at most once a round.
    """
    everything = rounds[-1] == len(nm)
    ranked = _rank(pixels, costs_ms, [0, *rounds][-2] if everything else rounds[-1])
    ranked += sorted(set(range(len(nm))) - set(ranked))
    return [
        band
        for sweep, (start, end) in enumerate(pairwise([0, *rounds]))
        for band in sorted(ranked[start:end], key=nm.__getitem__, reverse=sweep % 2 == 1)
    ]


def _rank(pixels: Pixels, costs_ms: np.ndarray, count: int) -> list[int]:
    """Each next band adds most, for its time, to the log Mahalanobis distances between pairs of classes."""
    scatter = shrunk(pixels.within_classes)
    gaps = np.array([one - other for one, other in combinations(pixels.means, 2)])
    distances, ranked = np.zeros((len(gaps), 1)), []
    for _ in range(count):
        added = np.square(gaps) / np.maximum(scatter.diagonal(), 1e-12)
        worth = np.log1p(added / (1 + distances)).sum(axis=0) / costs_ms
        worth[ranked] = -np.inf
        ranked.append(best := int(worth.argmax()))
        distances += added[:, [best]]
        # What is left of each band, once the chosen one is known.
        share = scatter[best] / scatter[best, best]
        gaps, scatter = gaps - np.outer(gaps[:, best], share), scatter - np.outer(scatter[best], share)
    return ranked
