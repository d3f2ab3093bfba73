"""What `tensor-svm` is compared with: each pixel's whole spectrum, or its principal components."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from sklearn.decomposition import PCA

from ...protocols.models.hyperparameters import PublishedHyperparameters
from ..training.patches import Patch
from ..training.pixel_sample import Pixels
from .pixels import Fitted, PixelMethod, TrainingTask
from .published import Fold, tensor_paper_steps

COMPONENTS = 100


def _fit(features: str, classifier: str, task: TrainingTask) -> Fitted:
    recipe, cleaner = tensor_paper_steps(task, features=features, classifier=classifier)

    def learn(
        patches: Sequence[Patch], pixels: Pixels
    ) -> tuple[PublishedHyperparameters, dict[str, np.ndarray]]:
        fold = Fold(recipe, patches, pixels)
        spectra = cleaner.fit_transform(fold.spectra()).astype(float)
        axes = np.eye(spectra.shape[1])
        if features == "principal":
            pca = PCA(min(COMPONENTS, *spectra.shape), svd_solver="covariance_eigh")
            axes = np.asarray(pca.fit(spectra).components_)
        return fold.finish(spectra @ axes.T, {"band_weights": axes @ cleaner.band_weights_}, alike=False)

    return Fitted(*task.validation.fit_with(learn, task.report))


SPECTRUM_SVM = PixelMethod(partial(_fit, "spectrum", "svm"))
SPECTRUM_KNN = PixelMethod(partial(_fit, "spectrum", "knn"))
PCA_KNN = PixelMethod(partial(_fit, "principal", "knn"))
