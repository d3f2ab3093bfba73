"""Small PNGs of a scan and its maps, for the report."""

import io
from collections.abc import Collection

import numpy as np
from PIL import Image, ImageColor

from ...protocols.data.image import ImageDescription
from ..reports.colour import ColourMix
from ..reports.picture import ERROR_COLOURS, as_picture, error_kinds
from .units import Calls

SIDE_PX = 360
# Cividis, in few enough steps to compress well.
PROBABILITY_COLOURS = (
    *("#00224E", "#123570", "#3B496C", "#575D6D", "#707173"),
    *("#8A8678", "#A59C74", "#C3B369", "#E1CC55", "#FEE838"),
)


def colour_mix(image: ImageDescription) -> ColourMix:
    return ColourMix(image, step=max(1, max(image.shape[1:]) // SIDE_PX))


def photograph(mix: ColourMix) -> bytes:
    picture = as_picture(mix)
    picture.thumbnail((SIDE_PX, SIDE_PX))
    return _png(picture.quantize(128))


def probability(calls: Calls) -> bytes:
    steps = len(PROBABILITY_COLOURS)
    step = (np.nan_to_num(calls.probability) * steps).clip(0, steps - 1)
    return _painted(np.where(calls.called == 0, steps, step), (*PROBABILITY_COLOURS, "#FFFFFF"))


def errors(calls: Calls, positive: Collection[int]) -> bytes:
    return _painted(error_kinds(calls.truth, calls.called, positive), ERROR_COLOURS.values())


def _painted(codes: np.ndarray, colours: Collection[str]) -> bytes:
    picture = Image.fromarray(codes.astype(np.uint8))
    picture.thumbnail((SIDE_PX, SIDE_PX), Image.Resampling.NEAREST, reducing_gap=None)
    picture.putpalette([part for colour in colours for part in ImageColor.getrgb(colour)])
    return _png(picture)


def _png(picture: Image.Image) -> bytes:
    file = io.BytesIO()
    picture.save(file, "PNG")
    return file.getvalue()
