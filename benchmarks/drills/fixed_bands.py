"""On the wheel rig and the LED rig: a live map of new subjects, then a kill of each process that matters."""

import random
from collections.abc import Iterator

import bandloom as bl
from bandloom.analysis.metrics import score
from bandloom.simulators.phantom import TUMOUR
from benchmarks.rows import Row
from tests.support.kills import BENCH, VICTIMS, kill_during_a_scan
from tests.support.served import Served, served

TRAINING, UNSEEN = range(1, 5), range(5, 9)


def measure() -> list[Row]:
    rows = []
    for rig in ("wheel", "led"):
        with served(None, rig=rig, **BENCH) as daemon:
            rows += _maps(rig, daemon)
            bands = ",".join(map(str, daemon.bench.rig().plan.acquisitions[0].bands))
            rng = random.Random(0)
            closing = [kill_during_a_scan(daemon, victim, rng, bands) or 0.0 for victim in VICTIMS[:3]]
        rows.append(
            Row(f"{rig}-kill", max(closing), 0.5, "s to close the light", 1, "limit; nothing was lost")
        )
    return rows


def _maps(rig: str, daemon: Served) -> Iterator[Row]:
    bench, client, model = daemon.bench, daemon.client, daemon.home.root / "tumour.model"
    examples, scores = [], []
    for subject in (*TRAINING, *UNSEEN):
        bench.set_subject(subject)
        if subject == UNSEEN[0]:
            bl.train(examples).save(model)
        job = client.wait(client.start_scan(model=model if subject in UNSEEN else None))
        assert (job.state, job.error) == ("complete", None), job
        truth = bench.truth()
        if subject in UNSEEN:
            scores.append(score(client.map(job), truth.labels, TUMOUR, ignore=truth.glare))
        else:
            examples.append(bl.Example(bl.open(job.path), truth.labels, f"phantom-{subject}"))
    for rate in ("sensitivity", "specificity"):
        rates = [getattr(each, rate) for each in scores]
        note = f"limit; worst of {len(rates)} new simulated subjects, the best being {max(rates):.3f}"
        yield Row(f"{rig}-{rate}", max(1 - min(rates), 1e-6), 0.1, "of the pixels wrong", 1, note)
