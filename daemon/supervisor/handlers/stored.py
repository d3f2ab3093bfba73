"""Commands that fetch what is stored."""

import numpy as np

from ....protocols.commands import (
    Describe,
    GetFrame,
    GetMap,
    GetModel,
    GetReferenceFrame,
    Nothing,
    ScanContents,
)
from ....protocols.errors import InputError
from ....store.scan import results
from ..server import Call, Result
from .table import Parts, handler


@handler
def describe(parts: Parts, command: Describe, call: Call) -> ScanContents:
    scan = parts.library.open(command.scan)
    references = {image.name: scan.reference_kinds(image.name) for image in scan.description.images}
    return ScanContents(
        description=scan.description, frames=tuple(scan.journal.headers), references=references
    )


@handler
def frame(parts: Parts, command: GetFrame, call: Call) -> Result:
    found = parts.library.open(command.scan).frame(command.number)
    return found.header, [found.pixels]


@handler
def reference_frame(parts: Parts, command: GetReferenceFrame, call: Call) -> Result:
    scan = parts.library.open(command.scan)
    found = scan.reference_frame(
        scan.description.image(command.acquisition).name, command.kind, command.index
    )
    return found.header, [found.pixels]


@handler
def class_map(parts: Parts, command: GetMap, call: Call) -> Result:
    scan = parts.library.open(command.scan)
    found = parts.jobs.latest_map
    if found is None or found.header.scan_id != scan.description.id:
        if not results.has_map(scan.path):
            raise InputError(f"Scan {command.scan} has no map.")
        found = results.load_map(scan.path)
    return found.header, [found.labels, found.probabilities]


@handler
def model(parts: Parts, command: GetModel, call: Call) -> Result:
    scan = parts.library.open(command.scan)
    if not scan.model_file.exists():
        raise InputError(f"Scan {command.scan} was taken without a model.")
    return Nothing(), [np.fromfile(scan.model_file, np.uint8)]
