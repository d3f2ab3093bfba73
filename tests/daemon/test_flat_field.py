"""The fluorescence flat field through a real daemon, against what truly glows on the bench."""

import numpy as np
import pytest

from bandloom.pipeline.runner import calibrated_frames
from bandloom.protocols.errors import BandloomError
from bandloom.store.scan import StoredScan
from tests.rigs import plan, simulated

GLOWING = {
    "name": "glow",
    "mode": "fluorescence",
    "lamp": "xenon",
    "wheels": {"excitation": "455", "emission": "490lp"},
}


def unevenness(band, fluorophores):
    """What the true maps of the fluorophores leave unexplained, in means of 8x8 pixels, against the mean."""
    band, *maps = (each.reshape(9, 8, 12, 8).mean(axis=(1, 3)).ravel() for each in (band, *fluorophores))
    known = np.isfinite(band)
    maps = np.transpose(maps)[known]
    return np.std(band[known] - maps @ np.linalg.lstsq(maps, band[known])[0]) / band[known].mean()


def test_a_flat_reference_evens_out_the_light(tmp_path):
    even = plan([520, 550, 580], **GLOWING, flat=True)
    with simulated(tmp_path, bands=None, moving=False) as rig:
        client, truth = rig.client, rig.bench.fluorophores().values()
        client.reference("dark", even)
        with pytest.raises(BandloomError, match="bandloom reference flat"):
            client.scan(even)
        client.reference("flat", even)
        uneven, job = client.scan(plan([520, 550, 580], **GLOWING)), client.scan(even)
        spot = client.spectrum(job, 10, 10, radius=0)
    before, after = (
        np.array([frame.pixels for frame in calibrated_frames(StoredScan(each.path).cube())])
        for each in (uneven, job)
    )
    assert job.quality.verdict == "good"
    assert unevenness(after[1], truth) < 0.01 < 0.04 < unevenness(before[1], truth)
    # The slide's own spectrum does not enter.
    np.testing.assert_allclose(np.nanmean(after, (1, 2)), np.nanmean(before, (1, 2)), rtol=0.05)
    np.testing.assert_allclose(spot.values, after[:, 10, 10], rtol=1e-5)
