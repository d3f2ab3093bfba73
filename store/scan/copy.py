"""A scan with its references, copied frame by frame, if asked without what identifies its subject."""

import shutil
import uuid
from collections import Counter
from pathlib import Path

from ...protocols.frames import Frame
from ...protocols.scan import FinishStatus, ScanDescription
from ..files import new_path
from ..formats.export import public_name
from . import ScanWriter, StoredScan, layout
from .writer import NO_DATE


def copy_scan(scan: StoredScan, path: Path, anonymous: bool = False, overwrite: bool = False) -> None:
    """Copies a scan. An image that lacks frames becomes float32, so that Zarr readers find NaN there."""
    with new_path(path, overwrite) as draft:
        _copy(scan, draft, anonymous, scan.description.subject)


def _copy(scan: StoredScan, path: Path, anonymous: bool, subject: str) -> None:
    old = scan.description
    names = {image.name: image.name for image in old.images}
    if anonymous:
        # A reference may have been taken under another subject's plan.
        names = {
            name: public_name(name, subject, number) if old.kind == "scan" else f"{old.kind}-{number}"
            for number, name in enumerate(names, 1)
        }
    stored = Counter(place[0] for place in scan.journal.current)
    images = tuple(
        image.replace(
            name=names[image.name],
            dtype=image.dtype if stored[image.name] == image.frame_count * image.cube_count else "float32",
        )
        for image in old.images
    )
    new = _anonymous(old, names) if anonymous else old
    classified = new.classified if scan.model_file.is_file() else None
    copy = ScanWriter.create(path, new.replace(images=images, classified=classified))
    for name, image in zip(names, images, strict=True):
        for frame in (frame for at in image.cube_indices() for frame in scan.cube(name, at).frames()):
            header = frame.header.replace(acquisition=image.name)
            if anonymous and header.time is not None:
                header = header.replace(time=round(header.time - old.started.timestamp(), 3))
            copy.add(Frame(header, frame.pixels.astype(image.dtype, copy=False)))
        for kind in scan.reference_kinds(name):
            if not scan.reference_path(name, kind).exists():
                continue  # The copy is refused calibration, as the scan is.
            place = copy.reference_path(image.name, kind)
            place.parent.mkdir(parents=True, exist_ok=True)
            _copy(scan.reference(name, kind).scan, place, anonymous, subject)
    if ending := scan.journal.ending:
        # The copy numbers its frames anew.
        spoilt = sorted(
            copy.journal.current[names[name], index, *at].number for name, index, *at in scan.journal.spoilt
        )
        copy.end((FinishStatus(state=ending.state) if anonymous else ending).replace(spoilt=spoilt))
    if not anonymous:
        for extra in scan.path.glob("_*"):
            if not (path / extra.name).exists() and extra.name != layout.SUPERSEDED:
                (shutil.copytree if extra.is_dir() else shutil.copyfile)(extra, path / extra.name)


def _anonymous(old: ScanDescription, names: dict[str, str]) -> ScanDescription:
    """Gives an anonymous copy of a scan's description.

    It is built from what may stay, so that a field added later is left out until it is listed here.
    """
    plan = old.plan and old.plan.replace(
        name="",
        stage_options={},
        acquisitions=tuple(
            each.replace(name=names.get(each.name, each.name)) for each in old.plan.acquisitions
        ),
        join=old.plan.join and tuple(names.get(name, name) for name in old.plan.join),
    )
    return ScanDescription(
        id=uuid.uuid4().hex,
        kind=old.kind,
        started=NO_DATE,
        plan=plan if old.kind == "scan" else None,
        images=old.images,
        references={new: old.taken_with(name) for name, new in names.items()},
        regions=tuple(each.replace(name=f"region {number}") for number, each in enumerate(old.regions, 1)),
    )
