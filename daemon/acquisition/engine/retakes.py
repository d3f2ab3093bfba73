"""Takes stored frames again, so that the scan can only get better."""

import tempfile
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

import numpy as np

from ....pipeline.quality import LEAST_LEVEL, MOST_CLIPPED
from ....pipeline.registration import likeness
from ....protocols.data.quality import Quality
from ....protocols.errors import DamagedError, InputError
from ....protocols.frames import Frame, FrameHeader
from ....store.scan import ScanCube, StoredScan, results
from ..checks.identity import detail_of
from .procedures import USUAL_REFLECTANCE, SampleProcedure

# Of the stored frame's light a millisecond, and of its contrast.
DIMMEST, SOFTEST = 0.8, 0.75
# Below this level, two frames' light differs by noise.
TELLING_LEVEL = 0.05
# Blur is judged on pixels as they are, or nearly.
SHARP_SIDE = 1024
LISTED = 5


class Retakes:
    """Judges each frame that would replace a usable one.

    It waits on disk until the room and the lamps have been checked. However the retake fails, the stored
    frames stand.
    """

    def __init__(self, scan: StoredScan) -> None:
        self._scan = scan
        self._usable = scan.journal.current.keys() - scan.journal.spoilt
        self._declined: dict[tuple[str, int], str] = {}
        self._waiting: dict[tuple[str, int], tuple[FrameHeader, int]] = {}
        self._file: IO[bytes] | None = None
        self._faulty: set[tuple[str, int]] = set()
        with suppress(ValueError, InputError):
            for quality in Quality.among(results.load_findings(scan.path)).values():
                self._faulty = {(each.acquisition, each.index) for each in quality.retake}

    @property
    def declined(self) -> str | None:
        """Which stored frames stay, and why."""
        told = [f"frame {index} of '{name}', as {why}" for (name, index), why in self._declined.items()]
        more = [f"and {len(told) - LISTED} more"] if len(told) > LISTED else []
        return f"Kept as stored: {'; '.join(told[:LISTED] + more)}." if told else None

    def choose_exposures(self, procedures: list[SampleProcedure]) -> list[SampleProcedure]:
        """Frees the exposure of frames that clipped or were dark, and leaves out those that none can mend."""
        for procedure in procedures:
            self._choose_exposure(procedure)
        if self.declined and not any(procedure.events for procedure in procedures):
            raise InputError(
                f"No retake can help. {self.declined} Change the light or the plan, and scan anew."
            )
        return [procedure for procedure in procedures if procedure.events]

    def holds(self, frame: Frame) -> bool:
        """Whether it takes charge of this frame. Any other can be stored at once."""
        place = frame.header.acquisition, frame.header.index
        if place not in self._usable:
            return False
        self._file = self._file or tempfile.TemporaryFile(dir=self._scan.path, prefix=".partial-")  # noqa: SIM115
        self._waiting[place] = frame.header, self._file.tell()
        np.save(self._file, frame.pixels)
        return True

    def better(self) -> Iterator[Frame]:
        """Gives the waiting frames that are no worse than those stored, once the light is closed."""
        for place, (header, offset) in self._waiting.items():
            assert self._file
            self._file.seek(offset)
            frame = Frame(header, np.load(self._file))
            if why := self._why_worse(frame):
                self._declined[place] = why
            else:
                yield frame

    def close(self) -> None:
        self._waiting.clear()
        if self._file:
            self._file.close()

    def _choose_exposure(self, procedure: SampleProcedure) -> None:
        resolved, current = procedure.resolved, self._scan.journal.current
        shortest, longest = procedure.limits_ms
        least_ms = resolved.camera_spec.min_exposure_ms
        most_ms = max(resolved.acquisition.max_exposure_ms, longest)
        for event in procedure.events:
            if (place := (resolved.acquisition.name, event.index)) not in self._usable:
                continue
            level, exposure_ms = current[place].level or 0, current[place].requested_exposure_ms or longest
            # A shadow may have passed, so the white's promise counts as well as the frame's.
            brightness = max(level / exposure_ms, USUAL_REFLECTANCE * procedure.white.get(event.band, 0))
            if (current[place].clipped or 0) > MOST_CLIPPED:
                if exposure_ms <= least_ms:
                    self._declined[place] = "it clipped at the camera's shortest exposure"
                shortest = least_ms
                procedure.listed_ms.pop(event.band, None)
            elif level < LEAST_LEVEL and not resolved.fluorescent:
                if brightness * most_ms < LEAST_LEVEL:
                    self._declined[place] = f"it would be too dark even at {most_ms:g} ms"
                longest = most_ms
                procedure.listed_ms.pop(event.band, None)
        procedure.events = tuple(
            event for event in procedure.events if (procedure.image.name, event.index) not in self._declined
        )
        procedure.limits_ms, procedure.pre_scans = (shortest, longest), False

    def _why_worse(self, frame: Frame) -> str | None:
        new, cube = frame.header, self._scan.cube(frame.header.acquisition)
        try:
            stored = cube.frame(new.index)
        except DamagedError:
            return None
        old = stored.header
        old_level, new_level, had_clipped = old.level or 0, new.level or 0, (old.clipped or 0) > MOST_CLIPPED
        if (new.clipped or 0) > max(old.clipped or 0, MOST_CLIPPED):
            return f"{new.clipped:.0%} of the new one clipped"
        # A frame that clipped had at least the light that it shows.
        light = new_level * (old.exposure_ms or 1) / (new.exposure_ms or 1)
        was_dark = old_level < LEAST_LEVEL and cube.image.mode != "fluorescence"
        lost_light = old_level > TELLING_LEVEL and light < DIMMEST * old_level
        if lost_light or (was_dark and new_level < old_level):
            return "the new one is darker"
        faulty = had_clipped or was_dark or (new.acquisition, new.index) in self._faulty
        fresh = detail_of(cube, [frame])
        if faulty:
            return self._why_misplaced(cube, stored, fresh)
        alike = likeness.correlation(detail_of(cube, [stored]), fresh)
        if alike is None:
            return None
        before, after = (detail_of(cube, [each], SHARP_SIDE) for each in (stored, frame))
        if after.contrast < SOFTEST * before.contrast:
            return "the new one is blurred"
        return "the new one cannot be aligned with it" if alike < likeness.DIFFERENT else None

    def _why_misplaced(self, cube: ScanCube, stored: Frame, fresh: likeness.Detail) -> str | None:
        """Judges a retake's alignment by its nearest sound neighbour, since a faulty frame is no measure."""
        name, index = cube.image.name, stored.header.index
        sound = self._usable - self._faulty - {(name, index)}
        lit = (each for each in cube.headers if (each.level or 0) >= LEAST_LEVEL)
        others = [each for each in lit if (name, each.index) in sound]
        if cube.image.in_register or not others:
            return None
        nm = stored.header.wavelength_nm or 0
        nearest = min(others, key=lambda each: abs((each.wavelength_nm or 0) - nm))
        with suppress(DamagedError):
            neighbour = detail_of(cube, [cube.frame(nearest.index)])
            old, new = (likeness.correlation(neighbour, each) for each in (detail_of(cube, [stored]), fresh))
            if old is not None and new is not None and new < min(old, likeness.DIFFERENT):
                return "the new one cannot be aligned with its neighbours"
        return None
