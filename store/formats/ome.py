"""What OME-XML says about an image's bands."""

from pathlib import Path
from xml.etree import ElementTree

from .source import ArraySource, Notes, stopped_early
from .wavelengths import MAX_BANDS, from_names, is_unit, micrometres, to_nm

MS_PER_UNIT = {"s": 1e3, "ms": 1.0, "\N{MICRO SIGN}s": 1e-3, "us": 1e-3}
Wavelengths = tuple[float, ...] | None


class Image:
    def __init__(self, xml: str, number: int) -> None:
        self.root = ElementTree.fromstring(xml)
        images = self.root.findall("{*}Image")
        # A companion of a set of files only points to the one with the description.
        self.element = images[min(number, len(images) - 1)] if images else ElementTree.Element("Image")
        self.pixels = next(self.element.iterfind("{*}Pixels"), ElementTree.Element("Pixels"))
        self.channels = self.pixels.findall("{*}Channel")
        description = self.element.findtext("{*}Description") or ""
        is_ours = description.startswith("Bandloom {")
        self.notes = Notes.model_validate_json(description.removeprefix("Bandloom ")) if is_ours else None

    def is_cut_short(self, count: int) -> bool:
        """Whether it lists more channels than the `count` that it has."""
        return len(self.channels) > count == int(self.pixels.get("SizeC", 0))


def wavelengths(image: Image, count: int) -> list[Wavelengths]:
    """Gives each account that the image has of its wavelengths."""
    if found := [each for each in map(_along, _modulos(image)) if each and len(each) == count]:
        return [*found]
    channels = image.channels[:count] if image.is_cut_short(count) else image.channels
    stated = [
        to_nm([float(each.get("EmissionWavelength", 0))], each.get("EmissionWavelengthUnit", "nm"))
        for each in channels
    ]
    named = from_names([each.get("Name", "") for each in channels])
    passed = [_filter_centre(image, each) for each in channels]
    # Beside a filter's own edges, an emission wavelength may be a dye's peak.
    centres = passed if all(passed) and len(set(passed)) == len(passed) else stated
    return [tuple(each[0] for each in centres if each) if all(centres) else None, named]


def describe(path: Path, image: Image, source: ArraySource) -> None:
    pixels, count = image.pixels, source.size("b")
    source.pixel_size_um = micrometres(
        *((float(pixels.get(f"PhysicalSize{a}", 0)), pixels.get(f"PhysicalSize{a}Unit", "um")) for a in "YX")
    )
    if image.notes:
        source.notes = image.notes
        # One of our own plans may take a band twice.
        source.wavelengths_nm = source.wavelengths_nm or wavelengths(image, count)[0]
        return
    exposures = {
        int(each.get("TheC", 0)): float(each.get("ExposureTime", 0))
        * MS_PER_UNIT.get(each.get("ExposureTimeUnit", "s"), 0)
        for each in pixels.iterfind("{*}Plane")
    }
    if all(exposures.values()) and sorted(exposures) in ([0], list(range(count))):
        source.exposures_ms = [exposures[channel] for channel in sorted(exposures)]
    if image.is_cut_short(count):
        source.remarks.append(stopped_early(path, count, len(image.channels)))
    source.find_blank_end()


def _modulos(image: Image) -> list[ElementTree.Element]:
    """Finds the image's modulo annotations for wavelength.

    OME has no axis for wavelength: an annotation says that part of Z, T or C stands for one.
    """
    own = {each.get("ID") for each in image.element.iterfind(".//{*}AnnotationRef")}
    return [
        along
        for annotation in image.root.iterfind(".//{*}XMLAnnotation")
        if annotation.get("ID") in own
        for along in annotation.iterfind(".//{*}Modulo/*")
        if along.get("Type") == "lambda" or (along.get("Type") == "other" and is_unit(along.get("Unit", "")))
    ]


def _along(modulo: ElementTree.Element) -> Wavelengths:
    unit, labels = modulo.get("Unit"), [each.text or "" for each in modulo.iterfind("{*}Label")]
    if labels:
        return from_names(labels) or from_names([f"{label} {unit or 'nm'}" for label in labels])
    start, end, step = (float(modulo.get(key, 1)) for key in ("Start", "End", "Step"))
    count = round((end - start) / step) + 1
    return to_nm([start + step * band for band in range(count)], unit) if count <= MAX_BANDS else None


def _filter_centre(image: Image, channel: ElementTree.Element) -> Wavelengths:
    own = {each.get("ID") for each in channel.iterfind("{*}LightPath/{*}EmissionFilterRef")}
    filters = (
        [each for each in image.root.iterfind("{*}Instrument/{*}Filter") if each.get("ID") in own]
        if own
        else []
    )
    ranges = [passed for each in filters for passed in each.iterfind("{*}TransmittanceRange")]
    if len(ranges) != 1 or not (ranges[0].get("CutIn") and ranges[0].get("CutOut")):
        return None
    centre = sum(float(ranges[0].attrib[edge]) for edge in ("CutIn", "CutOut")) / 2
    return to_nm([centre], ranges[0].get("CutInUnit", "nm"))
