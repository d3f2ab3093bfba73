"""Scans of several images through a real daemon, against the bench's truth and against the store."""

from pathlib import Path

import numpy as np

from bandloom.analysis.apply import classify
from bandloom.analysis.cubes import open_image
from bandloom.analysis.scans import process_scan
from bandloom.analysis.train import train
from bandloom.analysis.training.examples import Example
from bandloom.hil.simulated import SimulatedRig
from bandloom.protocols.products import Product
from bandloom.simulators.bench import BenchConfig
from bandloom.store.model import save_model
from bandloom.store.scan import StoredScan, results


def test_two_cameras_are_joined_and_classified_live_as_from_the_store(tmp_path):
    with SimulatedRig(BenchConfig(rig="dual-lctf", shape=(120, 160), time_scale=0), tmp_path / "home") as rig:
        first, truth = rig.client.scan(), rig.bench.truth()
        assert first.quality.verdict == "good"
        cube = open_image(first.path, "joined")
        assert cube.image.wavelengths_nm == tuple(range(450, 991, 10))
        # 750 nm comes from the second camera.
        error = np.abs(cube.band(30) - rig.bench.reflectance(750))[~truth.glare]
        assert np.nanmedian(error) < 0.01
        spot = rig.client.spectrum(first, 80, 60, radius=4, acquisition="joined")
        assert spot.wavelengths_nm == cube.image.wavelengths_nm
        np.testing.assert_allclose(spot.values, cube[:, 56:65, 76:85].mean(axis=(1, 2)), rtol=1e-4)
        model = train([Example(cube, truth.labels, "first")])
        save_model(model, tmp_path / "model")
        job = rig.client.scan(model=tmp_path / "model")
        live = rig.client.map(job)
    assert live.header.acquisition == "joined"
    assert (live.labels == truth.labels)[~truth.glare].mean() > 0.85
    np.testing.assert_array_equal(
        live.probabilities, classify(open_image(job.path, "joined"), model).probabilities
    )


def test_nine_colour_images_are_aligned_and_their_ratios_published(tmp_path):
    with (
        SimulatedRig(BenchConfig(rig="widefield", shape=(130, 174), time_scale=0), tmp_path) as rig,
        rig.client.subscribe("ratio") as stream,
    ):
        job, live = rig.client.scan(), {}
        while "fluorescence-405" not in live:
            frame = stream.receive(60).frame()
            live[frame.header.acquisition] = frame.pixels
        found = [each.value for each in rig.client.findings(job) if each.name == "alignment"]
        lesion = rig.bench.truth().labels == 2
    assert job.quality.verdict == "good"
    assert [each["transform"] is not None for each in found] == [True] * 8
    ratio = live["fluorescence-405"]
    assert np.nanmedian(ratio[lesion]) > 1.2 * np.nanmedian(ratio[~lesion])
    outputs = process_scan(StoredScan(job.path))
    stored = {each.header.acquisition: each.values for _, each in outputs if isinstance(each, Product)}
    np.testing.assert_array_equal(
        ratio, results.load_product(Path(job.path), "ratio", "fluorescence-405").values
    )
    np.testing.assert_array_equal(ratio, stored["fluorescence-405"])
