"""Calibrates, on held-out subjects, how little a map must change for an adaptive scan to stop."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from ...pipeline.classification.early_stop import map_change
from ...pipeline.classification.inference import best_class
from ...protocols.errors import InputError
from ...protocols.models.model import PartialModel, Stopping
from ..validation.folds import LEAST_SUBJECTS
from ..validation.held_out import Predictions

# Of balanced accuracy, against all the model's bands: on average, and for any one scan.
MOST_MEAN_LOSS, MOST_LOSS = 0.005, 0.02
# However well the few held-out subjects fared, a map that changes more has not settled.
MOST_CHANGE = 0.1

HeldOut = Mapping[int, Predictions]
"""By the number of the training cube."""


def calibrate_stopping(
    stops: Sequence[PartialModel], provisional: Sequence[HeldOut], full_size: Sequence[HeldOut]
) -> Stopping:
    """The loosest limit that, like every tighter one, would have cost the held-out scans next to nothing.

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
