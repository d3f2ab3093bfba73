"""Finds the lesions in a class map, and measures them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from ...protocols.data.image import ImageDescription
from ...protocols.data.lesions import Lesion, Lesions, Specks
from ...protocols.errors import InputError
from ...protocols.frames import ClassMap
from ...protocols.products import MAP_PRODUCTS, Product, ProductHeader

SPECK_PIXELS = 25
# A strand is narrower than this share of its piece's greatest width.
STRAND_WIDTH = 0.3
# Glare and the margins that registration leaves reach less deep than this share of the longer side.
GAP_DEPTH = 0.04
# With these, the result fits in the one message that carries all of a scan's findings.
MAX_LESIONS, MAX_CORNERS = 100, 128
BACKGROUND = "background"
NEIGHBOURS = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class Patch:
    """Some pixels of a map: a mask, and the x, y of its top left corner."""

    inside: np.ndarray
    corner: tuple[int, int]

    def of(self, plane: np.ndarray, reduction: float = 1) -> np.ndarray:
        """Its pixels' values in a plane whose pixels are `reduction` times as wide as the map's."""
        rows, columns = np.nonzero(self.inside)
        places = rows + self.corner[1], columns + self.corner[0]
        cells = zip(places, plane.shape, strict=True)
        return plane[tuple(np.minimum(each / reduction, size - 1).astype(np.intp) for each, size in cells)]

    def boundary(self) -> np.ndarray:
        """The x, y of its outermost pixels, in order."""
        mask = self.inside.astype(np.uint8)
        contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE, offset=self.corner)
        return max(contours, key=len)[:, 0]


def find_lesions(
    labels: np.ndarray,
    names: Mapping[int, str],
    pixel_size_um: tuple[float, float] | None,
    planes: Mapping[str, tuple[np.ndarray, int]] | None = None,
    *,
    reduction: int = 1,
    normal: int | str | None = None,
    background: int | str | None = None,
    box: Sequence[int] | None = None,
    trim: bool = True,
) -> Lesions:
    """Measures each connected piece of every class but `normal` and `background`.

    Each of `planes` comes with its reduction. With `trim`, thin strands such as vessels are left out.
    """
    off_tissue = [value for value, name in names.items() if name.casefold() == BACKGROUND]
    off_tissue = off_tissue if background is None else [class_value(background, names)]
    window = box_window(box or (0, 0, *labels.shape[::-1]), labels.shape)
    counts = {value: np.count_nonzero(labels[window] == value) for value in names if value not in off_tissue}
    if not any(counts.values()):
        return Lesions()
    usual = max(counts, key=counts.__getitem__) if normal is None else class_value(normal, names)
    filled, outside = _fill_gaps(labels)
    outside |= np.isin(filled, off_tissue)
    ruler = _Ruler(pixel_size_um, outside)
    unseen = np.ones(labels.shape, bool)
    unseen[window] = ((filled == 0) & ~outside)[window]
    unseen = cv2.dilate(unseen.view(np.uint8), NEIGHBOURS, borderType=cv2.BORDER_CONSTANT, borderValue=(1,))

    found, specks = [], {value: list[int]() for value in counts if value != usual}
    for value in specks:
        pieces, small = _pieces(filled[window] == value, (window[1].start, window[0].start), SPECK_PIXELS)
        specks[value] += small
        for piece in pieces:
            bodies, small = _bodies(piece, SPECK_PIXELS) if trim else ([piece], [])
            specks[value] += small
            found += [(np.count_nonzero(body.inside), value, body, piece) for body in bodies]
    found.sort(key=lambda each: -each[0])
    for area, value, *_ in found[MAX_LESIONS:]:
        specks[value].append(area)

    def in_image(points: np.ndarray) -> Any:
        return ((points + 0.5) * reduction - 0.5).round(1).tolist()

    def measured(area: int, value: int, body: Patch, piece: Patch) -> Lesion:
        boundary = body.boundary()
        facts = {
            "class": value,
            "class_name": names[value],
            "area_px": area,
            "area_mm2": ruler.area(area),
            "longest_mm": ruler.longest(boundary),
            "untrimmed_area_mm2": ruler.area(int(np.count_nonzero(piece.inside))),
            "untrimmed_longest_mm": ruler.longest(piece.boundary()),
            "edge_mm": ruler.to_edge(body),
            "cut_off": body.of(unseen).any().item(),
            "unclassified_share": np.mean(body.of(labels) == 0),
            "centre": in_image(np.argwhere(body.inside).mean(axis=0)[::-1] + body.corner),
            "outline": in_image(_simplified(boundary)),
            "means": {
                name: finite_mean(body.of(plane, step / reduction))
                for name, (plane, step) in (planes or {}).items()
            },
        }
        return Lesion.model_validate(facts)

    apart = (
        {"class": value, "class_name": names[value], "count": len(areas), "area_px": sum(areas)}
        for value, areas in specks.items()
        if areas
    )
    return Lesions(
        lesions=tuple(measured(*each) for each in found[:MAX_LESIONS]),
        specks=tuple(Specks(**each, area_mm2=ruler.area(each["area_px"])) for each in apart),
        normal_class=usual,
    )


def box_window(box: Sequence[int], shape: tuple[int, ...]) -> tuple[slice, slice]:
    """Gives the rows and columns of x, y, width and height, or raises `InputError` if they stick out."""
    x, y, width, height = box
    if not (0 <= x < x + width <= shape[1] and 0 <= y < y + height <= shape[0]):
        raise InputError(
            f"A box of {width} x {height} at {x},{y} is not within the {shape[1]} x {shape[0]} pixels."
        )
    return slice(y, y + height), slice(x, x + width)


def class_value(wanted: int | str, names: Mapping[int, str]) -> int:
    """Finds a class by its name or value."""
    for value, name in names.items():
        if str(wanted).strip().casefold() in (name.casefold(), str(value)):
            return value
    raise InputError(f"The map has no class '{wanted}'; it has {', '.join(names.values())}.")


def finite_mean(values: np.ndarray) -> float | None:
    values = values[np.isfinite(values)]
    return float(values.mean(dtype=float)) if values.size else None


def _fill_gaps(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gives the labels with their inner gaps filled, and the wide gaps that surround the tissue.

    A gap takes the nearest class if it is shallow, as glare is, or if one class encloses it.
    """
    gaps = (labels == 0).view(np.uint8)
    depth, nearest = cv2.distanceTransformWithLabels(gaps, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)
    count, numbers = cv2.connectedComponents(gaps)
    at = np.nonzero(gaps)
    gap, guess = numbers[at], labels[labels != 0][nearest[at] - 1]
    deep, mixed, open_ended = np.zeros((3, count), bool)
    deep[gap[depth[at] > GAP_DEPTH * max(labels.shape)]] = True
    one_guess = np.zeros(count, labels.dtype)
    one_guess[gap] = guess
    mixed[gap[guess != one_guess[gap]]] = True
    open_ended[numbers[[0, -1]]] = open_ended[numbers[:, [0, -1]]] = True
    filled = labels.copy()
    filled[at] = np.where((open_ended | (deep & mixed))[gap], 0, guess)
    outside = np.zeros(labels.shape, bool)
    if (wide := (deep & open_ended)[numbers]).any():
        # The thin margin of the view is often joined to a drape, but is no edge of the tissue.
        reach = GAP_DEPTH * max(labels.shape)
        outside = wide & (_distance_from(wide & (depth > reach)) <= 1.5 * reach + 1)
    return filled, outside


def _distance_from(mask: np.ndarray) -> np.ndarray:
    return cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)


def _pieces(mask: np.ndarray, corner: tuple[int, int], least: int) -> tuple[list[Patch], list[int]]:
    """Gives the connected pieces of at least `least` pixels, and the areas of the others."""
    _, numbers, boxes, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    pieces = [
        Patch(numbers[y : y + height, x : x + width] == number, (corner[0] + x, corner[1] + y))
        for number, (x, y, width, height, area) in enumerate(boxes.tolist())
        if number and area >= least
    ]
    return pieces, [area for area in boxes[1:, cv2.CC_STAT_AREA].tolist() if area < least]


def _bodies(piece: Patch, least: int) -> tuple[list[Patch], list[int]]:
    """Opens a piece with a disc. Gives what remains, and the areas of the strands that came off."""
    from scipy.ndimage import binary_fill_holes

    solid = np.pad(np.asarray(binary_fill_holes(piece.inside)), 1)
    # Small holes do not make a lesion thin, but the meshes of a net of vessels do.
    holes = solid & ~np.pad(piece.inside, 1)
    _, numbers, boxes, _ = cv2.connectedComponentsWithStats(holes.view(np.uint8))
    solid &= ~(holes & (boxes[:, cv2.CC_STAT_AREA] > 0.02 * piece.inside.sum())[numbers])
    depth = _distance_from(~solid)
    radius = STRAND_WIDTH * float(depth.max())
    beyond = _distance_from(depth > radius)[1:-1, 1:-1] - radius
    count, numbered = cv2.connectedComponents((piece.inside & (beyond > 0.5)).view(np.uint8))
    parts = np.asarray(numbered, np.int32)
    # The disc misses corners and ragged edges too, but those are neither long nor slender.
    reach, areas = np.zeros(count), np.bincount(parts.ravel())
    np.maximum.at(reach, parts[parts > 0], beyond[parts > 0])
    is_strand = (reach > 0.5 * radius + 1.5) | ((reach > 2) & (2 * reach**2 > areas))
    kept = piece.inside & ~is_strand[parts]
    bodies, small = _pieces(kept, piece.corner, least)
    strands = cv2.connectedComponentsWithStats((piece.inside & ~kept).view(np.uint8))[2]
    return bodies, small + strands[1:, cv2.CC_STAT_AREA].tolist()


def _simplified(boundary: np.ndarray) -> np.ndarray:
    def ever_coarser() -> Iterator[np.ndarray]:
        for step in range(40):
            yield cv2.approxPolyDP(boundary, 0.5 * 1.5**step, closed=True)[:, 0]

    return next(corners for corners in ever_coarser() if len(corners) <= MAX_CORNERS)


class _Ruler:
    """Turns pixels into millimetres, or into None where their size is unknown."""

    def __init__(self, pixel_size_um: tuple[float, float] | None, outside: np.ndarray) -> None:
        self._mm = np.array(pixel_size_um[::-1]) / 1000 if pixel_size_um else None
        self._to_edge = None
        if self._mm is not None and outside.any():
            from scipy.ndimage import distance_transform_edt

            # The tissue's last pixels, so that a lesion which has one of them has no margin.
            rim = cv2.dilate(outside.view(np.uint8), NEIGHBOURS)
            self._to_edge = np.asarray(distance_transform_edt(rim == 0, self._mm[::-1]))

    def area(self, pixels: int) -> float | None:
        return None if self._mm is None else float(pixels * self._mm.prod())

    def longest(self, boundary: np.ndarray) -> float | None:
        """Feret's diameter, between the middles of the pixels' sides."""
        if self._mm is None:
            return None
        sides = np.array([(0.5, 0), (-0.5, 0), (0, 0.5), (0, -0.5)])
        points = (cv2.convexHull(boundary) + sides).reshape(-1, 2) * self._mm
        return float(np.linalg.norm(points[:, None] - points, axis=2).max())

    def to_edge(self, patch: Patch) -> float | None:
        return None if self._to_edge is None else float(patch.of(self._to_edge).min())


def lesions_of(class_map: ClassMap, products: Iterable[Product] = (), **options: Any) -> Lesions:
    """Measures a class map's lesions, with the options of `find_lesions`."""
    header = class_map.header
    names = dict(zip(header.classes, header.class_names, strict=True))
    planes = {each.header.name: (each.values, each.header.reduction) for each in products}
    return find_lesions(
        class_map.labels, names, header.pixel_size_um, planes, reduction=header.reduction, **options
    )


def is_measurable(header: ProductHeader, image: ImageDescription) -> bool:
    """Whether a product is one final plane that lies on this image."""
    own = header.acquisition == image.name and header.name not in MAP_PRODUCTS and not header.provisional
    return own and header.axes == ("y", "x") and covers(header.shape, header.reduction, image.shape[1:])


def covers(shape: tuple[int, ...], reduction: int, full: tuple[int, ...]) -> bool:
    return all(abs(own - whole / reduction) < 1 for own, whole in zip(shape, full, strict=True))
