"""Accuracy and verdicts against severity, skin tone and changes of light, on unseen simulated subjects.

`python -m benchmarks.light PLAIN VARIED` takes fewer subjects of each phantom than the usual 30.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from bandloom.analysis.apply import classify
from bandloom.analysis.metrics import score
from bandloom.analysis.train import Example, train
from bandloom.protocols.errors import InputError
from bandloom.protocols.models.model import Model
from bandloom.simulators.offline import SimulatedCube
from bandloom.simulators.phantom import HEALTHY, SKIN_TONES, TUMOUR, Traits, make_phantom, make_varied_phantom
from bandloom.simulators.records import Fault
from bandloom.simulators.scenes.scene import Scene
from benchmarks.rows import Row

BANDS, SHAPE = range(450, 901, 10), (130, 174)
FIRST_TRAINING, FIRST_UNSEEN = 8001, 8100
MOST_TURNED = 0.05


class Outcome(NamedTuple):
    good: bool
    turned: float
    """The largest share of a class that the disturbance turned into the other."""
    sensitivity: float
    specificity: float
    unclassified: float


def _lamps(amount: float, **when: int) -> list[Fault]:
    return [Fault(kind="lamp_change", device=name, amount=amount, **when) for name in ("xenon", "infrared")]


def _disturbances(seed: int) -> dict[str, list[Fault]]:
    def shadow(depth: float) -> list[Fault]:
        return [Fault(kind="shadow", amount=depth, after=5 + seed % 20, count=12, seed=seed)]

    infrared = [Fault(kind="lamp_change", device="infrared", amount=1.12)]
    return {
        "undisturbed": [],
        "infrared lamp +12 %": infrared,
        "step of -12 %": _lamps(0.88, after=5 + seed % 30),
        "step of -4 %": _lamps(0.96, after=5 + seed % 30),
        "drift of -20 %": _lamps(0.8, ramp=len(BANDS)),
        "light x 0.8": _lamps(0.8),
        "light x 0.6": _lamps(0.6),
        "shadow of 10 %": shadow(0.1),
        "shadow of 30 %": shadow(0.3),
        "passing shadow of 15 %": [Fault(kind="passing_shadow", amount=0.15, after=seed % 25, seed=seed)],
        "distance +5 %": [Fault(kind="distance", amount=1.05, after=5 + seed % 30, ramp=4)],
        "shadow of 10 % and infrared": shadow(0.1) + infrared,
    }


def _outcomes(skin: Scene, subject: int, model: Model) -> Iterator[tuple[str, Outcome]]:
    clean = None
    for name, faults in _disturbances(subject).items():
        try:
            found = classify(SimulatedCube(skin, BANDS, subject, faults=faults), model)
        except InputError:  # Too many bands were lost for a map.
            yield name, Outcome(False, 0, 0, 0, 1)
            continue
        clean = found.labels if clean is None else clean
        turned = max(
            ((found.labels == other) & (clean != other))[(skin.labels == own) & ~skin.glare].mean()
            for own, other in ((HEALTHY, TUMOUR), (TUMOUR, HEALTHY))
        )
        rates = score(found, skin.labels, TUMOUR, skin.glare)
        good = bool(found.quality and found.quality.verdict == "good")
        yield (
            name,
            Outcome(good, turned, rates.sensitivity or 0, rates.specificity or 0, rates.unclassified or 0),
        )


def _rows(
    kind: str, phantom: Callable[[int, tuple[int, int]], Scene], trained: int, unseen: int
) -> Iterator[Row]:
    skins = {n: phantom(n, SHAPE) for n in range(FIRST_TRAINING, FIRST_TRAINING + trained)}
    model = train([Example(SimulatedCube(skin, BANDS, n), skin.labels, str(n)) for n, skin in skins.items()])
    groups = defaultdict[str, list[Outcome]](list)
    for subject in range(FIRST_UNSEEN, FIRST_UNSEEN + unseen):
        for name, outcome in _outcomes(phantom(subject, SHAPE), subject, model):
            groups[name].append(outcome)
        if phantom is make_varied_phantom:
            traits = Traits.of(subject)
            tone = next(name for name, (_, most) in SKIN_TONES.items() if traits.melanin <= most)
            grade = (
                "0.4-0.6" if traits.severity < 0.6 else "0.6-0.85" if traits.severity < 0.85 else "0.85-1.1"
            )
            for name in (f"undisturbed, {tone} skin", f"undisturbed, severity {grade}"):
                groups[name].append(groups["undisturbed"][-1])
    for name, outcomes in groups.items():
        good, turned, *rates = np.array(outcomes, float).T
        spreads = (f"{each.mean():.3f} ({each.min():.2f})" for each in rates[:2])
        note = (
            f"{good.sum():.0f} of {len(good)} good, {(good * turned > MOST_TURNED).sum()} of them turned; "
            f"sensitivity and specificity {', '.join(spreads)}; {rates[2].mean():.1%} unclassified; simulated"
        )
        worst = max(float((good * turned).max()), 1e-4)
        yield Row(f"{kind} phantom, {name}", worst, MOST_TURNED, "turned under good", 1, note)


def measure(plain: int = 30, varied: int = 30) -> list[Row]:
    return [*_rows("plain", make_phantom, 5, plain), *_rows("varied", make_varied_phantom, 15, varied)]


if __name__ == "__main__":
    for row in measure(*map(int, sys.argv[1:])):
        print(f"{row.name}: at most {row.ours:.1%} {row.unit}; {row.note}")
