"""Turns values into pictures. Every colour here stays apart from the others with any colour blindness."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import cv2
import numpy as np

from ..protocols.frames import ClassMap

# Okabe and Ito's palette, the lightest first, since it is seen on dark.
PALETTE = ("#56B4E9", "#F0E442", "#009E73", "#CC79A7", "#E69F00", "#0072B2", "#D55E00", "#FFFFFF")
CLIPPED, UNKNOWN = "#FF6A00", "#2A1F3D"
_GREY = np.arange(256, dtype=np.uint8)[:, None]
RAMPS = {
    "grey": np.repeat(_GREY, 3, axis=1),
    "cividis": cv2.applyColorMap(_GREY, cv2.COLORMAP_CIVIDIS)[:, 0, ::-1].copy(),
}
NORMAL_NAMES = ("healthy", "normal", "background", "reference")
_class_places = {"healthy": 0, "normal": 0, "tumour": 1, "tumor": 1}


@dataclass(frozen=True)
class Picture:
    """A picture for the screen, with its caption.

    What is said of a picture travels with its pixels, so that no caption is ever another frame's.
    """

    rgb: np.ndarray | None = None
    caption: str = ""
    subject: str = ""
    """Zoom is kept for as long as this stays the same."""
    shape: tuple[int, ...] = ()
    """The image's rows and columns, of which the picture has every `step`th."""
    step: int = 1
    pixel_size_um: tuple[float, float] | None = None
    ramp: dict[str, Any] | None = None
    legend: dict[str, str] = field(default_factory=dict)
    badge: str = ""
    caution: bool = False
    number: int | None = None

    def encoded(self) -> tuple[dict[str, Any], bytes]:
        facts = {each.name: getattr(self, each.name) for each in fields(self) if each.name != "rgb"}
        if self.rgb is None:
            return facts, b""
        whole_colour = (cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444)
        bgr = cv2.cvtColor(self.rgb, cv2.COLOR_RGB2BGR)
        return facts, cv2.imencode(".jpg", bgr, (cv2.IMWRITE_JPEG_QUALITY, 93, *whole_colour))[1].tobytes()


@dataclass(frozen=True)
class Feed:
    state: Callable[[], Hashable]
    """Cheap, and changes whenever the picture does. It is asked only while somebody looks."""
    draw: Callable[[], Picture]


def class_colour(name: str) -> str:
    """Gives a class's colour, which is the same wherever it is shown."""
    place = _class_places.setdefault(name.casefold(), max(_class_places.values()) + 1)
    # The first two colours mean normal tissue and tumour, however many names have been seen.
    return PALETTE[place if place < 2 else 2 + (place - 2) % (len(PALETTE) - 2)]


def channels(colour: str) -> np.ndarray:
    return np.frombuffer(bytes.fromhex(colour[1:]), np.uint8)


def ramp_key(ramp: str, low: float, high: float, quantity: str) -> dict[str, Any]:
    colours = [f"#{colour.tobytes().hex()}" for colour in RAMPS[ramp][::51]]
    low_text, high_text = (f"{end:.0f}" if abs(end) >= 100 else f"{end:.3g}" for end in (low, high))
    return {"colours": colours, "low": low_text, "high": high_text, "quantity": quantity}


def shaded(
    values: np.ndarray, quantity: str, ramp: str = "grey", limits: tuple[float, float] | None = None
) -> Picture:
    known = np.isfinite(values)
    if limits is None and (sample := values[known][:: 1 + values.size // 40_000]).size:
        least, most = np.percentile(sample, (0.5, 99.5)).tolist()
        # Pale tissue that filled the scale would light up a dark room.
        limits = min(0.0, least), most + float(np.median(sample)) * 0.4
    low, high = limits or (0.0, 1.0)
    levels = np.clip(np.where(known, values - low, 0) * (255 / max(high - low, 1e-12)), 0, 255)
    unknown = UNKNOWN if ramp == "grey" else "#FFFFFF"
    rgb = RAMPS[ramp].take(levels.astype(np.uint8), axis=0)
    return _with_unknown(Picture(rgb, ramp=limits and ramp_key(ramp, low, high, quantity)), known, unknown)


def coloured(view: np.ndarray) -> Picture:
    rgb = np.ascontiguousarray((np.nan_to_num(view) * 255).astype(np.uint8))
    return _with_unknown(Picture(rgb), np.isfinite(view[..., 0]))


def with_classes(picture: Picture, labels: np.ndarray, class_map: ClassMap) -> Picture:
    """Draws a class map over a picture.

    Each class is tinted, and all but normal tissue outlined; in stripes while the map is provisional.
    """
    assert picture.rgb is not None
    header, rgb = class_map.header, picture.rgb.copy()
    width, shown = 1 + max(labels.shape) // 600, labels != 0
    if header.provisional:
        diagonals = np.arange(sum(labels.shape) - 1) // (5 * width) % 2 == 0
        shown = np.lib.stride_tricks.sliding_window_view(diagonals, labels.shape[1])
    colours = _distinct_colours(header.class_names)
    for value, name in zip(header.classes, header.class_names, strict=True):
        inside, colour, is_normal = labels == value, channels(colours[name]), name.casefold() in NORMAL_NAMES
        _tint(rgb, inside & shown, colour, 0.14 if is_normal else 0.36)
        # Its outline would hide the colour of a small patch of another class.
        if not is_normal:
            others = ((labels != 0) & ~inside).view(np.uint8)
            _tint(rgb, inside & (cv2.dilate(others, np.ones((2 * width + 1,) * 2, np.uint8)) > 0), colour, 1)
    # Left as they are, pixels without a class would pass for normal tissue.
    return _with_unknown(replace(picture, rgb=rgb, legend=colours | picture.legend), labels != 0)


def _distinct_colours(names: Sequence[str]) -> dict[str, str]:
    """Each class's usual colour, unless an earlier class of this map has it."""
    colours: dict[str, str] = {}
    for name in names:
        free = (each for each in (class_colour(name), *PALETTE[::-1]) if each not in colours.values())
        colours[name] = next(free, class_colour(name))
    return colours


def _tint(rgb: np.ndarray, where: np.ndarray, colour: np.ndarray, strength: float) -> None:
    table = np.rint(_GREY * (1.0 - strength) + colour * float(strength)).astype(np.uint8)
    cv2.copyTo(cv2.LUT(rgb, table[:, None]), where.view(np.uint8), rgb)


def _with_unknown(picture: Picture, known: np.ndarray, colour: str = UNKNOWN) -> Picture:
    assert picture.rgb is not None
    picture.rgb.reshape(-1, 3)[np.flatnonzero(~known)] = channels(colour)
    return picture if known.all() else replace(picture, legend=picture.legend | {"no value": colour})
