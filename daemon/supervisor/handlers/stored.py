"""Commands that fetch what is stored."""

import threading
from functools import lru_cache

import numpy as np

from ....cubes.cube import Cube
from ....protocols.commands import (
    Describe,
    Findings,
    GetFindings,
    GetFrame,
    GetMap,
    GetModel,
    GetProduct,
    GetProducts,
    GetReferenceFrame,
    GetScans,
    GetSpectrum,
    Nothing,
    Products,
    ScanContents,
    Scans,
    Spectrum,
)
from ....protocols.errors import BandloomError, InputError
from ....protocols.products import MAP_PRODUCTS, Product, ProductHeader, as_class_map, choose
from ....protocols.rpc.status import Job
from ....protocols.rpc.wire import MAX_PART_BYTES
from ....store.scan import StoredScan, results
from ..catalogue import stored_job
from ..server import Call, Result
from .table import Services, handler

KEPT_CUBES = 4


@handler
def describe(services: Services, command: Describe, call: Call) -> ScanContents:
    scan = services.catalogue.open(command.scan, call.caller)
    references = {image.name: scan.reference_kinds(image.name) for image in scan.description.images}
    return ScanContents(
        description=scan.description, frames=tuple(scan.journal.headers), references=references
    )


@handler
def frame(services: Services, command: GetFrame, call: Call) -> Result:
    found = services.catalogue.open(command.scan, call.caller).frame(command.number)
    return found.header, [found.pixels]


@handler
def reference_frame(services: Services, command: GetReferenceFrame, call: Call) -> Result:
    scan = services.catalogue.open(command.scan, call.caller)
    found = scan.reference_frame(
        scan.description.image(command.acquisition).name, command.kind, command.index
    )
    return found.header, [found.pixels]


@handler
def class_map(services: Services, command: GetMap, call: Call) -> Result:
    scan = services.catalogue.open(command.scan, call.caller)
    held = {name: each for (_, name), each in _held(services, scan).items() if name in MAP_PRODUCTS}
    if not (held or results.has_map(scan.path)):
        raise InputError(f"Scan {command.scan} has no map.")
    found = as_class_map(*map(held.__getitem__, MAP_PRODUCTS)) if held else results.load_map(scan.path)
    return found.header, [found.labels, found.probabilities]


@handler
def products(services: Services, command: GetProducts, call: Call) -> Products:
    scan = services.catalogue.open(command.scan, call.caller)
    return Products(products=_headers(scan, _held(services, scan)))


@handler
def product(services: Services, command: GetProduct, call: Call) -> Result:
    scan, index = services.catalogue.open(command.scan, call.caller), command.index
    held = _held(services, scan)
    header = choose(_headers(scan, held), command.name, command.acquisition)
    if np.prod(header.shape[index is not None :]) * np.dtype(header.dtype).itemsize > MAX_PART_BYTES:
        raise InputError(f"Product '{header.name}' is too large for one answer: fetch it by `index`.")
    found = held.get((header.acquisition, header.name))
    found = (
        found.part(index)
        if found
        else results.load_product(scan.path, header.name, header.acquisition, index)
    )
    return found.header, [found.values]


def _held(services: Services, scan: StoredScan) -> dict[tuple[str | None, str], Product]:
    return {key[1:]: each for key, each in services.jobs.products.items() if key[0] == scan.description.id}


def _headers(scan: StoredScan, held: dict[tuple[str | None, str], Product]) -> tuple[ProductHeader, ...]:
    stored = (each for each in results.list_products(scan.path) if (each.acquisition, each.name) not in held)
    return (*stored, *(each.header for each in held.values()))


@handler
def model(services: Services, command: GetModel, call: Call) -> Result:
    scan = services.catalogue.open(command.scan, call.caller)
    if not scan.model_file.exists():
        if scan.description.classified:
            scan.check_whole(scan.description.image().name)
        raise InputError(f"Scan {command.scan} was taken without a model.")
    return Nothing(), [np.fromfile(scan.model_file, np.uint8)]


@handler
def scans(services: Services, command: GetScans, call: Call) -> Scans:
    jobs = []
    for scan_id in services.catalogue.scan_ids()[command.skip :][: command.count]:
        try:
            jobs.append(
                services.jobs.get(scan_id) or stored_job(services.catalogue.open(scan_id, call.caller))
            )
        except BandloomError as error:
            jobs.append(Job(id=scan_id, state="failed", error=str(error)))
    return Scans(scans=tuple(jobs))


@handler
def findings(services: Services, command: GetFindings, call: Call) -> Findings:
    return Findings(
        findings=tuple(results.load_findings(services.catalogue.open(command.scan, call.caller).path))
    )


@handler
def spectrum(services: Services, command: GetSpectrum, call: Call) -> Spectrum:
    scan = services.catalogue.open(command.scan, call.caller)
    cube, lock = _cube(scan, scan.description.image(command.acquisition).name)
    with lock:
        values = cube.spectrum(command.x, command.y, command.radius).tolist()
    return Spectrum(
        wavelengths_nm=cube.image.wavelengths_nm,
        values=tuple(value if np.isfinite(value) else None for value in values),
        registered=True,
    )


@lru_cache(KEPT_CUBES)
def _cube(scan: StoredScan, acquisition: str) -> tuple[Cube, threading.Lock]:
    """Kept, so that a running scan's bands are registered once and not at every click."""
    return Cube.of_scan(scan, acquisition), threading.Lock()
