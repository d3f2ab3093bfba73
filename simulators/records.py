"""What a bench is told, and what it tells."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from ..protocols.base import Frozen
from ..protocols.frames import Affine

Target = Literal["subject", "white", "blank", "cap"]
Side = Annotated[int, Field(ge=16, le=4096)]


class BenchConfig(Frozen):
    rig: Literal["lctf"] = "lctf"
    seed: NonNegativeInt = 0
    """Changes the motion and the noise, and nothing else."""
    subject: NonNegativeInt = 0
    """Which phantom."""
    scene: str | None = None
    """The path of a cube to replay in place of the phantom; the sensor then takes its size."""
    shape: tuple[Side, Side] = (1040, 1392)
    """The sensor's rows and columns."""
    time_scale: NonNegativeFloat = 1.0
    """Multiplies every delay. Pixels and motion stay those of unscaled time."""
    moving: bool = True
    readout_ms: NonNegativeFloat = 50.0
    settle_ms: NonNegativeFloat = 50.0
    early_snap: bool = True
    """A snap returns when the exposure ends, not when the readout does."""
    baud: PositiveInt = 115200
    latency_ms: NonNegativeFloat = 0.0
    """What a USB serial adapter adds to each reply."""
    bit_depth: Literal[12, 16] = 12
    clip_fraction: Annotated[float, Field(ge=0.1, le=1)] = 1.0
    """The part of full scale at which the sensor clips."""
    room_light: NonNegativeFloat = 0.0
    """1 is a lit room."""


class Exposure(Frozen):
    """What truly happened to one frame."""

    camera: str
    time: float
    """The `time.monotonic()` at which the exposure began."""
    end_time: float
    exposure_ms: float
    wavelength_nm: float
    """What the filter was driven to when the exposure began."""
    wavelengths_nm: tuple[tuple[float, float], ...]
    """Each wavelength that the filter passed, with its share of the exposure."""
    settled: bool
    """The filter passed `wavelength_nm` alone, from start to end."""
    lamps: tuple[str, ...]
    """Those whose shutter was open for any part of the exposure."""
    target: Target
    pose: Affine
    """Takes the first band's x, y to this frame's, in unbinned pixels of the whole sensor."""
    crc32: int
    """`zlib.crc32` of the pixels."""


class ShutterMove(Frozen):
    time: float
    """By `time.monotonic()`."""
    shutter: str
    is_open: bool
