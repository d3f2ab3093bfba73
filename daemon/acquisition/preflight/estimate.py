"""Estimates a scan's time and light dose and, in a dry run, finds all that would stop it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from ....protocols.errors import InputError
from ....protocols.frames import FrameHeader
from ....protocols.plan import Plan
from ....protocols.rig import Rig
from ....protocols.rpc.status import DryRunReport, ReferenceFit, Span
from ..actuators.wheel import WHEEL_S
from ..checks.light import LONGEST_BACKGROUND_MS, background_events
from ..engine.procedures import SampleProcedure
from ..engine.resolution import ResolvedAcquisition
from ..engine.sequencer import Sequencer
from ..exposure.auto_exposure import AIM
from ..instrument import Instrument
from . import reference_lookup, requirements

# Under auto-exposure a subject lies between the white target and this share of it.
DARKEST_SUBJECT = 0.03
MOST_EXPOSURES_A_BAND = 1.5
TIMED_FRAMES = 3
SOFTWARE_S = 0.002
SHUTTER_S = 0.02


@dataclass(frozen=True)
class Pace:
    """Seconds besides the exposure."""

    between_frames: float
    lone_frame: float
    """For a frame whose move is not hidden behind a readout."""


def measure_pace(resolved: ResolvedAcquisition, sequencer: Sequencer) -> Pace:
    """Times a few frames with the shutters closed. Nothing moves."""
    spec, timings = resolved.camera_spec, []
    for _ in range(TIMED_FRAMES):
        sequencer.unlit(resolved, spec.min_exposure_ms)
        timings.append(sequencer.last_frame_s)
    snap_s, readout_s = np.min(timings, axis=0).tolist()
    moved = resolved.events[0].targets.keys() - resolved.wheels.keys()
    move_s = max((sequencer.actuators[name].move_s(resolved.triggers) for name in moved), default=0.0)
    if resolved.triggers:
        between_s = max(readout_s, move_s)
    elif spec.overlap_margin_ms is not None:
        between_s = max(readout_s, snap_s + spec.overlap_margin_ms / 1000 + move_s)
    else:
        between_s = readout_s + move_s
    return Pace(between_s + SOFTWARE_S, readout_s + move_s + SOFTWARE_S)


def estimate(
    procedures: Sequence[SampleProcedure], instrument: Instrument, paces: Sequence[Pace] = ()
) -> tuple[Span, Span]:
    """Gives seconds, and J/cm² from the lamps whose irradiance is known.

    Without measured `paces` it goes by the rig file alone, and is on the quick side.
    """
    rig = instrument.rig
    seconds, dose = np.zeros(2), np.zeros(2)
    wheels: dict[str, int] = {}
    lamp_checks_s: dict[str, float] = {}
    for procedure, measured in zip_longest(procedures, paces):
        resolved, readout_s = procedure.resolved, procedure.resolved.camera_spec.readout_ms / 1000
        pace = measured or Pace(readout_s, readout_s)
        lamp_checks_s |= dict.fromkeys(resolved.lamps, pace.lone_frame)
        shortest, longest = procedure.limits_ms
        exposures, further = np.array([1.0, 1.0]), resolved.acquisition.average - 1
        if shortest < longest and not (procedure.pre_scanned or procedure.listed_ms):
            exposures[1] = MOST_EXPOSURES_A_BAND + 2 / len(procedure.events)
        if len(procedure.events) == 1:  # It is exposed again, after a background frame.
            exposures += (0.25, 1.0)
            seconds += pace.lone_frame
        for event in (*procedure.pre_scanned, *procedure.events):
            white_ms = AIM / procedure.white[event.band] if event.band in procedure.white else None
            span_ms = (white_ms / 2, white_ms / DARKEST_SUBJECT) if white_ms else (shortest, longest)
            least_ms, most_ms = procedure.limits_at(event)
            exposure_s = np.clip(span_ms, least_ms, most_ms) / 1000
            lit_s = exposures * (exposure_s + pace.between_frames) + further * (exposure_s + readout_s)
            lit_s += (exposures - 1) * pace.lone_frame
            seconds += lit_s
            dose += lit_s * _watts_cm2(rig, event.channel.lamp)
        seconds += pace.lone_frame - pace.between_frames + SHUTTER_S * len(resolved.lamps)
        seconds[1] += len(procedure.pre_scanned) * 2 * (longest / 1000 + pace.lone_frame)
        for name, position in resolved.wheels.items():
            seconds += instrument.move_seconds.get(name, WHEEL_S) * (wheels.get(name, position) != position)
            wheels[name] = position
        if procedure in ambient_checked(procedures):
            untriggered_s = pace.lone_frame if resolved.triggers else pace.between_frames
            background_s = np.minimum(procedure.limits_ms, LONGEST_BACKGROUND_MS) / 1000 + untriggered_s
            seconds += 2 * len(background_events(resolved, rig)) * background_s  # Before and after.
    seconds += sum(lamp_checks_s.values())
    dose = np.maximum(
        dose, seconds * sum(_watts_cm2(rig, lamp) for lamp in rig.unshuttered if lamp in lamp_checks_s)
    )
    return (float(seconds[0]), float(seconds[1])), (float(dose[0]), float(dose[1]))


def ambient_checked(procedures: Sequence[SampleProcedure]) -> list[SampleProcedure]:
    """Picks the first of each camera and mode."""
    firsts = {(each.resolved.camera, each.image.mode): each for each in reversed(procedures)}
    return list(firsts.values())


def dose_so_far(stored: Iterable[FrameHeader], procedures: Sequence[SampleProcedure], rig: Rig) -> float:
    readouts_ms = {each.image.name: each.resolved.camera_spec.readout_ms for each in procedures}
    averaged = {each.image.name: each.resolved.acquisition.average for each in procedures}
    return sum(
        averaged[header.acquisition]
        * ((header.exposure_ms or 0) + readouts_ms[header.acquisition])
        / 1000
        * _watts_cm2(rig, header.lamp)
        for header in stored
    )


def _watts_cm2(rig: Rig, lamp: str | None) -> float:
    return (rig.lamps[lamp].irradiance_mw_cm2 or 0) / 1000 if lamp in rig.lamps else 0.0


def dry_run(plan: Plan, sequencer: Sequencer) -> DryRunReport:
    instrument = sequencer.instrument
    problems: list[str] = []
    fits: list[ReferenceFit] = []
    procedures: list[SampleProcedure] = []
    paces: dict[object, Pace] = {}
    measured: list[Pace] = []
    for acquisition in plan.acquisitions:
        try:
            resolved = ResolvedAcquisition(acquisition, instrument)
        except InputError as error:
            problems.append(str(error))
            continue
        matches: reference_lookup.Matches = {}
        for kind in resolved.references:
            fit = ReferenceFit(acquisition=acquisition.name, kind=kind, reference=None)
            try:
                matches[kind] = reference_lookup.find(kind, resolved, instrument)
                fits.append(fit.replace(reference=matches[kind].cube.scan.description.id))
            except InputError as error:
                fits.append(fit.replace(problem=str(error)))
                problems.append(str(error))
        procedures.append(SampleProcedure(resolved, instrument, matches))
        if (key := (resolved.camera, acquisition.settings)) not in paces:
            paces[key] = measure_pace(resolved, sequencer)
        measured.append(paces[key])
    seconds, dose = estimate(procedures, instrument, measured)
    _, (least_dose, _) = estimate(procedures, instrument)
    problems += requirements.device_problems(procedures, instrument)
    problems += requirements.dose_problems(max(least_dose, dose[0]), instrument)
    problems += requirements.disk_problems(procedures, instrument.home.root)
    lamps = [instrument.rig.lamps[lamp] for procedure in procedures for lamp in procedure.resolved.lamps]
    return DryRunReport(
        frames=sum(procedure.frame_count for procedure in procedures),
        seconds=seconds,
        disk_bytes=requirements.disk_bytes(procedures),
        dose_j_cm2=dose if all(lamp.irradiance_mw_cm2 for lamp in lamps) else None,
        references=tuple(fits),
        problems=tuple(problems),
    )
