"""Handles the commands that fetch stored scans and results, and that load and list models."""

import threading
from functools import lru_cache

import numpy as np

from ....cubes.cube import Cube
from ....protocols import commands
from ....protocols.data.notes import ScanNotes
from ....protocols.errors import BandloomError, InputError
from ....protocols.products import MAP_PRODUCTS, Product, ProductHeader, as_class_map, choose
from ....protocols.rpc.status import Job
from ....protocols.rpc.wire import MAX_PART_BYTES
from ....store.files import new_path
from ....store.model import load_model, model_from_bytes
from ....store.scan import StoredScan, notes, results
from ..catalogue import stored_job
from ..server import Call, Result
from .table import Services, handler

KEPT_CUBES = 4


@handler
def describe(services: Services, command: commands.Describe, call: Call) -> commands.ScanContents:
    scan = services.catalogue.open(command.scan, call.caller)
    references = {image.name: scan.reference_kinds(image.name) for image in scan.description.images}
    return commands.ScanContents(
        description=scan.description, frames=tuple(scan.journal.headers), references=references
    )


@handler
def frame(services: Services, command: commands.GetFrame, call: Call) -> Result:
    found = services.catalogue.open(command.scan, call.caller).frame(command.number)
    return found.header, [found.pixels]


@handler
def reference_frame(services: Services, command: commands.GetReferenceFrame, call: Call) -> Result:
    scan = services.catalogue.open(command.scan, call.caller)
    image = scan.description.image(command.acquisition)
    found = scan.reference_frame(image.name, command.kind, command.index)
    return found.header, [found.pixels]


@handler
def class_map(services: Services, command: commands.GetMap, call: Call) -> Result:
    scan = services.catalogue.open(command.scan, call.caller)
    held = {name: each for (_, name), each in _held(services, scan).items() if name in MAP_PRODUCTS}
    if not (held or results.has_map(scan.path)):
        raise InputError(f"Scan {command.scan} has no map.")
    found = as_class_map(*map(held.__getitem__, MAP_PRODUCTS)) if held else results.load_map(scan.path)
    return found.header, [found.labels, found.probabilities]


@handler
def products(services: Services, command: commands.GetProducts, call: Call) -> commands.Products:
    scan = services.catalogue.open(command.scan, call.caller)
    return commands.Products(products=_headers(scan, _held(services, scan)))


@handler
def product(services: Services, command: commands.GetProduct, call: Call) -> Result:
    scan, index = services.catalogue.open(command.scan, call.caller), command.index
    held = _held(services, scan)
    header = choose(_headers(scan, held), command.name, command.acquisition)
    if np.prod(header.shape[index is not None :]) * np.dtype(header.dtype).itemsize > MAX_PART_BYTES:
        raise InputError(f"Product '{header.name}' is too large for one answer: fetch it by `index`.")
    if latest := held.get((header.acquisition, header.name)):
        found = latest.part(index)
    else:
        found = results.load_product(scan.path, header.name, header.acquisition, index)
    return found.header, [found.values]


def _held(services: Services, scan: StoredScan) -> dict[tuple[str | None, str], Product]:
    return {key[1:]: each for key, each in services.jobs.products.items() if key[0] == scan.description.id}


def _headers(scan: StoredScan, held: dict[tuple[str | None, str], Product]) -> tuple[ProductHeader, ...]:
    stored = (each for each in results.list_products(scan.path) if (each.acquisition, each.name) not in held)
    return (*stored, *(each.header for each in held.values()))


@handler
def model(services: Services, command: commands.GetModel, call: Call) -> Result:
    scan = services.catalogue.open(command.scan, call.caller)
    if not scan.model_file.exists():
        if scan.description.classified:
            scan.check_whole(scan.description.image().name)
        raise InputError(f"Scan {command.scan} was taken without a model.")
    return commands.Nothing(), [np.fromfile(scan.model_file, np.uint8)]


@handler
def scans(services: Services, command: commands.GetScans, call: Call) -> commands.Scans:
    jobs = []
    for scan_id in services.catalogue.scan_ids()[command.skip :][: command.count]:
        try:
            job = services.jobs.get(scan_id) or stored_job(services.catalogue.open(scan_id, call.caller))
        except BandloomError as error:
            job = Job(id=scan_id, state="failed", error=str(error))
        jobs.append(job)
    return commands.Scans(scans=tuple(jobs))


@handler
def findings(services: Services, command: commands.GetFindings, call: Call) -> commands.Findings:
    scan = services.catalogue.open(command.scan, call.caller)
    return commands.Findings(findings=tuple(results.load_findings(scan.path)))


@handler
def annotate(services: Services, command: commands.Annotate, call: Call) -> ScanNotes:
    scan = services.catalogue.open(command.scan, call.caller)
    return notes.annotate(scan.path, command.note, command.fields, command.subject)


@handler
def spectrum(services: Services, command: commands.GetSpectrum, call: Call) -> commands.Spectrum:
    scan = services.catalogue.open(command.scan, call.caller)
    cube, lock = _cube(scan, scan.description.image(command.acquisition).name)
    with lock:
        values = cube.spectrum(command.x, command.y, command.radius).tolist()
    return commands.Spectrum(
        wavelengths_nm=cube.image.wavelengths_nm,
        values=tuple(value if np.isfinite(value) else None for value in values),
        registered=True,
    )


@lru_cache(KEPT_CUBES)
def _cube(scan: StoredScan, acquisition: str) -> tuple[Cube, threading.Lock]:
    """Opens and keeps a cube, so that a running scan's bands are not registered anew at every click."""
    return Cube.of_scan(scan, acquisition), threading.Lock()


@handler
def load(services: Services, command: commands.LoadModel, call: Call) -> commands.ModelEntry:
    if len(call.arrays) != 1:
        raise InputError("A model comes as one array: the bytes of its file.")
    content = call.arrays[0].tobytes()
    header = model_from_bytes(content).header
    path = services.home.models / command.name
    path.parent.mkdir(parents=True, exist_ok=True)
    if not (path.is_file() and path.read_bytes() == content):
        with new_path(path) as draft:
            draft.write_bytes(content)
    return commands.ModelEntry(name=command.name, header=header.model_dump(mode="json"))


@handler
def models(services: Services, command: commands.GetModels, call: Call) -> commands.Models:
    entries = []
    for path in sorted(services.home.models.glob("[!.]*")):
        try:
            header = load_model(path).header.model_dump(mode="json")
            entries.append(commands.ModelEntry(name=path.name, header=header))
        except BandloomError as error:
            entries.append(commands.ModelEntry(name=path.name, problem=str(error)))
    return commands.Models(models=tuple(entries))
