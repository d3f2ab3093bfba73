"""The default method: validation chooses among these hyperparameters, the first of equals."""

from functools import partial

from ...protocols.models.hyperparameters import MAX_FEATURES, Hyperparameters
from ..validation.model_selection import Fitted
from .pixels import PROVISIONAL, PixelMethod, TrainingTask

_LINEAR = Hyperparameters(
    projection="discriminant",
    max_features=MAX_FEATURES,
    gain_noise=0.02,
    keep_brightness=True,
    feature_smoothing_px=2,
    classifier="linear",
    levelled=True,
)
_ALL_LINEAR = tuple(
    _LINEAR.replace(keep_brightness=brightness, feature_smoothing_px=px, map_smoothing_px=1.5 * px)
    for brightness in (True, False)
    for px in (4, 0)
)
# Gently curved boundaries, which carry over to new subjects.
_CURVED = PROVISIONAL.replace(kernel_centres=96, map_smoothing_px=2)
# For classes that are made of many distinct, even regions.
_CLUSTERED = _CURVED.replace(
    max_features=MAX_FEATURES,
    whitening=0,
    gain_noise=0,
    feature_smoothing_px=3,
    kernel_gamma=1.5,
    kernel_centres=384,
    map_smoothing_px=12,
    levelled=False,
)
_ALL = (
    *_ALL_LINEAR,
    _CURVED,
    _CURVED.replace(feature_smoothing_px=0, map_smoothing_px=0),
    _CLUSTERED,
    _CLUSTERED.replace(map_smoothing_px=4),
    _CURVED.replace(keep_brightness=False),
)


def _choose(candidates: tuple[Hyperparameters, ...], task: TrainingTask) -> Fitted:
    return task.validation.fit(task.bands.band_count, candidates, task.report)


DEFAULT = PixelMethod(partial(_choose, _ALL), picks_bands=True)
LINEAR = PixelMethod(partial(_choose, _ALL_LINEAR), picks_bands=True)
