"""A dry run: all that a scan would cost, and all that would stop it, without light or movement."""

from ....protocols.errors import InputError
from ....protocols.plan import Plan
from ....protocols.rpc.dry_run import DryRunReport, ReferenceFit
from ....protocols.scan import ReferenceKind
from ..engine.procedures import SampleProcedure
from ..engine.resolution import resolve
from ..engine.sequencer import Sequencer
from . import reference_lookup, requirements
from .estimate import Pace, estimate, measure_pace, stated_pace


def dry_run(plan: Plan, sequencer: Sequencer) -> DryRunReport:
    instrument = sequencer.instrument
    problems: list[str] = []
    fits: list[ReferenceFit] = []
    takes: list[SampleProcedure] = []
    paces: dict[object, Pace] = {}
    for acquisition in plan.acquisitions:
        try:
            route = resolve(acquisition, instrument)
        except InputError as error:
            problems.append(str(error))
            continue
        matches: dict[ReferenceKind, reference_lookup.Match] = {}
        for kind in reference_lookup.needed(acquisition, route.camera_spec):
            fit = ReferenceFit(acquisition=acquisition.name, kind=kind, reference=None)
            try:
                matches[kind] = reference_lookup.find(kind, route, instrument)
                fits.append(fit.replace(reference=matches[kind].cube.scan.description.id))
            except InputError as error:
                fits.append(fit.replace(problem=str(error)))
                problems.append(str(error))
        takes.append(SampleProcedure(route, instrument, matches))
        if (route.camera, acquisition.settings) not in paces:
            paces[route.camera, acquisition.settings] = measure_pace(route, sequencer)
    measured = [paces[take.route.camera, take.route.acquisition.settings] for take in takes]
    seconds, dose = estimate(takes, measured, instrument)
    _, (least_dose, _) = estimate(takes, [stated_pace(take.route) for take in takes], instrument)
    problems += requirements.device_problems(takes, instrument)
    problems += requirements.dose_problems(max(least_dose, dose[0]), instrument)
    problems += requirements.disk_problems(takes, instrument.home.root)
    lamps = [instrument.rig.lamps[lamp] for take in takes for lamp in take.route.lamps]
    return DryRunReport(
        frames=sum(take.frame_count for take in takes),
        seconds=seconds,
        disk_bytes=requirements.disk_bytes(takes),
        dose_j_cm2=dose if all(lamp.irradiance_mw_cm2 for lamp in lamps) else None,
        references=tuple(fits),
        problems=tuple(problems),
    )
