"""Clean scans on the four simulated rigs: none may be refused, fail, be spoilt or be judged less than good.

`python -m benchmarks.drills.false_alarms [SCANS [FIRST_SEED]]` also lists each kind of scan.
"""

import shutil
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from bandloom.hil.simulated import SimulatedRig
from bandloom.protocols.commands import PlanChoice
from bandloom.protocols.errors import BandloomError
from bandloom.protocols.plan import Acquisition, Lines, Plan, expand_bands
from bandloom.simulators.bench import BenchConfig
from bandloom.simulators.optics.wheels import GFP_WHEELS
from bandloom.simulators.records import RigName
from benchmarks.rows import Row

SCANS, FIRST_SEED = 200, 1000
LINES = Lines(start_um=1000, step_um=10, count=96)
# None is the rig's own plan. A slide never moves.
PLANS: dict[RigName, dict[str, Acquisition | None]] = {
    "lctf": {
        "226 bands": None,
        "46 bands": Acquisition(bands=expand_bands("450:900:10")),
        "fluorescence": Acquisition(
            mode="fluorescence", lamp="xenon", wheels=GFP_WHEELS, bands=expand_bands("500:600:5")
        ),
    },
    "dual-lctf": {"joined": None},
    "pushbroom": {
        "fluorescence": None,
        "transmittance": Acquisition(mode="transmittance", lamp="xenon", lines=LINES),
    },
    "widefield": {"nine images": None},
}
BENCHES: list[tuple[RigName, bool]] = [
    (rig, moving) for rig in PLANS for moving in ((False,) if rig == "pushbroom" else (True, False))
]


class Outcome(NamedTuple):
    kind: str
    alarm: str | None
    frames: int
    lit: int
    unlit: int


def scans(count: int, first_seed: int) -> Iterator[Outcome]:
    """Each has a subject and a seed of its own."""
    for place, (rig, moving) in enumerate(BENCHES):
        seeds = range(first_seed + place, first_seed + count, len(BENCHES))
        shape = (250, LINES.count) if rig == "pushbroom" else (130, 174)
        config = BenchConfig(rig=rig, shape=shape, moving=moving, time_scale=0, seed=first_seed)
        plans = [(name, each and Plan(acquisitions=(each,))) for name, each in PLANS[rig].items()]
        choices = [PlanChoice(plan=plan) for _, plan in plans]
        with tempfile.TemporaryDirectory() as home, SimulatedRig(config, home, choices) as simulated:
            for turn, seed in enumerate(seeds):
                name, plan = plans[turn % len(plans)]
                simulated.bench.set_subject(seed, seed)
                yield _scan(simulated, plan, f"{rig}, {name}, {'moving' if moving else 'still'}", seed)


def _scan(simulated: SimulatedRig, plan: Plan | None, kind: str, seed: int) -> Outcome:
    before = simulated.bench.frame_count()
    try:
        job = simulated.client.wait(simulated.client.start_scan(plan))
    except BandloomError as error:
        return Outcome(kind, f"seed {seed}: {error}", 0, 0, 0)
    shutil.rmtree(job.path or "")
    unlit = simulated.bench.frame_count() - before - job.frames_exposed
    is_good = job.state == "complete" and not job.error and job.quality and job.quality.verdict == "good"
    why = job.error or (job.quality and job.quality.problems)
    alarm = None if is_good else f"seed {seed}: {job.state}, {why}"
    return Outcome(kind, alarm, job.frames_stored, job.frames_exposed, unlit)


def measure() -> list[Row]:
    outcomes = list(scans(SCANS, FIRST_SEED))
    alarms = [f"{each.kind}, {each.alarm}" for each in outcomes if each.alarm]
    note = "; ".join(alarms) or "none raised a false alarm"
    return [Row("clean-scans", SCANS, SCANS - len(alarms), "scans, and those that were good", 1, note)]


def main(count: int = SCANS, first_seed: int = FIRST_SEED) -> int:
    kinds: dict[str, list[Outcome]] = defaultdict(list)
    for outcome in scans(count, first_seed):
        kinds[outcome.kind].append(outcome)
        if outcome.alarm:
            print(f"{outcome.kind}, {outcome.alarm}", flush=True)
    for kind, found in kinds.items():
        extra, unlit = sorted(each.lit - each.frames for each in found), sorted(each.unlit for each in found)
        print(
            f"{kind}: {len(found)} scans of {found[0].frames} frames; extra lit exposures, with probes "
            f"and misses, {extra[len(extra) // 2]} ({extra[0]}-{extra[-1]}); unlit {unlit[0]}-{unlit[-1]}"
        )
    alarms = sum(bool(each.alarm) for found in kinds.values() for each in found)
    print(f"{alarms} false alarms in {count} scans")
    return alarms


if __name__ == "__main__":
    sys.exit(bool(main(*map(int, sys.argv[1:]))))
