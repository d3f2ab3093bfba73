"""Commands by which stage hosts get their work and hand in its results."""

from ....pipeline.quality import with_acquisition, with_maps
from ....protocols.commands import Assignment, FinishWork, GetWork, PutFinding, PutMap, PutProduct
from ....protocols.data.quality import MapQuality, Quality
from ....protocols.errors import InputError
from ....protocols.frames import ClassMap, Finding
from ....protocols.models.model import SETTLED
from ....protocols.products import MAP_PRODUCTS, Product, map_products
from ....store.scan import StoredScan, results
from ..server import Call
from .table import Services, handler


@handler
def work(services: Services, command: GetWork, call: Call) -> Assignment:
    services.workers.heard_from(command.host)
    return Assignment(job=services.jobs.work_for(command.host))


@handler
def put_map(services: Services, command: PutMap, call: Call) -> None:
    if len(call.arrays) != 2:
        raise InputError("A map comes with two arrays: labels and probabilities.")
    header = command.header
    scan = services.catalogue.open(header.scan_id, call.caller)
    labels, probabilities = call.arrays
    products = map_products(
        ClassMap(header, labels, probabilities), scan.description.image(header.acquisition)
    )
    services.broadcast.publish("map", header, call.arrays)
    _keep_products(services, scan, products)
    if not header.provisional:
        services.jobs.update(header.scan_id, has_map=True)
    services.broadcast.event("map", job=services.jobs.get(header.scan_id))


@handler
def put_product(services: Services, command: PutProduct, call: Call) -> None:
    header = command.header
    if len(call.arrays) != 1 or header.name.lower() in MAP_PRODUCTS:
        raise InputError(
            f"A product has one array, and only a class map is named {' or '.join(MAP_PRODUCTS)}."
        )
    scan = services.catalogue.open(header.scan_id, call.caller)
    product = Product(header, call.arrays[0]).placed_on(scan.description.image(header.acquisition))
    _keep_products(services, scan, [product])


@handler
def put_finding(services: Services, command: PutFinding, call: Call) -> None:
    finding = command.finding
    scan = services.catalogue.open(finding.scan_id, call.caller)
    if finding.name == SETTLED and scan.description.images[-1].adaptive and isinstance(finding.value, dict):
        services.dispatcher.stop_early(finding.scan_id, str(finding.value.get("reason")))
    verdicts = Quality.among([finding])
    if not verdicts:
        _keep(services, scan, finding)
    if of_map := finding.name == MapQuality.finding_name:
        verdicts = Quality.among(results.load_findings(scan.path))
    for name, verdict in verdicts.items():
        quality = with_maps(verdict, [finding]) if of_map else _judged(verdict, scan)
        _keep(services, scan, quality.as_finding(name, finding.scan_id))


@handler
def work_done(services: Services, command: FinishWork, call: Call) -> None:
    services.jobs.work_done(command.host, command.scan, command.failure and command.failure.message)


def _keep_products(services: Services, scan: StoredScan, products: list[Product]) -> None:
    whole = [each for each in products if each.header.index is None]
    with services.jobs.changed:
        keys = [(each.header.scan_id, each.header.acquisition, each.header.name) for each in whole]
        services.jobs.products = services.jobs.products | dict(zip(keys, whole, strict=True))
    for product in products:
        services.broadcast.publish("product", product.header, [product.values])
        if not product.header.provisional:
            results.save_product(scan.path, product)


def _keep(services: Services, scan: StoredScan, finding: Finding) -> None:
    results.save_finding(scan.path, finding)
    for quality in Quality.among([finding]).values():
        services.jobs.update(finding.scan_id, quality=quality)
    services.broadcast.publish("finding", finding)
    services.broadcast.event("finding", job=services.jobs.get(finding.scan_id), text=finding.name)


def _judged(quality: Quality, scan: StoredScan) -> Quality:
    """Adds to a verdict what acquisition, and a classifier on another host, have found."""
    quality = with_acquisition(quality, scan.journal.spoilt, scan.complete)
    return with_maps(quality, results.load_findings(scan.path))
