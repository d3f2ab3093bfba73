"""The report's tables, for spreadsheets. Each row says whether it rests on simulated scans."""

from collections import Counter
from importlib.metadata import version
from typing import Any

from ...protocols.models.model import Bands
from .metrics import NAMES, RESAMPLES
from .plots import class_spectra
from .results import Evaluation, MethodResult

Rows = list[dict[str, Any]]
LIBRARIES = ("bandloom", "numpy", "scipy", "scikit-learn", "tensorly")


def all_tables(evaluation: Evaluation) -> dict[str, Rows]:
    by_method = {
        "methods": _methods,
        "subjects": Evaluation.subject_rows,
        "confusion": _confusion,
        "roc": _roc,
    }
    tables = {
        name: [
            {"method": result.method, "held_out": "cohort" if result.cohort else "folds", **row}
            for result in evaluation.results
            for row in rows(evaluation, result)
        ]
        for name, rows in by_method.items()
    }
    tables["spectra"] = _spectra(evaluation)
    if any(result.unit == "region" for result in evaluation.results):
        from ..regions.tables import region_tables

        tables |= region_tables(evaluation)
    mark = {"simulated": "yes" if evaluation.simulated else "no"}
    return {name: [row | mark for row in rows] for name, rows in tables.items() if rows} | {
        "scans": _scans(evaluation),
        "settings": [{"setting": name, "value": text} for name, text in settings(evaluation).items()],
    }


def settings(evaluation: Evaluation) -> dict[str, str]:
    """Lists the settings that a methods section must state."""
    study, scans, first = evaluation.study, evaluation.scans, evaluation.results[0]
    subjects, folds = sum(map(len, evaluation.folds)), len(evaluation.folds)
    scheme = "Leave one subject out" if folds == subjects else "Grouped by subject, stratified by class"
    cohort = (
        f" Then fitted on all {subjects}, and tested on a validation cohort of {len(evaluation.validation)}."
    )
    sizes = dict.fromkeys(f"{scan.image.shape[2]} x {scan.image.shape[1]}" for scan in scans)
    pixels = dict.fromkeys(
        "{:g} x {:g} \N{MICRO SIGN}m".format(*s.image.pixel_size_um[::-1])
        for s in scans
        if s.image.pixel_size_um
    )
    found = {
        "Data": f"{len(scans)} scans of {len(study.subjects)} subjects",
        "Simulated": f"{sum(scan.simulated for scan in scans)} of {len(scans)} scans" * evaluation.simulated,
        "Rig": ", ".join(dict.fromkeys(scan.rig for scan in scans if scan.rig)),
        "Bands": "; ".join(dict.fromkeys(Bands.of(scan.image).describe() for scan in scans)),
        "Image size": f"{', '.join(sizes)} pixels",
        "Pixel size": ", ".join(pixels),
        "Positive": ", ".join(first.classes[value] for value in first.positive),
        "Negative": ", ".join(name for value, name in first.classes.items() if value not in first.positive),
        "Unmarked pixels": "Not scored" if study.background is None else f"Class {study.background}",
        "Validation": f"{scheme}: {subjects} subjects, {folds} folds.{cohort * bool(evaluation.validation)} "
        "Scaling, selection, tuning and calibration were repeated without the held-out subjects.",
    }
    for result in evaluation.results:
        choices = Counter(result.choices).most_common()
        found[f"Method: {result.title}"] = "\n".join(
            text if result.cohort else f"In {count} of {len(result.choices)} folds: {text}"
            for text, count in choices
        )
    found |= {
        "Figures": "Means over subjects, each with its scans pooled; unclassified counts as wrong. "
        f"Intervals are the central 95 % of {RESAMPLES:,} resamples of the subjects, without refitting.",
        "Seed": str(evaluation.seed),
        "Software": ", ".join(f"{name} {version(name)}" for name in LIBRARIES),
    }
    return {name: text for name, text in found.items() if text}


def _methods(evaluation: Evaluation, result: MethodResult) -> Rows:
    metrics, row = result.metrics, {"unit": result.unit, "subjects": len(result.tested)}
    for name in NAMES:
        row |= zip((name, f"{name}_low", f"{name}_high"), metrics.estimate(name), strict=True)
        row |= {f"{name}_sd": metrics.deviation(name)}
    row |= {f"pooled_{name}": value for name, value in metrics.pooled.items()}
    return [row | {f"q_{name}": value for name, value in metrics.q_point._asdict().items()}]


def _confusion(evaluation: Evaluation, result: MethodResult) -> Rows:
    called = [*(f"called {name}" for name in result.classes.values()), "unclassified"]
    return [
        {"truth": name, **dict(zip(called, counts, strict=True))}
        for name, counts in zip(result.classes.values(), result.metrics.confusion.tolist(), strict=True)
    ]


def _roc(evaluation: Evaluation, result: MethodResult) -> Rows:
    names = result.metrics.q_point._fields
    return [dict(zip(names, point, strict=True)) for point in result.metrics.roc.tolist()]


def _spectra(evaluation: Evaluation) -> Rows:
    bands, spectra = class_spectra(evaluation)
    heading = "wavelength_nm" if evaluation.scans[0].image.wavelengths_nm else "band"
    return [
        {"class": name, "subjects": len(own), heading: band, "mean": values.mean()}
        | {"sd": values.std(ddof=1) if len(own) > 1 else None}
        for name, own in spectra.items()
        for band, values in zip(bands, own.T, strict=True)
    ]


def _scans(evaluation: Evaluation) -> Rows:
    folds = {subject: number for number, fold in enumerate(evaluation.folds, 1) for subject in fold}
    rows = []
    for entry, scan in zip(evaluation.study.entries, evaluation.scans, strict=True):
        fold = folds.get(entry.subject, "validation cohort")
        row = {"subject": evaluation.shown(entry.subject), "fold": fold}
        if not evaluation.anonymous:
            row |= {"site": entry.site, "repeat": entry.repeat, "scan": entry.scan_name}
        rows.append(row | {"diagnosis": entry.diagnosis, "simulated": "yes" if scan.simulated else "no"})
    return rows
