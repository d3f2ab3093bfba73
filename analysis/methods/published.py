"""Fits the published pixel methods: `tensor-svm` with its baselines, and `mrmr-knn`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn.decomposition import PCA

from ...pipeline.classification.bands import untransformed
from ...pipeline.classification.spectra import ROUGHNESS, glare_limit, sums_of
from ...protocols.errors import InputError
from ...protocols.models.hyperparameters import MAX_FEATURES, PublishedHyperparameters
from ...protocols.models.model import NOTES
from ..estimators.mrmr import Mrmr, binned, pairwise_information
from ..estimators.spectra import FEATURE_TYPES, CleanSpectra, SpectralFeatures
from ..estimators.svm import TunedSvm
from ..training.fitting import fit_screen
from ..training.patches import Patch, PixelSample
from ..validation.folds import balanced_sample
from ..validation.model_selection import Fitted, Learned
from .pixels import PixelMethod, TrainingTask

# Every one of these may cost each pixel of a map a distance.
CLASSIFIER_PIXELS = {"svm": 1500, "knn": 1000}
GFP_NM = (508.0, 510.0)
# Half of the paper's step.
GFP_REACH_NM = 1.0
# The contour's weight follows the size of the field. Islands under twice the weight in radius go.
CONTOUR_PER_FIELD = 150

COMPONENTS = 100
GLARE_PEAK_SHARE = 0.05
# The numbers of features whose accuracy is measured, of which the model keeps the paper's.
FEATURE_COUNTS, KEPT_FEATURES = (1, 2, 3, 5, 10, 20, 40), 20
# The picture of all pairs is thinned to this many features, and pixels.
PLOTTED_FEATURES, PLOTTED_PIXELS = 1024, 2000


@dataclass(frozen=True)
class TrainingSet:
    """The labelled pixels that a partial model may be fitted on."""

    params: PublishedHyperparameters
    patches: Sequence[Patch]
    pixels: PixelSample

    def spectra(self) -> np.ndarray:
        return untransformed(self.values(np.zeros(1, int))[:, 0, 0])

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
        screen = fit_screen(pixels, self.values(np.zeros(1, int))[:, 0, 0].T)
        everything = arrays | own | screen | {"feature_means": means, "feature_scales": scales}
        return params, {name: np.ascontiguousarray(each, np.float32) for name, each in everything.items()}

    def values(self, offsets: np.ndarray) -> np.ndarray:
        return pixel_values(self.patches, self.pixels, offsets)


def pixel_values(patches: Sequence[Patch], pixels: PixelSample, offsets: np.ndarray) -> np.ndarray:
    """Gives pixels, rows, columns, bands. The middle pixel stands in for a missing one, as in a map."""
    parts = []
    for number, patch in enumerate(patches):
        seen = patch.seen[len(patch.bands)]
        place = pixels.place[pixels.patch == number][:, None, None]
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


def _preprocessing(task: TrainingTask, **steps: object) -> tuple[PublishedHyperparameters, CleanSpectra]:
    """Gives hyperparameters with `tensor-svm`'s preprocessing, and that preprocessing as a transformer."""
    wavelengths = np.array(task.bands.wavelengths_nm or ())
    dropped = np.flatnonzero((np.abs(wavelengths[:, None] - GFP_NM) < GFP_REACH_NM).any(axis=1))
    params = published_params(task, spectral_median=True, dropped_nm=tuple(wavelengths[dropped]), **steps)
    return params, CleanSpectra(dropped=tuple(dropped.tolist()))


def _fit_tensor(task: TrainingTask) -> Fitted:
    """Fits `tensor-svm`: Tucker features of 3x3 patches, an RBF SVM, and an L1 active contour."""
    from ..estimators.hoda import Hoda

    contour_px = round(max(1, task.field_px / CONTOUR_PER_FIELD), 1)
    params, cleaner = _preprocessing(task, features="tensor", classifier="svm", contour_px=contour_px)

    def learn(patches: Sequence[Patch], pixels: PixelSample) -> Learned:
        training, hoda = TrainingSet(params, patches, pixels), Hoda(max_features=MAX_FEATURES)
        neighbourhoods = untransformed(training.values(np.arange(-1, 2)))
        features = hoda.fit_transform(cleaner.fit_transform(neighbourhoods), pixels.target)
        down, across, spectral = hoda.factors_
        arrays = {
            "band_weights": spectral.T @ cleaner.band_weights_,
            "patch_filters": np.einsum("ya,xb->abyx", down, across).reshape(-1, 3, 3),
        }
        return training.finish(features, arrays, alike=True)

    return task.validation.fit_with(learn, task.report)


TENSOR_SVM = PixelMethod(_fit_tensor)


def _fit_baseline(features: str, classifier: str, task: TrainingTask) -> Fitted:
    """Fits a baseline of `tensor-svm`, on each pixel's whole spectrum or its principal components."""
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


def _fit_mrmr(task: TrainingTask) -> Fitted:
    """Fits `mrmr-knn`: glare removal, four features a band, mRMR and k-NN."""
    params = published_params(task, features="mrmr", classifier="knn", glare_peak_share=GLARE_PEAK_SHARE)
    counts = FEATURE_COUNTS if task.validation.states_accuracy else (KEPT_FEATURES,)
    extractor, glare = SpectralFeatures(), []
    # By the identity of each fold's sample, which the validation keeps.
    selectors: dict[int, Mrmr] = {}
    plotted: dict[str, np.ndarray] = {}

    def learn(count: int, patches: Sequence[Patch], pixels: PixelSample) -> Learned:
        # Glare is found in each image alone, so every fold has the same.
        glare.extend(_glare(patch, params) for patch in patches[len(glare) :])
        clear = pixels.select(
            ~np.concatenate([each[pixels.place[pixels.patch == n]] for n, each in enumerate(glare)])
        )
        if set(clear.target) != set(pixels.target):
            raise InputError("Glare removal takes every pixel of a class for glare. Use another method.")
        training = TrainingSet(params, patches, clear)
        features = extractor.fit_transform(training.spectra())
        if id(pixels) not in selectors:
            selectors[id(pixels)] = Mrmr(max(counts)).fit(features, clear.target)
        plotted["features"] = features[:: len(features) // PLOTTED_PIXELS + 1]
        chosen = selectors[id(pixels)].ranking_[:count]
        arrays = {
            "band_weights": extractor.band_weights_[chosen],
            "moment_weights": extractor.moment_weights_[chosen],
        }
        return training.finish(features[:, chosen], arrays, alike=True)

    fitted = {}
    for done, count in enumerate(counts):
        fitted[count] = task.validation.fit_with(partial(learn, count), lambda part: None)
        task.report((done + 1) / len(counts))
    model, arrays, _ = fitted[KEPT_FEATURES]
    types, (*folds, final) = extractor.types_, selectors.values()
    ranked_types = np.array([types[each.ranking_[:KEPT_FEATURES]] for each in folds or [final]])
    curve = {m.features: (m.features, m.accuracy, *m.interval) for m, *_ in fitted.values() if m.interval}
    notes = {
        "feature_types": types,
        "relevance": final.relevance_,
        "redundancy": pairwise_information(
            binned(plotted["features"][:, :: -(-len(types) // PLOTTED_FEATURES)])
        ),
        "ranking": final.ranking_[:KEPT_FEATURES],
        "rank_frequency": np.eye(len(FEATURE_TYPES))[ranked_types].mean(axis=0),
    } | ({"accuracy_by_features": np.array(list(curve.values()))} if curve else {})
    return Fitted(model, arrays | {NOTES + name: each.astype(np.float32) for name, each in notes.items()})


def _glare(patch: Patch, params: PublishedHyperparameters) -> np.ndarray:
    bands = len(patch.bands)
    spectra = untransformed(patch.bands.reshape(bands, -1)).T
    roughness = sums_of(spectra, np.zeros((1, bands)))[ROUGHNESS]
    return roughness > glare_limit(roughness[patch.seen[bands].ravel()], params.glare_peak_share)


MRMR_KNN = PixelMethod(_fit_mrmr)
