"""Why an `mrmr-knn` model chose its features, as a picture."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from ...protocols.errors import InputError
from ...protocols.models.model import Model
from ...store.files import new_path
from ..estimators.spectra import FEATURE_TYPES


def draw_selection(model: Model) -> Figure:
    """Mutual information with the class and between features, and how often each type took each rank."""
    notes = model.notes
    if "rank_frequency" not in notes:
        raise InputError(f"Only an mrmr-knn model has these plots; this one is {model.header.method}.")
    figure = Figure(figsize=(16, 4.8), layout="constrained")
    relevance, redundancy, ranks = figure.subplots(1, 3)
    count, frequency = len(notes["relevance"]), notes["rank_frequency"]
    for kind, name in enumerate(FEATURE_TYPES):
        own = np.flatnonzero(notes["feature_types"] == kind)
        relevance.plot(own, notes["relevance"][own], ".", color=f"C{kind}")
        below = frequency[:, :kind].sum(axis=1)
        ranks.bar(
            np.arange(len(frequency)) + 1, frequency[:, kind], bottom=below, color=f"C{kind}", label=name
        )
    relevance.set(xlabel="Feature", ylabel="Mutual information with the class (nats)")
    image = redundancy.imshow(notes["redundancy"], origin="lower", extent=(0, count, 0, count))
    redundancy.set(xlabel="Feature", ylabel="Feature")
    figure.colorbar(image, label="Mutual information (nats)")
    ranks.set(xlabel="Rank", ylabel="Share of the folds", xticks=range(1, len(frequency) + 1, 2))
    figure.legend(loc="outside right upper")
    return figure


def save_selection(model: Model, path: Path | str) -> None:
    figure = draw_selection(model)
    with new_path(Path(path)) as draft:
        figure.savefig(draft, format="png")
