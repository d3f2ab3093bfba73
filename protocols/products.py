"""Products: named arrays that stages give, and that are stored with the scan and published."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from pydantic import Field, JsonValue, NonNegativeInt, PositiveFloat, PositiveInt

from .base import FrozenModel, Name
from .data.image import ImageDescription
from .display import Displayed, draw_plane, thinning
from .errors import InputError
from .frames import ClassMap, MapHeader

if TYPE_CHECKING:
    import numpy as np
    from matplotlib.axes import Axes

# A class map's two products, in the order that they are stored: one with labels is whole.
PROBABILITIES, LABELS = MAP_PRODUCTS = "probabilities", "map"


class ProductHeader(FrozenModel):
    name: Name
    axes: tuple[Name, ...] = ("y", "x")
    """Of the whole array. Two of them are y and x."""
    unit: str | None = None
    provisional: bool = False
    """A later one takes its place. Only a final one is stored."""
    reduction: PositiveInt = 1
    """Each of its pixels covers this many image pixels along each axis."""
    index: NonNegativeInt | None = None
    """The values are only this part of the first axis; `shape` must then be given."""
    attributes: dict[str, JsonValue] = Field(default_factory=dict)
    shape: tuple[PositiveInt, ...] = ()
    """Of the whole array. This and the fields below are filled in where a stage leaves them out."""
    dtype: str = ""
    pixel_size_um: tuple[PositiveFloat, PositiveFloat] | None = None
    """Along y, then x. Null where it is not known."""
    acquisition: Name | None = None
    scan_id: str = ""

    def of_part(self, index: int | None) -> Self:
        """Gives the header of one index of the first axis or, for None, of the whole."""
        if index is not None and (self.axes[0] in ("y", "x") or not 0 <= index < self.shape[0]):
            raise InputError(f"Product '{self.name}' has no part {index}: it is {self.shape} by {self.axes}.")
        return self.replace(index=index)


@dataclass(frozen=True, slots=True, repr=False)
class Product(Displayed):
    """An array of numbers with named axes. Floats are NaN wherever there is no true value."""

    header: ProductHeader
    values: "np.ndarray"

    def __post_init__(self) -> None:
        header, values = self.header, self.values
        shape, axes, in_parts = header.shape or values.shape, header.axes, header.index is not None
        if not ({"y", "x"} <= set(axes[in_parts:]) and len(set(axes)) == len(axes) == len(shape)):
            raise InputError(f"Product '{header.name}' has shape {shape}: name each axis, two as y and x.")
        if values.shape != shape[in_parts:] or (header.index or 0) >= shape[0]:
            raise InputError(f"Product '{header.name}': the values do not fit its shape {shape} and index.")
        if values.dtype.kind not in "fiu":
            raise InputError(f"Product '{header.name}' must hold floats or integers, not {values.dtype}.")

    def facts(self) -> dict[str, object]:
        header, size_um = self.header, self.header.pixel_size_um
        sizes = zip(header.axes, header.shape or self.values.shape, strict=True)
        return {
            "Name": header.name + " (provisional)" * header.provisional,
            "Size": ", ".join(f"{axis} {size}" for axis, size in sizes),
            "Part": header.index,
            "Unit": header.unit,
            "Pixel size": size_um and "{:g} x {:g} um".format(*size_um[::-1]),
        }

    def draw(self, axes: "Axes") -> None:
        """Draws its first plane of y and x."""
        header = self.header
        names = header.axes[header.index is not None :]
        plane = self.values[tuple(slice(None) if name in ("y", "x") else 0 for name in names)]
        plane = plane if names.index("y") < names.index("x") else plane.T
        step = thinning(plane.shape)
        draw_plane(axes, plane[::step, ::step], step * header.reduction, header.unit or "", cmap="cividis")
        first = [f"{name} 0" for name in names if name not in ("y", "x")]
        axes.set_title(", ".join([header.name, *first]), parse_math=False)

    def part(self, index: int | None) -> Self:
        return type(self)(self.header.of_part(index), self.values[... if index is None else index])

    def placed_on(self, image: ImageDescription, **defaults: str) -> Self:
        """Fills in the header. The image's pixel size is taken only where the product covers that image."""
        header, shape = self.header, self.header.shape or self.values.shape
        if header.index is not None and self.values.dtype.kind != "f":
            raise InputError(f"Product '{header.name}' comes in parts, so it needs floats: gaps are NaN.")
        sides = [shape[header.axes.index(axis)] for axis in "yx"]
        covers = all(abs(a - b / header.reduction) < 1 for a, b in zip(sides, image.shape[1:], strict=True))
        size = [each * header.reduction for each in image.pixel_size_um or () if covers]
        known = {"acquisition": image.name, "pixel_size_um": size or None, **defaults}
        filled = {key: getattr(header, key) or value for key, value in known.items()}
        return type(self)(header.replace(shape=shape, dtype=self.values.dtype.name, **filled), self.values)


def choose(headers: Iterable[ProductHeader], name: str, acquisition: str | None) -> ProductHeader:
    """Finds the one product of that name, or raises `InputError` and lists those that there are."""
    headers = list(headers)
    found = [each for each in headers if each.name == name and acquisition in (None, each.acquisition)]
    if len(found) != 1:
        there = ", ".join(f"'{each.name}' of '{each.acquisition}'" for each in found or headers) or "none"
        problem = "Name the acquisition of" if found else "The scan has no such"
        raise InputError(f"{problem} product '{name}'; it has {there}.")
    return found[0]


def map_products(class_map: ClassMap, image: ImageDescription) -> list[Product]:
    """Splits a class map into its two products."""
    facts = class_map.header.model_dump(mode="json")
    shared = {key: facts.pop(key) for key in ("scan_id", "acquisition", "provisional", "reduction")}
    shared["pixel_size_um"] = facts.pop("pixel_size_um")
    labels = ProductHeader(name=LABELS, attributes=facts, **shared)
    planes = Product(labels.replace(name=PROBABILITIES, axes=("class", "y", "x")), class_map.probabilities)
    return [planes.placed_on(image), Product(labels, class_map.labels).placed_on(image)]


def as_class_map(probabilities: Product, labels: Product) -> ClassMap:
    facts = labels.header.model_dump(include=set(MapHeader.model_fields)) | labels.header.attributes
    return ClassMap(MapHeader.model_validate(facts), labels.values, probabilities.values)
