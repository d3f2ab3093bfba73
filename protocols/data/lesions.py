"""The sizes of the lesions in a class map."""

from typing import ClassVar

from pydantic import ConfigDict, Field

from ..base import FrozenModel
from ..frames import StageResult


class Lesion(FrozenModel):
    """One connected piece of a class. Millimetres are None where the pixel size is unknown."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    class_value: int = Field(alias="class")
    class_name: str
    area_px: int
    """In the map's pixels."""
    area_mm2: float | None
    longest_mm: float | None
    untrimmed_area_mm2: float | None
    """Of the whole connected piece, with the thin strands that join it."""
    untrimmed_longest_mm: float | None
    edge_mm: float | None
    """To the tissue's edge; None where none is in view."""
    cut_off: bool
    """It reaches the end of what was seen, and so may be larger."""
    unclassified_share: float
    """Of its pixels, such as glare, that went with their surroundings."""
    centre: tuple[float, float]
    """In the image's pixels, as x, y."""
    outline: tuple[tuple[float, float], ...]
    """Corners as x, y, in the image's pixels."""
    means: dict[str, float | None]
    """Each product's mean over the pixels that have a value."""

    def describe(self) -> str:
        sizes = [f"{self.area_px} pixels, of unknown size"]
        if self.area_mm2 is not None:
            sizes = [f"{self.area_mm2:.4g} mm2", f"{self.longest_mm:.3g} mm long"]
        sizes += [] if self.edge_mm is None else [f"{self.edge_mm:.3g} mm from the edge"]
        sizes += [f"{name} {mean:.3g}" for name, mean in self.means.items() if mean is not None]
        return ", ".join([self.class_name, *sizes, *["cut off by the view"] * self.cut_off])


class Specks(FrozenModel):
    """The pieces of one class that are not listed as lesions."""

    model_config = Lesion.model_config

    class_value: int = Field(alias="class")
    class_name: str
    count: int
    area_px: int
    area_mm2: float | None


class Lesions(StageResult):
    """A map's `lesions`, largest first, and the `specks` of each class."""

    finding_name: ClassVar[str] = "lesions"

    lesions: tuple[Lesion, ...] = ()
    specks: tuple[Specks, ...] = ()
    normal_class: int | None = None
    """The class that is no lesion."""

    def rows(self, most: int = 5) -> dict[str, str]:
        """Describes the largest for people."""
        rows = {f"Lesion {n}": each.describe() for n, each in enumerate(self.lesions[:most], 1)}
        rest = {"Smaller lesions": len(self.lesions[most:]), "Specks": sum(s.count for s in self.specks)}
        return rows | {name: str(count) for name, count in rest.items() if count}
