"""Scans that need no references, and what voids those that there are."""

import numpy as np
import pytest

import bandloom as bl
from bandloom.store.scan import StoredScan
from tests.rigs import simulated, truth_of

BANDS = "500:600:50"


def test_a_raw_scan_still_works_once_initialising_the_filter_has_voided_the_white(tmp_path):
    with simulated(tmp_path / "home", BANDS) as rig:
        client = rig.client
        assert not client.dry_run(bands=BANDS).problems
        readings = client.set_device("lctf", "initialise").devices["lctf"].readings
        assert (readings["temperature_c"], readings["initialise_due"]) == (25, False)
        with pytest.raises(bl.InputError, match="filter's initialisation"):
            client.start_scan(bands=BANDS)

        job = client.wait(client.start_scan(bands=BANDS, raw=True))
        assert job.state == "complete" and job.quality.verdict != "good"
        frames = list(StoredScan(job.path).cube().frames())
        assert all(truth.shone["xenon"] for truth in truth_of(rig.bench, frames))
        assert all(0.3 < frame.header.level < 1 for frame in frames)
        assert np.array_equal(bl.open(job.path, raw=True), [frame.pixels for frame in frames])
        with pytest.raises(bl.InputError, match="A raw scan cannot"):
            client.retake(job.id, [{"acquisition": "reflectance", "index": 0}])
        with pytest.raises(bl.InputError, match="holds whole counts"):
            bl.export_calibrated(job.path, tmp_path / "reflectance.hdr")
