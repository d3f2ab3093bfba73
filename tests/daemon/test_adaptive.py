"""Short and adaptive scans, through a real daemon."""

from contextlib import suppress

import numpy as np
import pytest

from bandloom.analysis.apply import classify
from bandloom.analysis.metrics import score
from bandloom.analysis.reports.exports import export_calibrated, export_raw
from bandloom.analysis.scans import process_scan
from bandloom.analysis.train import Example, extract, fit
from bandloom.client.endpoint import LocalEndpoint
from bandloom.protocols.errors import BusyError, InputError
from bandloom.protocols.frames import ClassMap, Finding
from bandloom.protocols.rpc.status import WebSetup
from bandloom.protocols.scan import FramePlace
from bandloom.store.cubes import open_cube
from bandloom.store.model import load_model, save_model
from bandloom.store.scan import StoredScan
from bandloom.store.summary import summarise
from bandloom.ui.state.app_state import AppState
from bandloom.ui.state.planning import ADAPTIVE_PLAN, MODELS_PLAN
from tests.rigs import bandloom, plan, simulated

TRAINING = plan(max_exposure_ms=400)


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with simulated(tmp_path_factory.mktemp("home"), shape=(130, 174), time_scale=0.2) as rig:
        yield rig


@pytest.fixture(scope="module")
def models(rig, tmp_path_factory):
    samples, folder = [], tmp_path_factory.mktemp("models")
    for subject in range(21, 25):
        rig.bench.set_subject(subject)
        cube = open_cube(rig.client.scan(TRAINING).path)
        samples.append(extract(Example(cube, rig.bench.truth().labels, str(subject)), cubes=10))
    save_model(fit(samples, method="linear", bands_budget=7), folder / "short")
    adaptive = fit(samples, method="linear", adaptive=True)
    # The limit that four small subjects give is too tight to be sure of a stop.
    header = adaptive.header.replace(stopping=adaptive.header.stopping.replace(most_change=0.1))
    save_model(type(adaptive)(header, adaptive.arrays), folder / "adaptive")
    rig.bench.set_subject(27)
    return folder


def dice(rig, class_map):
    truth = rig.bench.truth()
    return score(class_map, truth.labels, 2, ignore=truth.glare).dice


def test_a_budget_model_takes_only_its_bands_and_also_reads_a_full_scan(rig, models):
    model = load_model(models / "short")
    assert rig.client.dry_run(model=models / "short").frames == 7
    job = rig.client.scan(model=models / "short")
    (taken,) = StoredScan(job.path).description.plan.acquisitions
    assert taken.bands == model.header.wavelengths_nm == tuple(sorted(taken.bands))
    assert (job.frames_stored, taken.max_exposure_ms) == (7, 400)
    assert dice(rig, rig.client.map(job)) > 0.9
    assert dice(rig, classify(open_cube(rig.client.scan(TRAINING).path), model)) > 0.9


def test_the_screen_offers_a_models_own_plans(rig, models):
    home = rig.daemon.home
    planning = AppState(WebSetup(home=str(home.root), address=LocalEndpoint(home).address())).planning
    assert MODELS_PLAN not in planning.plan_names()
    planning.model, planning.plan_name = rig.client.load_model(models / "short").name, MODELS_PLAN
    assert MODELS_PLAN in planning.plan_names() and len(planning.plan().acquisitions[0].bands) == 7
    planning.model, planning.plan_name = rig.client.load_model(models / "adaptive").name, ADAPTIVE_PLAN
    assert planning.plan().acquisitions[0].adaptive


def test_a_private_rig_takes_references_for_the_models_plan(models):
    done = bandloom(
        "scan", "--model", models / "short", "--sim", "lctf", "--size", "96x72", "--time-scale", 0
    )
    assert (done["state"], done["frames_stored"], done["has_map"]) == ("complete", 7, True)


def test_an_adaptive_scan_stops_complete_and_gives_the_same_map_again(rig, models, tmp_path):
    model = load_model(models / "adaptive")

    def hold(job):
        """On a busy machine the stages may lag, and must not be outrun."""
        if job.state == "scanning" and job.frames_stored >= model.header.stopping.stops[-1].bands:
            with suppress(BusyError, InputError):
                rig.client.pause()

    job = rig.client.wait(rig.client.start_scan(model=models / "adaptive", adaptive=True), hold, timeout=90)
    assert (job.state, job.error) == ("complete", None)
    live = rig.client.map(job)
    assert live.header.bands_used <= job.frames_stored < 46
    assert f"settled after {live.header.bands_used} of 46" in job.reason
    assert (live.header.provisional, live.labels.shape) == (False, (130, 174))
    assert dice(rig, live) > 0.9
    assert not job.quality.missing_frames and rig.client.status().light == "closed"
    with pytest.raises(InputError, match="is complete"):
        rig.client.resume(job)

    cube = open_cube(job.path)
    facts = summarise(cube, (5, 5))
    assert facts["complete"] and facts["reason"] == job.reason and None not in facts["spectrum"]
    assert facts["shape"][0] == len(facts["exposures_ms"]) == job.frames_stored
    assert export_raw(cube, tmp_path / "raw.zarr") == export_calibrated(cube, tmp_path / "cube.hdr") == []
    assert open_cube(tmp_path / "cube.hdr").image.wavelengths_nm == cube.image.wavelengths_nm
    outputs = [output for _, output in process_scan(StoredScan(job.path), model)]
    (final,) = (each for each in outputs if isinstance(each, ClassMap) and not each.header.provisional)
    for again in (final, classify(cube, model), classify(open_cube(tmp_path / "raw.zarr"), model)):
        np.testing.assert_array_equal(again.labels, live.labels)
    (quality,) = (each for each in outputs if isinstance(each, Finding) and each.name == "quality")
    assert quality.value["missing_frames"] == 0

    retaken = rig.client.wait(rig.client.retake(job, [FramePlace(acquisition="reflectance", index=1)]))
    assert (retaken.state, retaken.frames_written) == ("complete", job.frames_stored + 1)


def test_nothing_stops_early_unless_asked(rig, models):
    job = rig.client.scan(model=models / "adaptive")
    assert (job.frames_stored, job.reason, rig.client.map(job).header.bands_used) == (46, None, 46)
    for model in (None, models / "short"):
        with pytest.raises(InputError, match="train --adaptive"):
            rig.client.scan(model=model, adaptive=True)
    with pytest.raises(InputError, match="lacks some"):
        rig.client.scan(bands="500,600", model=models / "adaptive", adaptive=True)
