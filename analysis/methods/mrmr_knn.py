"""`mrmr-knn`: glare removal, four features a band, mRMR and k-NN."""

from collections.abc import Sequence

import numpy as np

from ...pipeline.classification.bands import untransformed
from ...pipeline.classification.spectra import ROUGHNESS, glare_limit, sums_of
from ...protocols.errors import InputError
from ...protocols.models.hyperparameters import PublishedHyperparameters
from ...protocols.models.model import NOTES
from ..estimators.mrmr import Mrmr, binned, pairwise_information
from ..estimators.spectra import FEATURE_TYPES, SpectralFeatures
from ..training.patches import Patch
from ..training.pixel_sample import PixelSample
from ..validation.model_selection import Fitted, Learned
from .pixels import PixelMethod, TrainingTask
from .published import TrainingSet, published_params

GLARE_PEAK_SHARE = 0.05
# The picture of all pairs is thinned to this many features, and pixels.
PLOTTED_FEATURES, PLOTTED_PIXELS = 1024, 2000


def _fit(task: TrainingTask) -> Fitted:
    params = published_params(task, features="mrmr", classifier="knn", glare_peak_share=GLARE_PEAK_SHARE)
    extractor, glare = SpectralFeatures(), []
    selectors: list[Mrmr] = []
    plotted: dict[str, np.ndarray] = {}

    def learn(patches: Sequence[Patch], pixels: PixelSample) -> Learned:
        # Glare is found in each image alone, so every fold has the same.
        glare.extend(_glare(patch, params) for patch in patches[len(glare) :])
        clear = pixels.select(
            ~np.concatenate([each[pixels.place[pixels.patch == n]] for n, each in enumerate(glare)])
        )
        if set(clear.target) != set(pixels.target):
            raise InputError("Glare removal takes every pixel of a class for glare. Use another method.")
        training = TrainingSet(params, patches, clear)
        features = extractor.fit_transform(training.spectra())
        selectors.append(Mrmr().fit(features, clear.target))
        plotted["features"] = features[:: len(features) // PLOTTED_PIXELS + 1]
        chosen = selectors[-1].ranking_
        arrays = {
            "band_weights": extractor.band_weights_[chosen],
            "moment_weights": extractor.moment_weights_[chosen],
        }
        return training.finish(features[:, chosen], arrays, alike=True)

    model, arrays = task.validation.fit_with(learn, task.report)
    types, final = extractor.types_, selectors[-1]
    ranked_types = np.array([types[each.ranking_] for each in selectors[:-1] or selectors])
    notes = {
        "feature_types": types,
        "relevance": final.relevance_,
        "redundancy": pairwise_information(
            binned(plotted["features"][:, :: -(-len(types) // PLOTTED_FEATURES)])
        ),
        "ranking": final.ranking_,
        "rank_frequency": np.eye(len(FEATURE_TYPES))[ranked_types].mean(axis=0),
    }
    return Fitted(model, arrays | {NOTES + name: each.astype(np.float32) for name, each in notes.items()})


def _glare(patch: Patch, params: PublishedHyperparameters) -> np.ndarray:
    bands = len(patch.bands)
    spectra = untransformed(patch.bands.reshape(bands, -1)).T
    roughness = sums_of(spectra, np.zeros((1, bands)))[ROUGHNESS]
    return roughness > glare_limit(roughness[patch.seen[bands].ravel()], params.glare_peak_share)


MRMR_KNN = PixelMethod(_fit)
