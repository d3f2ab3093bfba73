"""Where a band lies: its affine transform and, if the subject has changed shape, a smooth field."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import cv2
import numpy as np

from ...protocols.data.registration import as_affine
from ...protocols.frames import Affine
from ...protocols.products import Product, ProductHeader
from ..compute.kernels import compiled

DEFORMATION, MISALIGNMENT = "deformation", "misalignment"
_INVERSION_STEPS = 5


@dataclass(frozen=True, slots=True)
class Field:
    """Samples on the reference band, one in the middle of each square of `reduction` pixels."""

    values: np.ndarray
    """3, rows, columns; float32 pixels. The x and y to add to the transform's, and the misalignment left."""
    reduction: int
    tolerance_px: float
    """A pixel with more misalignment left has no true value."""

    @property
    def largest_px(self) -> float:
        return float(np.hypot(*self.values[:2]).max())

    def as_product(self, band: int, band_count: int) -> Product:
        header = ProductHeader(
            name=DEFORMATION,
            axes=("c", "component", "y", "x"),
            unit="px",
            reduction=self.reduction,
            index=band,
            shape=(band_count, *self.values.shape),
            attributes={"components": ["x", "y", MISALIGNMENT], "tolerance_px": self.tolerance_px},
        )
        return Product(header, self.values)

    @classmethod
    def from_product(cls, part: Product) -> Self:
        return cls(part.values, part.header.reduction, float(str(part.header.attributes["tolerance_px"])))


class Placement(NamedTuple):
    transform: Affine
    field: Field | None = None

    def shifts(self, shape: tuple[int, ...]) -> np.ndarray:
        """Rows, columns, 2: the x, y shift from each of the reference band's pixels to its place here."""
        field = self.field or _RIGID
        lines = widened(np.array(self.transform) - np.eye(2, 3), field, shape[1])
        return np.dstack(list(dense(lines[:2], range(shape[0]), field)))

    def seen_from(self, reference: "Placement", shape: tuple[int, ...]) -> "Placement":
        """The same band's placement on another reference band's pixels."""
        back = np.linalg.inv(np.vstack([reference.transform, [0, 0, 1]]))
        transform = np.array(self.transform) @ back
        if not (field := self.field or reference.field):
            return Placement(as_affine(transform))
        samples = np.meshgrid(*(sample_places(side, field.reduction) for side in shape[::-1]))
        places = posed = np.tensordot(back[:2], [*samples, np.ones_like(samples[0])], 1)
        for _ in range(_INVERSION_STEPS):
            places = posed - np.tensordot(back[:2, :2], reference._field_at(places)[:2], 1)
        own, other = self._field_at(places), reference._field_at(places)
        shifts = own[:2] - np.tensordot(transform[:, :2], other[:2], 1)
        values = np.array([*shifts, np.maximum(own[2], other[2])], np.float32)
        return Placement(as_affine(transform), replace(field, values=values))

    def _field_at(self, places: np.ndarray) -> np.ndarray:
        field = self.field or _RIGID
        xs, ys = ((places + 0.5) / field.reduction - 0.5).astype(np.float32)
        return np.array(
            [cv2.remap(each, xs, ys, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE) for each in field.values]
        )


_RIGID = Field(np.zeros((3, 2, 2), np.float32), 64, np.inf)


def sample_places(side: int, reduction: int) -> np.ndarray:
    """Where a field's samples lie, along a side of this many pixels."""
    return np.arange(-(-side // reduction)) * reduction + (reduction - 1) / 2


def row_weights(rows: range, field: Field) -> tuple[np.ndarray, np.ndarray]:
    """For each row of pixels: the row of samples before it, and how far it is on the way to the next."""
    along = (np.array(rows) + 0.5) / field.reduction - 0.5
    before = along.astype(np.int64).clip(0, field.values.shape[1] - 2)
    return before, (along - before).astype(np.float32)


def dense(lines: np.ndarray, rows: range, field: Field) -> np.ndarray:
    """Interpolates what `widened` gave at these rows of pixels, as 3, rows, columns."""
    before, shares = row_weights(rows, field)
    return lines[:, before] + shares[:, None] * (lines[:, before + 1] - lines[:, before])


def widened(transform: np.ndarray, field: Field, columns: int) -> np.ndarray:
    """Spreads a field along each row of samples to every column of pixels.

    Gives 3, rows of samples, columns of pixels: the transform's x and y with the field's, and the
    misalignment. The field is linear between its samples, and carries on so beyond the outermost.
    """
    lines = np.empty((*field.values.shape[:2], columns), np.float32)
    _widen(transform, field.values.astype(np.float32, order="C"), field.reduction, lines)
    return lines


@compiled(error_model="numpy")
def _widen(transform: np.ndarray, values: np.ndarray, reduction: int, lines: np.ndarray) -> None:
    along = (np.arange(lines.shape[2]) + 0.5) / reduction - 0.5
    before = np.minimum(along.astype(np.uint32), np.uint32(values.shape[2] - 2))
    shares = along - before
    for plane in range(3):
        run, rise, start = transform[plane] if plane < 2 else np.zeros(3)
        for row in range(lines.shape[1]):
            own, first = values[plane, row], start + rise * (row * reduction + (reduction - 1) / 2)
            for x in range(lines.shape[2]):
                j = before[x]
                lines[plane, row, x] = first + run * x + own[j] + shares[x] * (own[j + np.uint32(1)] - own[j])
