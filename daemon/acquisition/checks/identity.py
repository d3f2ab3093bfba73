"""Checks that the same subject is in view, before its data are added to."""

from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ....pipeline.quality import MOST_CLIPPED
from ....pipeline.registration import likeness
from ....pipeline.registration.likeness import Detail, Likeness
from ....protocols.data.image import BAND_FRAMES, LINE_FRAMES
from ....protocols.errors import HOW_TO_VOUCH, BandloomError, DamagedError, SubjectError
from ....protocols.frames import Frame, FrameHeader, Place
from ....store.scan import ScanCube, StoredScan
from ..engine.resolution import ResolvedAcquisition
from ..engine.sequencer import Sequencer
from ..exposure.auto_exposure import Exposure

# For each image: so many frames are read, and so many lines exposed again.
CANDIDATES, LINES = 4, 8
# A second view is exposed only if the first proves nothing.
MOST_VIEWS = 2


@dataclass(frozen=True)
class _View:
    """A stored frame, or a few lines, to expose again."""

    cube: ScanCube
    resolved: ResolvedAcquisition
    headers: Sequence[FrameHeader]
    detail: Detail
    sound: bool
    """One that is spoilt, or to be retaken, can show that the subject is the same but not that it differs."""


class _Comparison(NamedTuple):
    """How frames of one layout show a subject."""

    least_frames: int
    candidates: Callable[[Sequence[FrameHeader]], list[Sequence[FrameHeader]]]
    detail: Callable[[list[np.ndarray], int], Detail]


def detail_of(cube: ScanCube, frames: Sequence[Frame], longest_side: int = likeness.LONGEST_SIDE) -> Detail:
    pictures = [likeness.flat_fielded(frame, cube.image, cube.references) for frame in frames]
    return _COMPARISONS[cube.image.frame_axes].detail(pictures, longest_side)


def check_subject(
    scan: StoredScan | str,
    acquisitions: Sequence[ResolvedAcquisition],
    sequencer: Sequencer,
    vouched: bool,
    doubted: frozenset[Place] = frozenset(),
) -> bool:
    """Raises unless that scan's subject is in view. Gives whether this rests on the operator's word alone."""
    name, views = scan if isinstance(scan, str) else scan.description.id, []
    with suppress(BandloomError):
        scan = StoredScan(scan) if isinstance(scan, str) else scan
        name = scan.description.id
        views = _views(scan, acquisitions, doubted | scan.journal.spoilt)
    differs = False
    for view in views[:MOST_VIEWS]:
        if (found := _compare(view, sequencer)) == "same":
            return False
        differs |= found == "different" and view.sound
    if differs:
        raise SubjectError(
            f"What is in view is not the subject of scan {name}, or it has moved too far, so nothing was "
            "added. Put that subject back as it lay, or start a new scan."
        )
    if not vouched:
        raise SubjectError(
            f"The frames of scan {name} cannot show whether the same subject is in view, so nothing was "
            f"added. {HOW_TO_VOUCH}"
        )
    return True


def _views(
    scan: StoredScan, acquisitions: Sequence[ResolvedAcquisition], doubted: frozenset[Place]
) -> list[_View]:
    """Finds stored views with structure, the most telling first."""
    views: list[_View] = []
    for resolved in acquisitions:
        cube = scan.cube(resolved.acquisition.name)
        if cube.image.shape != resolved.image.shape or not cube.headers:
            continue
        sound = [
            header
            for header in cube.headers
            if (header.acquisition, header.index) not in doubted and (header.clipped or 0) <= MOST_CLIPPED
        ]
        comparison = _COMPARISONS[cube.image.frame_axes]
        is_sound = len(sound) >= comparison.least_frames
        for headers in comparison.candidates(sound if is_sound else cube.headers):
            with suppress(DamagedError):
                detail = detail_of(cube, [cube.frame(header.index) for header in headers])
                if detail.tiles():
                    views.append(_View(cube, resolved, headers, detail, is_sound))
        if sum(view.sound for view in views) >= MOST_VIEWS:
            break

    def worth(view: _View) -> tuple[bool, int, float]:
        return view.sound, len(view.detail.tiles()), view.detail.contrast / (view.detail.noise.std() + 1e-9)

    return sorted(views, key=worth, reverse=True)


def _spread(headers: Sequence[FrameHeader], count: int) -> list[FrameHeader]:
    places = np.linspace(0, len(headers) - 1, count).round().astype(int)
    return [headers[place] for place in sorted(set(places.tolist()))]


def _bands(headers: Sequence[FrameHeader]) -> list[Sequence[FrameHeader]]:
    """Picks a few bands to compare, and the brightest, since a dye may glow in only a few."""
    brightest = max(headers, key=lambda header: (header.level or 0) / (header.exposure_ms or 1))
    return [[header] for header in dict.fromkeys((brightest, *_spread(headers, CANDIDATES)))]


def _lines(headers: Sequence[FrameHeader]) -> list[Sequence[FrameHeader]]:
    spread = _spread(headers, 2 * LINES)
    return [spread[0::2], spread[1::2]] if len(spread) > LINES else [spread]


_COMPARISONS = {
    BAND_FRAMES: _Comparison(1, _bands, lambda pictures, side: likeness.frame_detail(pictures[0], side)),
    LINE_FRAMES: _Comparison(likeness.LEAST_LINES, _lines, lambda lines, _: likeness.line_detail(lines)),
}


def _compare(view: _View, sequencer: Sequencer) -> Likeness:
    """Exposes the view again, without storing it, and compares."""
    resolved = view.resolved
    dark = view.cube.references and view.cube.references.dark(0)
    meter = resolved.meter(float(np.median(dark.offset[::5, ::5])) if dark else 0.0)
    exposure_ms = min(header.requested_exposure_ms or resolved.probe_ms for header in view.headers)
    events = [resolved.events[header.index] for header in view.headers]
    with closing(sequencer.run(resolved, events, Exposure(meter, (exposure_ms, exposure_ms)))) as frames:
        fresh = list(frames)
    sequencer.light_path.confirm()
    return likeness.likeness(view.detail, detail_of(view.cube, fresh))
