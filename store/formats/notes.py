"""What Bandloom writes into an export for which the format has no field."""

import json

from pydantic import BaseModel, PositiveFloat

from ...protocols.data.image import Bayer, ImageDescription
from ...protocols.plan import Mode


class Notes(BaseModel):
    values: str | None = None
    """In words, for people."""
    counts_of: Mode | None = None
    """The values are raw counts, which would need this calibration."""
    calibrated: Mode | None = None
    """The values have had this calibration."""
    prepared: bool = False
    """They need neither calibration nor registration."""
    bayer: Bayer | None = None
    colour: bool = False
    scale: PositiveFloat = 1.0
    saturation: float | None = None
    exposures_ms: list[float | None] | None = None
    empty_bands: list[int] = []
    """They are all NaN: never taken, or marked bad."""
    subject: str | None = None

    @classmethod
    def of(cls, image: ImageDescription, subject: str | None) -> "Notes":
        notes = cls(
            **image.model_dump(include={"bayer", "colour", "prepared", "scale", "saturation"}),
            subject=subject or None,
        )
        if image.mode and image.prepared:
            notes.calibrated, notes.values = image.mode, f"{image.mode}, calibrated and registered"
        elif image.mode:
            notes.counts_of, notes.values = image.mode, f"raw camera counts, NOT calibrated {image.mode}"
        return notes

    def as_json(self) -> str:
        return json.dumps(self.model_dump(exclude_defaults=True), separators=(",", ":"))
