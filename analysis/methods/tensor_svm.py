"""`tensor-svm`: Tucker features of 3x3 patches, an RBF SVM, and an L1 active contour.

Its baselines classify each pixel's whole spectrum, or its principal components.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from sklearn.decomposition import PCA

from ...protocols.models.hyperparameters import MAX_FEATURES, PublishedHyperparameters
from ..estimators.hoda import Hoda
from ..estimators.spectra import CleanSpectra
from ..training.patches import Patch
from ..training.pixel_sample import PixelSample
from ..validation.model_selection import Fitted, Learned
from .pixels import PixelMethod, TrainingTask
from .published import TrainingSet, published_params

GFP_NM = (508.0, 510.0)
# Half of the paper's step.
GFP_REACH_NM = 1.0
# The contour's weight follows the size of the field. Islands under twice the weight in radius go.
CONTOUR_PER_FIELD = 150

COMPONENTS = 100


def _preprocessing(task: TrainingTask, **steps: object) -> tuple[PublishedHyperparameters, CleanSpectra]:
    """Gives hyperparameters with `tensor-svm`'s preprocessing, and that preprocessing as a transformer."""
    wavelengths = np.array(task.bands.wavelengths_nm or ())
    dropped = np.flatnonzero((np.abs(wavelengths[:, None] - GFP_NM) < GFP_REACH_NM).any(axis=1))
    params = published_params(task, spectral_median=True, dropped_nm=tuple(wavelengths[dropped]), **steps)
    return params, CleanSpectra(dropped=tuple(dropped.tolist()))


def _fit(task: TrainingTask) -> Fitted:
    contour_px = round(max(1, task.field_px / CONTOUR_PER_FIELD), 1)
    params, cleaner = _preprocessing(task, features="tensor", classifier="svm", contour_px=contour_px)

    def learn(patches: Sequence[Patch], pixels: PixelSample) -> Learned:
        training, hoda = TrainingSet(params, patches, pixels), Hoda(max_features=MAX_FEATURES)
        features = hoda.fit_transform(cleaner.fit_transform(training.neighbourhoods()), pixels.target)
        down, across, spectral = hoda.factors_
        arrays = {
            "band_weights": spectral.T @ cleaner.band_weights_,
            "patch_filters": np.einsum("ya,xb->abyx", down, across).reshape(-1, 3, 3),
        }
        return training.finish(features, arrays, alike=True)

    return task.validation.fit_with(learn, task.report)


TENSOR_SVM = PixelMethod(_fit)


def _fit_baseline(features: str, classifier: str, task: TrainingTask) -> Fitted:
    params, cleaner = _preprocessing(task, features=features, classifier=classifier)

    def learn(patches: Sequence[Patch], pixels: PixelSample) -> Learned:
        training = TrainingSet(params, patches, pixels)
        spectra = cleaner.fit_transform(training.spectra()).astype(float)
        axes = np.eye(spectra.shape[1])
        if features == "principal":
            pca = PCA(min(COMPONENTS, *spectra.shape), svd_solver="covariance_eigh")
            axes = np.asarray(pca.fit(spectra).components_)
        return training.finish(spectra @ axes.T, {"band_weights": axes @ cleaner.band_weights_}, alike=False)

    return task.validation.fit_with(learn, task.report)


SPECTRUM_SVM = PixelMethod(partial(_fit_baseline, "spectrum", "svm"))
SPECTRUM_KNN = PixelMethod(partial(_fit_baseline, "spectrum", "knn"))
PCA_KNN = PixelMethod(partial(_fit_baseline, "principal", "knn"))
