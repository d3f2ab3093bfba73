"""`tensor-svm`: Tucker features of 3x3 patches, an RBF SVM, and an L1 active contour."""

from collections.abc import Sequence

import numpy as np

from ...protocols.models.hyperparameters import MAX_FEATURES, PublishedHyperparameters
from ..estimators.hoda import Hoda
from ..training.patches import Patch
from ..training.pixel_sample import Pixels
from .pixels import Fitted, PixelMethod, TrainingTask
from .published import Fold, tensor_paper_steps

# The contour's weight follows the size of the field. Islands under twice the weight in radius go.
CONTOUR_PER_FIELD = 150


def _fit(task: TrainingTask) -> Fitted:
    contour_px = round(max(1, task.field_px / CONTOUR_PER_FIELD), 1)
    recipe, cleaner = tensor_paper_steps(task, features="tensor", classifier="svm", contour_px=contour_px)

    def learn(
        patches: Sequence[Patch], pixels: Pixels
    ) -> tuple[PublishedHyperparameters, dict[str, np.ndarray]]:
        fold, hoda = Fold(recipe, patches, pixels), Hoda(max_features=MAX_FEATURES)
        features = hoda.fit_transform(cleaner.fit_transform(fold.neighbourhoods()), pixels.target)
        down, across, spectral = hoda.factors_
        arrays = {
            "band_weights": spectral.T @ cleaner.band_weights_,
            "patch_filters": np.einsum("ya,xb->abyx", down, across).reshape(-1, 3, 3),
        }
        return fold.finish(features, arrays, alike=True)

    return Fitted(*task.validation.fit_with(learn, task.report))


TENSOR_SVM = PixelMethod(_fit)
