"""Picks the bands that tell most for their time, their order, and when an adaptive scan may stop."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np

from ...pipeline.classification.accumulators import map_change
from ...pipeline.classification.inference import best_class
from ...protocols.data.image import ImageDescription
from ...protocols.errors import InputError
from ...protocols.models.model import PartialModel, Stopping
from ...protocols.plan import JOINED
from ..validation.folds import LEAST_SUBJECTS
from ..validation.held_out import Predictions
from .fitting import shrunk
from .patches import PixelSample

# An adaptive scan compares its maps after this many bands. Until the last, it holds every frame.
ROUNDS = (5, 8, 12, 18, 28)

# Of balanced accuracy, against all the model's bands: on average, and for any one scan.
MOST_MEAN_LOSS, MOST_LOSS = 0.005, 0.02
# However well the few held-out subjects fared, a map that changes more has not settled.
MOST_CHANGE = 0.1

HeldOut = Mapping[int, Predictions]
"""By the number of the training cube."""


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


def pick_bands(pixels: PixelSample, costs_ms: np.ndarray, nm: np.ndarray, rounds: Sequence[int]) -> list[int]:
    """Picks bands, and gives their positions in the order of taking.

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


def _rank(pixels: PixelSample, costs_ms: np.ndarray, count: int) -> list[int]:
    """Ranks bands greedily.

    Each next band adds most, for its time, to the log Mahalanobis distances between pairs of classes.
    """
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


def calibrate_stopping(
    stops: Sequence[PartialModel], provisional: Sequence[HeldOut], full_size: Sequence[HeldOut]
) -> Stopping:
    """Finds the loosest limit that, like all tighter ones, would have cost held-out scans next to nothing.

    `provisional` starts one round before the first stop, and `full_size` ends with the final map.
    """
    cubes = sorted(set.intersection(*(set(each) for each in (*provisional, *full_size))))
    if len(cubes) < LEAST_SUBJECTS:
        raise InputError(
            f"The rule for stopping is calibrated on held-out scans, and only {len(cubes)} could be held out "
            f"where {LEAST_SUBJECTS} are needed. Each class must be in two subjects or more."
        )
    changes = np.array([[_change(one[n], other[n]) for one, other in pairwise(provisional)] for n in cubes])
    accuracies = np.array([[np.nanmean(each[n].recalls()) for each in full_size] for n in cubes])
    losses = accuracies[:, -1:] - accuracies
    limit = None
    for candidate in np.unique(np.minimum(changes, MOST_CHANGE)).tolist():
        stopped = np.column_stack([changes <= candidate, np.ones(len(cubes), bool)]).argmax(axis=1)
        lost = losses[np.arange(len(cubes)), stopped]
        if lost.mean() > MOST_MEAN_LOSS or lost.max() > MOST_LOSS:
            break
        limit = candidate if (changes <= candidate).any() else None
    return Stopping(stops=tuple(stops), most_change=limit, scans=len(cubes))


def _change(before: Predictions, after: Predictions) -> float:
    first, second = ((best_class(each.scores) + 1) * each.valid for each in (before, after))
    return map_change(first, second, after.weight)
