"""The pictures of a scan that is played, each with its caption."""

from dataclasses import replace

import numpy as np

from ...protocols.frames import ClassMap, MapHeader
from .. import pictures, words
from ..pictures import Picture
from .playback import Playback


def band(playback: Playback, name: str, index: int) -> Picture:
    preview = playback.previews[name]
    caption = preview.image.band_name(index)
    if not preview.has_band(index):
        missing = "was not taken" if playback.done else "has not come yet"
        caption += " is blank, or could not be aligned" if index in preview.usable else f" {missing}"
    picture = pictures.shaded(preview.band(index), words.QUANTITIES[preview.image.mode])
    return _placed(playback, picture, name, caption)


def colour(playback: Playback, name: str) -> Picture:
    mix = playback.previews[name].colour
    caption = "False colour" if mix.false_colour else "Colour"
    return _placed(playback, pictures.coloured(mix.view()), name, caption)


def probability(playback: Playback, class_map: ClassMap, position: int) -> Picture:
    header = class_map.header
    values = _on_preview(playback, class_map.probabilities[position], header)
    picture = pictures.shaded(values, "Probability", "cividis", (0.0, 1.0))
    caption = f"Probability of {header.class_names[position]}"
    return _badged(_placed(playback, picture, header.acquisition, caption), header)


def with_classes(playback: Playback, picture: Picture, name: str) -> Picture:
    if (class_map := playback.map_of(name)) is None:
        return picture
    labels = _on_preview(playback, class_map.labels, class_map.header)
    return _badged(pictures.with_classes(picture, labels, class_map), class_map.header)


def _on_preview(playback: Playback, plane: np.ndarray, header: MapHeader) -> np.ndarray:
    from ...analysis.metrics import at_full_size

    preview = playback.previews[header.acquisition]
    return at_full_size(plane, header.reduction, preview.image.shape[1:])[:: preview.step, :: preview.step]


def _placed(playback: Playback, picture: Picture, name: str, caption: str) -> Picture:
    preview = playback.previews[name]
    parts = name * (len(playback.previews) > 1), caption, f"1/{preview.step} size" * (preview.step > 1)
    return replace(
        picture,
        caption=" · ".join(filter(None, parts)),
        subject=f"{playback.job.id} {preview.image.shape[1:]}",
        shape=preview.image.shape[1:],
        step=preview.step,
        pixel_size_um=preview.image.pixel_size_um,
    )


def _badged(picture: Picture, header: MapHeader) -> Picture:
    badge = f"Provisional map, from {words.counted(header.bands_used, 'band')}"
    return replace(picture, badge=badge if header.provisional else "Final map", caution=header.provisional)
