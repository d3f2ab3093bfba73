"""A study as a table of mean spectra, for band selection."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...protocols.errors import InputError
from ...store.labels import Labels, read_label_set
from ...store.tables.study import Entry, Study
from ..spectra import mean_spectra
from ..training.examples import Progress
from ..unmixing.consistency import check_same_bands
from .scans import check_scans, naming_row, open_scan
from .workers import workers


def class_spectra(study: Study, progress: Progress | None = None) -> tuple[list[Any], list[list[Any]]]:
    """The headings, and a row for each class of each scan. A validation cohort's subjects are left out."""
    kept_back = study.validation_subjects()
    entries = [entry for entry in study.entries if entry.subject not in kept_back]
    images = [scan.image for scan in check_scans(study)]
    first, files, rows = open_scan(study.entries[0], study.cube_options), [], []
    if (wavelengths := first.image.wavelengths_nm) is None:
        raise InputError(f"{first.name} has no wavelengths: give `wavelengths=`.")
    for entry in entries:
        with naming_row(entry):
            cube = open_scan(entry, study.cube_options)
            check_same_bands(first, cube)
            if not isinstance(entry.labels, Path):
                raise InputError("the labels must be a file.")
            files.append((entry.labels, cube.image.shape[1:]))
    marked = read_label_set(files, study.background, study.classes)
    calls = [(entry, study.cube_options, labels) for entry, labels in zip(entries, marked, strict=True)]
    with workers(study, None, None, images) as pool:
        for number, own in enumerate(pool.map(_rows, calls), 1):
            rows += own
            if progress:
                progress(number, len(entries), "Reading")
    return ["subject", "class", *wavelengths], rows


def _rows(entry: Entry, options: Mapping[str, Any], labels: Labels) -> list[list[Any]]:
    with naming_row(entry):
        spectra = mean_spectra(open_scan(entry, options), labels)
    return [[entry.subject, name, *spectrum.tolist()] for name, spectrum in spectra.items()]
