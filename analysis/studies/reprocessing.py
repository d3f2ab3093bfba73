"""Goes through every scan of a study: to classify it, to convert it, or for its classes' mean spectra."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...protocols.errors import BandloomError, InputError
from ...protocols.models.model import Model
from ...store.files import check_folder
from ...store.formats.export import check_cube_path
from ...store.formats.maps import write_map
from ...store.labels import Labels, read_label_set
from ...store.model import load_model
from ...store.tables.study import Entry, Study, read_study
from ...store.tables.table import write_csv
from .. import apply
from ..cubes import Progress
from ..reports import exports
from ..reports.exports import mean_spectra
from ..unmixing.consistency import check_same_bands
from .scans import check_scans, facts_of, naming_row, open_scan
from .workers import workers

TABLE = "study.csv"


@dataclass(frozen=True)
class Reprocessed:
    table: Path
    """The study again, with what was written."""
    files: list[Path]
    failures: list[str]


def reprocess(
    study: Study | str | Path,
    out: str | Path,
    *,
    model: Model | str | Path | None = None,
    ending: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    anonymous: bool = False,
    progress: Progress | None = None,
) -> Reprocessed:
    """Writes a map or a calibrated cube for each scan of a study. A bad scan stops no other.

    Args:
        study: A study, or the path of its table.
        out: A folder for the files and their table.
        model: A model or its file, for maps.
        ending: For cubes instead, their format, such as "hdr" or "ome.tif".
        jobs: How many local processes work at once.
        scheduler: The address of a Dask scheduler, in place of local processes.
        anonymous: Leave out who, where and when.
        progress: Is told how much is done, out of how much, and what is being done.
    """
    study = study if isinstance(study, Study) else read_study(study)
    model = load_model(model) if isinstance(model, str | Path) else model
    if (model is None) == (ending is None):
        raise InputError("Give either `model=`, for maps, or `ending=`, for calibrated and registered cubes.")
    out, suffix = Path(out).absolute(), "-map.tif" if ending is None else f".{ending.lstrip('.')}"
    check_folder(out)
    if not re.fullmatch(r"[\w.-]+", suffix):
        raise InputError(f"`ending=` is an ending, such as hdr or ome.tif, not '{ending}'.")
    if ending is not None:
        check_cube_path(out.with_name(f"{out.name}-cube{suffix}"))
    rows, calls, images, subjects = [], [], [], study.subjects
    for number, entry in enumerate(study.entries, 1):
        with naming_row(entry):
            facts = facts_of(entry, open_scan(entry, study.cube_options))
            if model:
                model.header.check_fits(facts.image)
        subject = f"Subject {subjects.index(entry.subject) + 1}" if anonymous else entry.subject
        own = {} if anonymous else {"site": entry.site, "repeat": entry.repeat}
        name = (
            re.sub(r"\W+", "-", " ".join([f"{number:03}", subject, *own.values()]))[:60].rstrip("-") + suffix
        )
        files = {"scan": entry.scan_name, "labels": entry.labels if isinstance(entry.labels, Path) else ""}
        rows.append(
            {"subject": subject, **own, **({} if anonymous else files), "map" if model else "scan": name}
            | {"diagnosis": entry.diagnosis, "cohort": entry.cohort}
            | {"acquisition": entry.acquisition if model and not anonymous else ""}
            | {"simulated": "yes" if facts.simulated else "no", "renamed": "yes" if entry.renamed else "no"}
        )
        images.append(facts.image)
        calls.append((entry, study.cube_options, model, out / name, anonymous))
    written, failures = [], []
    with workers(study, jobs, scheduler, images) as pool:
        out.mkdir(exist_ok=True)
        for row, call, failure in zip(rows, calls, pool.map(_write, calls), strict=True):
            if failure:
                failures.append(failure)
                row["map" if model else "scan"] = ""
            else:
                written.append(call[3])
            if progress:
                progress(len(written) + len(failures), len(rows), "Reprocessing")
    write_csv(out / TABLE, list(rows[0]), (list(row.values()) for row in rows))
    return Reprocessed(out / TABLE, written, failures)


def _write(
    entry: Entry, options: Mapping[str, Any], model: Model | None, path: Path, anonymous: bool
) -> str | None:
    """Gives what went wrong, if anything did."""
    try:
        cube = open_scan(entry, options)
        if model is None:
            exports.export_calibrated(cube, path, anonymous)
            return None
        class_map = apply.classify(cube, model)
        if anonymous:
            class_map = replace(class_map, header=class_map.header.replace(scan_id="", acquisition="map"))
        write_map(class_map, path)
    except (BandloomError, OSError) as error:
        return f"{entry.origin}: {error}"
    return None


def class_spectra(study: Study, progress: Progress | None = None) -> tuple[list[Any], list[list[Any]]]:
    """Tabulates mean spectra: the headings, and a row for each class of each scan.

    A validation cohort's subjects are left out.
    """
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
        for number, own in enumerate(pool.map(_spectrum_rows, calls), 1):
            rows += own
            if progress:
                progress(number, len(entries), "Reading")
    return ["subject", "class", *wavelengths], rows


def _spectrum_rows(entry: Entry, options: Mapping[str, Any], labels: Labels) -> list[list[Any]]:
    with naming_row(entry):
        spectra = mean_spectra(open_scan(entry, options), labels)
    return [[entry.subject, name, *spectrum.tolist()] for name, spectrum in spectra.items()]
