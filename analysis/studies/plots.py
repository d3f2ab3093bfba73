"""The report's plots, as SVG. Their text stays text, so that a browser sets any script and an editor can."""

import io
import warnings
from collections.abc import Mapping
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from ...protocols.errors import InputError
from ...protocols.models.model import Model
from ...store.files import new_path
from ..estimators.spectra import FEATURE_TYPES
from ..reports.picture import GREY, INK
from .results import Evaluation

# Okabe and Ito's palette.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#8C8C8C")
STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "bandloom",
    "text.parse_math": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}


def colour(position: int) -> str:
    return COLOURS[position % len(COLOURS)]


def draw_all(evaluation: Evaluation) -> dict[str, bytes]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # pyright: ignore[reportArgumentType]
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figures = {"roc": _roc(evaluation), "subjects": _subjects(evaluation)}
        if any(reading.spectra for reading in evaluation.readings):
            figures["spectra"] = _spectra(evaluation)
        for result in evaluation.results:
            if result.selection and not result.cohort:
                figures["selection"] = draw_selection(result.selection)
        return {name: _svg(figure) for name, figure in figures.items()}


def class_spectra(evaluation: Evaluation) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The bands, and for each class one mean spectrum a subject."""
    found: dict[int, dict[str, list[np.ndarray]]] = {}
    for entry, reading in zip(evaluation.study.entries, evaluation.readings, strict=True):
        for value, spectrum in reading.spectra.items():
            found.setdefault(value, {}).setdefault(entry.subject, []).append(spectrum)
    image, names = evaluation.scans[0].image, evaluation.results[0].classes
    return np.sort(image.wavelengths_nm or range(image.shape[0])), {
        names[value]: np.array([np.mean(own, axis=0) for own in found[value].values()])
        for value in sorted(found)
    }


def _roc(evaluation: Evaluation) -> Figure:
    figure = Figure(figsize=(4.8, 4.4))
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], ":", color=GREY, linewidth=1)
    for position, result in enumerate(evaluation.results):
        metrics, own = result.metrics, colour(position)
        label = f"{result.title} ({metrics.estimate('auc').value:.3f})"
        axes.plot(1 - metrics.roc[:, 1], metrics.roc[:, 0], color=own, label=label)
        axes.plot(1 - metrics.q_point.specificity, metrics.q_point.sensitivity, "o", color=own, mfc="white")
    axes.set(
        xlabel="1 \N{MINUS SIGN} specificity", ylabel="Sensitivity", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02)
    )
    axes.legend(loc="lower right", title="Method (AUC)", alignment="left")
    return figure


def _subjects(evaluation: Evaluation) -> Figure:
    figure, results = Figure(figsize=(4.8, 4.4)), evaluation.results
    for axes, name in zip(figure.subplots(2, sharex=True), ("sensitivity", "specificity"), strict=True):
        for position, result in enumerate(results):
            values, (mean, low, high) = result.metrics.by_subject[name], result.metrics.estimate(name)
            rows = position + np.linspace(-0.25, 0.25, len(values))
            axes.plot(values, rows, "o", color=colour(position), alpha=0.5, markersize=5, mew=0)
            axes.plot([low, high], [position] * 2, color=INK, linewidth=1.2)
            axes.plot(mean, position, "|", color=INK, markersize=12, mew=2)
        axes.set_yticks(range(len(results)), [result.title for result in results])
        axes.set_ylim(len(results) - 0.4, -0.6)
        axes.set_title(name.capitalize(), loc="left", fontsize=10, fontweight="bold")
        axes.grid(axis="x", color="#E4E8EC")
    return figure


def _spectra(evaluation: Evaluation) -> Figure:
    figure, image = Figure(figsize=(9.8, 3.4)), evaluation.scans[0].image
    axes, (bands, spectra), lines = figure.subplots(), class_spectra(evaluation), []
    for position, own in enumerate(spectra.values()):
        mean, deviation = own.mean(axis=0), own.std(axis=0, ddof=int(len(own) > 1))
        lines += axes.plot(bands, mean, color=colour(position), linestyle="-" if position < 8 else "--")
        axes.fill_between(bands, mean - deviation, mean + deviation, color=colour(position), alpha=0.15, lw=0)
    axes.set(xlabel="Wavelength (nm)" if image.wavelengths_nm else "Band", xmargin=0)
    axes.set_ylabel((image.mode or "value as stored").capitalize())
    names = [f"{name} (n = {len(own)})" for name, own in spectra.items()]
    figure.legend(lines, names, loc="outside right upper")
    return figure


def _svg(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
    return file.getvalue()


def draw_selection(notes: Mapping[str, np.ndarray]) -> Figure:
    """Plots mutual information with the class and between features, and each type's share of each rank."""
    panels = 3 + ("accuracy_by_features" in notes)
    figure = Figure(figsize=(16 * panels / 3, 4.8), layout="constrained")
    relevance, redundancy, ranks, *curve = figure.subplots(1, panels)
    for axes in curve:
        features, accuracy, low, high = notes["accuracy_by_features"].T
        axes.plot(features, accuracy, "o-")
        axes.fill_between(features, low, high, alpha=0.15)
        axes.set(xlabel="Number of features", ylabel="Balanced accuracy, held out, with 95 % interval")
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
    if "rank_frequency" not in model.notes:
        raise InputError(f"Only an mrmr-knn model has these plots; this one is {model.header.method}.")
    with new_path(Path(path)) as draft:
        draw_selection(model.notes).savefig(draft, format="png")
