"""From a region's features to its verdict. Training and validation run these same steps."""

from collections.abc import Mapping

import numpy as np

from ...protocols.errors import InputError
from ...protocols.models.accuracy import chance_notes
from ...protocols.models.model import Model, RegionHeader
from ...protocols.models.regions import FEATURES, Verdict
from ..classification.inference import Arrays, to_probabilities
from .features import Features, lit_colours

# A feature this many times its training range outside that range is unfamiliar.
UNFAMILIAR_WIDTHS = 1.5
LEAST_LEAD = 1e-3


def region_header(model: Model) -> RegionHeader:
    if not isinstance(model.header, RegionHeader):
        raise InputError(
            "This model classifies pixels. For regions, train with `method='roi-lda'` or `method='roi-tree'`."
        )
    return model.header


def class_scores(rows: np.ndarray, arrays: Arrays) -> np.ndarray:
    """Gives each class's log likelihood for each row, but for a constant."""
    if "weights" in arrays:
        return (rows - arrays["centre"]) @ arrays["weights"].T + arrays["offsets"]
    # A split is a feature, a threshold, and the nodes for up to it and above it; a leaf's are negative.
    splits, nodes = arrays["splits"], np.zeros(len(rows), int)
    inner = np.flatnonzero(splits[:, 2] >= 0)
    if not (
        np.isin(splits[inner, 0], range(rows.shape[1])).all()
        and np.isin(splits[inner, 2:], range(len(splits))).all()
        and (splits[inner, 2:] > inner[:, None]).all()
    ):
        raise InputError("The model's tree is damaged. Copy it again, or train a new one.")
    while (going := np.flatnonzero(splits[nodes, 2] >= 0)).size:
        feature, threshold, below, above = splits[nodes[going]].T
        nodes[going] = np.where(
            rows[going, feature.astype(int)].astype(np.float32) <= threshold, below, above
        )
    return arrays["leaves"][nodes].astype(float)


def familiar(rows: np.ndarray, arrays: Arrays) -> np.ndarray:
    """Whether each feature of each row lies near its range in training; false for NaN."""
    low, high = arrays["range"]
    return np.abs(rows - (low + high) / 2) <= (0.5 + UNFAMILIAR_WIDTHS) * (high - low)


def classify_region(
    model: Model, region: str, images: Mapping[str, Features], subset: int | None = None
) -> Verdict:
    """Classifies a region by the model's chosen subset of modalities, or the one at position `subset`."""
    header = region_header(model)
    position = header.chosen if subset is None else subset
    wanted, arrays = header.subsets[position].features, model.checkpoint_arrays(position)
    colours, values = {image.name: image.colours for image in header.images}, []
    for image, feature in wanted:
        features = images.get(image, "was not imaged")
        if not isinstance(features, str) and lit_colours(features) != colours[image]:
            features = f"has true values in {', '.join(lit_colours(features))}, unlike the training scans"
        if isinstance(features, str):
            return Verdict(region=region, reason=f"in '{image}' it {features}")
        values.append(features[FEATURES.index(feature)])
    row = np.array([values])
    for (image, feature), known in zip(wanted, familiar(row, arrays)[0], strict=True):
        if not known:
            return Verdict(region=region, reason=f"in '{image}' its {feature} is unlike any in training")
    scores = class_scores(row, arrays)[0]
    best = int(scores.argmax())
    probabilities = to_probabilities(scores[:, None], model.arrays)[:, 0].tolist()
    return Verdict(
        region=region,
        class_name=header.class_names[best],
        value=header.classes[best],
        probabilities=dict(zip(header.class_names, probabilities, strict=True)),
        notes=chance_notes(header.accuracy, header.interval, len(header.classes)),
    )


def unless_guessed(verdict: Verdict) -> Verdict:
    """Withholds a class that is no likelier than the others, which validation scores as a guess."""
    chances = verdict.probabilities.values()
    if chances and max(chances) - min(chances) < LEAST_LEAD:
        return Verdict(region=verdict.region, reason="the model finds every class equally likely")
    return verdict
