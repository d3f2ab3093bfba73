"""Where a band lies: its affine transform and, if the subject has changed shape, a smooth field."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ...protocols.frames import Affine
from ...protocols.products import Product, ProductHeader
from ..compute.kernels import compiled

DEFORMATION, MISALIGNMENT = "deformation", "misalignment"


@dataclass(frozen=True, slots=True)
class Field:
    """Samples on the reference band, one in the middle of each square of `reduction` pixels."""

    values: np.ndarray
    """3, rows, columns; float32 pixels. The x and y to add to the transform's, and the misalignment left."""
    reduction: int
    tolerance_px: float
    """A pixel with more misalignment left has no true value."""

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

    def places(self, shape: tuple[int, ...]) -> np.ndarray:
        """2, rows, columns: the x, y in this band of each of the reference band's pixels."""
        field = self.field or _RIGID
        out = np.empty((3, *shape), np.float32)
        fill_places(np.array(self.transform), field.values, field.reduction, 0, out)
        return out[:2]


_RIGID = Field(np.zeros((3, 2, 2), np.float32), 64, np.inf)


def sample_places(side: int, reduction: int) -> np.ndarray:
    """Where a field's samples lie, along a side of this many pixels."""
    return np.arange(-(-side // reduction)) * reduction + (reduction - 1) / 2


@compiled(error_model="numpy")
def fill_places(transform: np.ndarray, values: np.ndarray, reduction: int, top: int, out: np.ndarray) -> None:
    """Fills `out` (3, rows, columns) with the x, y and misalignment of the rows from `top` on.

    The field is linear between its samples, and carries on so beyond the outermost.
    """
    _, rows, columns = values.shape
    middle, line = (reduction - 1) / 2, np.empty(columns)
    for row in range(out.shape[1]):
        y = (top + row - middle) / reduction
        i = min(max(int(y), 0), rows - 2)
        for plane in range(3):
            for j in range(columns):
                line[j] = values[plane, i, j] + (y - i) * (values[plane, i + 1, j] - values[plane, i, j])
                if plane < 2:
                    x, along = j * reduction + middle, transform[plane]
                    line[j] += along[0] * x + along[1] * (top + row) + along[2]
            left = 0
            for j in range(columns - 1):
                right = out.shape[2] if j == columns - 2 else int((j + 1) * reduction + middle) + 1
                slope = (line[j + 1] - line[j]) / reduction
                first, step = np.float32(line[j] + slope * (left - j * reduction - middle)), np.float32(slope)
                run = out[plane, row, left:right]
                for k in range(np.int32(len(run))):
                    run[k] = first + step * np.float32(k)
                left = right
