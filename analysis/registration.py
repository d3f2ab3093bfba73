"""The streaming registration, on a stored cube."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..pipeline.calibrate import Calibrate
from ..pipeline.register import Register
from ..pipeline.stage import run_stages
from ..protocols.cube import Cube
from ..protocols.errors import InputError
from ..protocols.frames import IDENTITY, Affine, Frame, FrameHeader
from ..store.scan.export import write_scan
from .examples import Progress


@dataclass(frozen=True)
class Registration:
    reference_band: int
    transforms: list[Affine]
    """For each band, takes the reference band's x, y to that band's."""
    unusable_bands: list[int]
    """Blank, not taken or not aligned; their transforms only repeat the last good one."""


def register(cube: Cube, out: Path | None = None, progress: Progress | None = None) -> Registration:
    """With `out`, also writes the calibrated and registered cube."""
    image = cube.image
    if image.sweep != "bands":
        raise InputError(f"{cube.name} was taken line by line, so its bands are in register already.")
    if out and out.suffix.lower() != ".zarr":
        raise InputError(f"{out.name} must end in .zarr.")
    aligned: dict[int, FrameHeader] = {}

    def frames() -> Iterator[Frame]:
        for topic, output in run_stages([Calibrate(), Register()], cube):
            if topic == Register.topic and isinstance(output, Frame):
                if output.header.usable:
                    aligned[output.header.index] = output.header
                if progress:
                    progress(output.header.index + 1, image.frame_count, "Registering")
                yield output

    if out:
        write_scan(out, image.replace(mode=None, dtype="float32", scale=1.0, saturation=None), frames())
    else:
        for _ in frames():
            pass
    if not aligned:
        raise InputError(f"{cube.name} has no band that shows anything.")
    transforms: list[Affine] = []
    for index in range(image.frame_count):
        found = aligned[index].transform if index in aligned else None
        transforms.append(found or (transforms[-1] if transforms else IDENTITY))
    return Registration(min(aligned), transforms, sorted(set(range(image.frame_count)) - set(aligned)))
