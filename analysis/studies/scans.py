"""Opens a study's scans, and makes sure that none of them stands under two subjects."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...protocols.data.cube import FrameSource
from ...protocols.data.image import ImageDescription
from ...protocols.errors import BandloomError, InputError
from ...store.cubes import as_stored, recorded_subject, stored_scan
from ...store.tables.study import Entry, Study, name_key
from ..cubes import open_image


@dataclass(frozen=True)
class ScanFacts:
    image: ImageDescription
    simulated: bool
    rig: str
    recorded_subject: str


@contextmanager
def naming_row(entry: Entry) -> Iterator[None]:
    """Puts the row's place before any message."""
    try:
        yield
    except BandloomError as error:
        raise type(error)(f"{entry.origin}: {error}") from None


def open_scan(entry: Entry, options: Mapping[str, Any]) -> FrameSource:
    if not isinstance(entry.scan, Path):
        return entry.scan
    own = {"acquisition": entry.acquisition} if entry.acquisition else {}
    return open_image(entry.scan, **{**options, **own})


def facts_of(entry: Entry, cube: FrameSource) -> ScanFacts:
    scan = stored_scan(cube)
    rig = str(scan.description.rig.get("name", "")) if scan else ""
    names = (rig, "" if isinstance(entry.scan, Path) else cube.name)
    simulated = entry.simulated or any(name.startswith("simulated") for name in names)
    return ScanFacts(cube.image.calibrated(), simulated, rig, recorded_subject(cube))


def check_scans(study: Study) -> list[ScanFacts]:
    """Refuses a scan that stands twice. Reads only the first frame of each, unless two begin alike."""
    facts, alike = [], dict[object, list[Entry]]()
    for entry in study.entries:
        with naming_row(entry):
            cube = open_scan(entry, study.cube_options)
            facts.append(facts_of(entry, cube))
            scan, start = stored_scan(cube), _digest(cube, whole=False)
            same = [
                other
                for other in alike.get(start, ())
                if _digest(open_scan(other, study.cube_options), whole=True) == _digest(cube, whole=True)
            ]
            for other in same:
                if other.subject == entry.subject and _same_labels(other, entry):
                    raise InputError(f"it has the scan and labels of {other.origin}. Delete one of the rows.")
            # Two acquisitions of one scan have different pixels, but one subject.
            taken = scan and scan.description
            identity = (taken.id, taken.started) if taken and taken.rig else entry
            for other in (*same, *alike.get(identity, ())):
                if other.subject != entry.subject:
                    raise InputError(
                        f"the scan of '{entry.subject}' is the same as that of '{other.subject}' "
                        f"({other.origin}), or a copy of it. One scan cannot be of two subjects."
                    )
            for key in (start, identity):
                alike.setdefault(key, []).append(entry)
    _check_recorded_subjects(study, facts)
    return facts


def _check_recorded_subjects(study: Study, scans: Sequence[ScanFacts]) -> None:
    """Refuses scans that were taken as one subject but are listed as two.

    One subject under two names would be tested on a model that has seen it.
    """
    firsts: dict[str, Entry] = {}
    for entry, scan in zip(study.entries, scans, strict=True):
        if entry.renamed or not (recorded := name_key(scan.recorded_subject)):
            continue
        if (first := firsts.setdefault(recorded, entry)).subject != entry.subject:
            raise InputError(
                f"{entry.origin}: the scans of '{entry.subject}' and '{first.subject}' ({first.origin}) were "
                f"both taken as '{scan.recorded_subject}'. Give them one subject or, if they truly are two, "
                "put yes in a column 'renamed'."
            )


def _digest(cube: FrameSource, whole: bool) -> bytes:
    """Hashes all frames, or those up to the first that is not even."""
    digest, empty = hashlib.sha256(), True
    for frame in as_stored(cube).frames():
        empty = empty and not np.isfinite(frame.pixels).any()
        pixels = np.nan_to_num(np.ascontiguousarray(frame.pixels, np.float32))
        digest.update(pixels.data)
        if not whole and pixels.min() < pixels.max():
            break
    if empty:
        raise InputError(f"{cube.name} holds no values: it has no frames, or all are NaN.")
    return digest.digest()


def _same_labels(first: Entry, second: Entry) -> bool:
    if isinstance(first.labels, Path) and isinstance(second.labels, Path):
        return first.labels.samefile(second.labels) and first.site == second.site
    return first.labels is second.labels
