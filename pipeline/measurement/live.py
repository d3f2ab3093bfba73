"""Measures the lesions of a scan once its stages have given their last outputs."""

from collections.abc import Iterator

from ...protocols.frames import ClassMap, Finding
from ...protocols.products import Product
from ...protocols.scan import ScanDescription
from ..stage import Output
from .lesions import is_measurable, lesions_of


class LesionMeasurer:
    """Keeps the final map and the products that lie on it."""

    def __init__(self, description: ScanDescription) -> None:
        self._image = description.image(description.classified) if description.classified else None
        self._map: ClassMap | None = None
        self._products: dict[str, Product] = {}

    def add(self, output: Output) -> None:
        if isinstance(output, ClassMap) and not output.header.provisional:
            self._map = output
        elif isinstance(output, Product) and self._image and is_measurable(output.header, self._image):
            self._products[output.header.name] = output

    def findings(self) -> Iterator[Finding]:
        if self._map:
            yield lesions_of(self._map, self._products.values()).as_finding(self._map.header.acquisition)
