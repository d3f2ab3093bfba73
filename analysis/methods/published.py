"""What the published pixel methods share: their training pixels, their classifiers and their arrays."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...pipeline.classification.bands import untransformed
from ...protocols.errors import InputError
from ...protocols.models.hyperparameters import PublishedHyperparameters
from ..estimators.svm import TunedSvm
from ..training.fitting import fit_screen
from ..training.patches import Patch
from ..training.pixel_sample import PixelSample
from ..validation.folds import balanced_sample
from ..validation.model_selection import Learned
from .pixels import TrainingTask

# Every one of these may cost each pixel of a map a distance.
CLASSIFIER_PIXELS = {"svm": 1500, "knn": 1000}


@dataclass(frozen=True)
class TrainingSet:
    """The labelled pixels that a partial model may be fitted on."""

    params: PublishedHyperparameters
    patches: Sequence[Patch]
    pixels: PixelSample

    def neighbourhoods(self) -> np.ndarray:
        """Pixels, 3, 3, bands; the middle pixel stands in for a missing one, as it does in a map."""
        return untransformed(self._values(np.arange(-1, 2)))

    def spectra(self) -> np.ndarray:
        return untransformed(self._values(np.zeros(1, int))[:, 0, 0])

    def finish(self, features: np.ndarray, arrays: dict[str, np.ndarray], alike: bool) -> Learned:
        """Scales the features, each `alike` or all together, to a total variance of 1; then classifies."""
        pixels, params = self.pixels, self.params
        means, variances = features.mean(axis=0, dtype=float), features.var(axis=0, dtype=float)
        scales = np.sqrt(len(means) * (variances if alike else np.full(len(means), variances.mean()))) + 1e-12
        chosen = np.sort(balanced_sample(pixels.target, CLASSIFIER_PIXELS[params.classifier], 0))
        rows, target = (features[chosen] - means) / scales, pixels.target[chosen]
        if params.classifier == "svm":
            groups = pixels.subject if np.ptp(pixels.subject) else pixels.block
            svm = TunedSvm().fit(rows, target, groups[chosen])
            params, own = params.replace(svm_c=svm.best_params_["C"]), svm.arrays_
        else:
            # Votes are shares of a class's own pixels, so that a rare class is not outvoted.
            offsets = -np.log(np.bincount(target) / np.bincount(target).max())
            own = {"centres": rows, "centre_classes": target, "sharpness": [1], "class_offsets": offsets}
        arrays = {"moment_weights": np.zeros((len(arrays["band_weights"]), 2))} | arrays
        screen = fit_screen(pixels, self._values(np.zeros(1, int))[:, 0, 0].T)
        everything = arrays | own | screen | {"feature_means": means, "feature_scales": scales}
        return params, {name: np.ascontiguousarray(each, np.float32) for name, each in everything.items()}

    def _values(self, offsets: np.ndarray) -> np.ndarray:
        parts = []
        for number, patch in enumerate(self.patches):
            seen = patch.seen[len(patch.bands)]
            place = self.pixels.place[self.pixels.patch == number][:, None, None]
            rows, columns = place // seen.shape[1] + offsets[:, None], place % seen.shape[1] + offsets
            there = np.pad(seen, 1)[rows + 1, columns + 1]
            sources = np.where(there, rows * seen.shape[1] + columns, place)
            parts.append(np.moveaxis(patch.bands.reshape(len(patch.bands), -1).take(sources, axis=1), 0, -1))
        return np.concatenate(parts)


def published_params(task: TrainingTask, **steps: object) -> PublishedHyperparameters:
    if task.bands.band_count < 3:
        raise InputError(f"The published methods need at least 3 bands, not {task.bands.band_count}.")
    if task.preprocessing.transform != "log":
        raise InputError(
            "The published methods divide each spectrum by its total, which means nothing when so many "
            "values are negative. Use the default method."
        )
    return PublishedHyperparameters.model_validate(steps)
