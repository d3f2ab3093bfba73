"""Kills the daemon's processes at random moments of a scan. Any loss is an AssertionError."""

import random
from collections import defaultdict

from benchmarks.rows import Row
from tests.support.kills import (
    BANDS,
    BENCH,
    VICTIMS,
    abort_with_a_hung_camera,
    kill_during_a_scan,
)
from tests.support.served import served

KILLS = 100


def measure() -> list[Row]:
    rng, closing = random.Random(0), defaultdict(list)
    with served(BANDS, **BENCH) as daemon:
        for count in range(KILLS):
            victim = VICTIMS[count % len(VICTIMS)]
            closing[victim].append(kill_during_a_scan(daemon, victim, rng))
        aborting = max(abort_with_a_hung_camera(daemon) for _ in range(3))
    note = f"limit; slowest of {KILLS // len(VICTIMS)}, in {KILLS} kills that lost nothing"
    return [Row("abort", aborting, 0.5, "s to close the light", 1, "limit; slowest of 3, camera hung")] + [
        Row(f"kill-{victim}", max(closing[victim]), limit, "s to close the light", 1, note)
        for victim, limit in (("acquisition", 0.5), ("supervisor", 0.5))
    ]
