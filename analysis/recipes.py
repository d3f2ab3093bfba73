"""The candidates that validation chooses from."""

from ..protocols.model import MAX_FEATURES, Recipe

_LINEAR = Recipe(
    projection="discriminant",
    max_features=MAX_FEATURES,
    keep_brightness=True,
    feature_smoothing_px=2,
    classifier="linear",
)
# Gently curved boundaries, which carry over to new subjects.
_CURVED = _LINEAR.replace(
    projection="principal",
    max_features=8,
    whitening=0.5,
    feature_smoothing_px=1,
    classifier="rbf",
    kernel_gamma=0.05,
    kernel_centres=96,
    map_smoothing_px=2,
)
# For classes that are made of many distinct, even regions.
_CLUSTERED = _CURVED.replace(
    max_features=16,
    whitening=0,
    feature_smoothing_px=3,
    kernel_gamma=1.5,
    kernel_centres=384,
    map_smoothing_px=12,
)
_ALL_LINEAR = tuple(
    _LINEAR.replace(keep_brightness=brightness, feature_smoothing_px=px)
    for brightness in (True, False)
    for px in (2, 6, 0)
)

# Each method's candidates for the final map. Of those that do equally well, the first wins.
METHODS = {
    "default": (
        _CURVED,
        _CURVED.replace(feature_smoothing_px=0, map_smoothing_px=0),
        _CLUSTERED,
        _CLUSTERED.replace(map_smoothing_px=4),
        _CLUSTERED.replace(feature_smoothing_px=1, kernel_gamma=0.3, kernel_centres=192, map_smoothing_px=2),
        _CURVED.replace(keep_brightness=False),
        *_ALL_LINEAR,
    ),
    "linear": _ALL_LINEAR,
}

PROVISIONAL = _CURVED.replace(kernel_centres=64, map_smoothing_px=1)
