"""A dry run: all that a scan would cost, and all that would stop it, without light or movement."""

from ....protocols.errors import InputError
from ....protocols.plan import Plan
from ....protocols.rpc.dry_run import DryRunReport, ReferenceFit
from ..engine.procedures import SampleProcedure
from ..engine.resolution import ResolvedAcquisition
from ..engine.sequencer import Sequencer
from . import reference_lookup, requirements
from .estimate import Pace, estimate, measure_pace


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
