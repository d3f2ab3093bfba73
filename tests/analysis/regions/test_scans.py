"""Region models from simulated scans to verdicts: in a study, from the store, and live."""

import csv

import numpy as np
import pytest

from bandloom.analysis.apply import classify
from bandloom.analysis.cubes import open_image
from bandloom.analysis.regions.scans import judge_regions
from bandloom.analysis.studies import Entry, Study, evaluate
from bandloom.analysis.studies.evaluation import train_study
from bandloom.analysis.train import train
from bandloom.analysis.training.examples import Example
from bandloom.hil.simulated import SimulatedRig
from bandloom.protocols.errors import InputError
from bandloom.protocols.frames import Finding
from bandloom.protocols.models.model import Model
from bandloom.protocols.plan import Acquisition, Plan
from bandloom.protocols.scan import Region
from bandloom.simulators.bench import BenchConfig
from bandloom.simulators.offline import WidefieldSubject
from bandloom.store.labels import read_labels
from bandloom.store.model import load_model, save_model
from bandloom.store.scan import StoredScan, results
from tests.analysis.regions.subjects import annotate, store
from tests.rigs import bandloom

SHAPE, IMAGES = (130, 174), ("white", "fluorescence-405")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder, entries = tmp_path_factory.mktemp("study"), []
    for number in range(14):
        subject = WidefieldSubject(number, SHAPE, ("carcinoma", "non-neoplastic")[number % 2])
        scan = store(subject, folder / f"{number}.zarr", IMAGES)
        labels = annotate(folder / f"{number}.geojson", subject.lesion, subject.normal)
        cohort = "validation" if number >= 12 else ""
        entries.append(Entry(f"p{number}", scan, labels, diagnosis=subject.grade, cohort=cohort))
    return Study(entries)


@pytest.fixture(scope="module")
def model(study):
    path = study.entries[0].scan.parent / "oral.model"
    save_model(train_study(study, "roi-lda", jobs=1), path)
    return path


def test_a_study_is_reported_with_modalities_and_contrasts(study, tmp_path):
    done = evaluate(study, "carcinoma", ["roi-lda", "roi-tree"], out=tmp_path, folds=3, jobs=1)
    summaries = done.summary()["methods"]
    assert [(each["held_out"], each["subjects"]) for each in summaries[::2]] == [("cohort", 2), ("folds", 12)]
    assert min(each["auc"] for each in summaries) > 0.7
    tables = {
        name: list(csv.DictReader((tmp_path / f"{name}.csv").read_text("utf-8-sig").splitlines()))
        for name in ("modalities", "contrasts", "regions")
    }
    assert [row["modality"] for row in tables["modalities"][:3]] == [
        "white light",
        "autofluorescence",
        "combined",
    ]
    assert len(tables["regions"]) == 28
    assert float(tables["contrasts"][-1]["p_classes"]) < 0.01
    assert "Michelson" in done.report.read_text("utf-8")


def test_regions_that_cannot_be_judged_get_the_reason(model, tmp_path):
    subject, trained = WidefieldSubject(20, SHAPE, "carcinoma"), load_model(model)
    scan = StoredScan(store(subject, tmp_path / "scan", IMAGES))
    outside = Region(name="outside", outline=[(500, 500), (600, 500), (600, 600)])
    lesion, beyond = judge_regions(scan, trained, [subject.lesion, subject.normal, outside])
    assert lesion.class_name == "carcinoma"
    assert sum(lesion.probabilities.values()) == pytest.approx(1)
    assert "fewer than 50" in beyond.reason
    assert "no normal region" in judge_regions(scan, trained, [subject.lesion])[0].reason
    unskilled = Model(trained.header, trained.arrays | {"sharpness": np.zeros(1, np.float32)})
    assert "equally likely" in judge_regions(scan, unskilled, [subject.lesion, subject.normal])[0].reason
    failed = {"method": "mi", "problem": "nothing in common"}
    results.save_finding(scan.path, Finding(acquisition=IMAGES[1], name="alignment", value=failed))
    assert "not aligned" in judge_regions(scan, trained, [subject.lesion, subject.normal])[0].reason
    with pytest.raises(InputError, match="needs the colour image 'fluorescence-405'"):
        judge_regions(StoredScan(store(subject, tmp_path / "white", ["white"])), trained, [subject.lesion])
    with pytest.raises(InputError, match="gives no map"):
        classify(open_image(scan.path), trained)


def test_label_images_train_the_same_model_as_outlines(study, model):
    examples = []
    for entry in study.entries[:12]:
        drawn = read_labels(entry.labels, SHAPE).values
        labels = np.choose(drawn, [0, 1 if entry.diagnosis == "carcinoma" else 2, 3])
        names = {1: "carcinoma", 2: "non-neoplastic", 3: "reference"}
        examples.append(Example(open_image(entry.scan), labels, entry.subject, names))
    assert train(examples, method="roi-lda").header == load_model(model).header


def test_live_verdicts_are_those_of_the_stored_scan(model, tmp_path, monkeypatch):
    monkeypatch.setenv("BANDLOOM_HOME", str(tmp_path / "home"))
    subject = WidefieldSubject(20, SHAPE)
    outlines = annotate(tmp_path / "regions.geojson", subject.lesion, subject.normal)
    config = BenchConfig(rig="widefield", shape=SHAPE, time_scale=0, subject=20)
    with SimulatedRig(config, tmp_path / "home") as rig:
        exposed = len(rig.bench.exposures())
        with pytest.raises(InputError, match="needs the colour image 'fluorescence-405'"):
            rig.client.scan(Plan(acquisitions=[Acquisition(name="white")]), model=model)
        assert len(rig.bench.exposures()) == exposed
        live = bandloom("scan", "--model", model, "--regions", outlines)
    assert [each["class_name"] is not None for each in live["verdicts"]] == [True]
    assert (
        bandloom("classify", live["scan"], "--model", model, "--regions", outlines)["verdicts"]
        == live["verdicts"]
    )
    named = judge_regions(StoredScan(live["scan"]), load_model(model))
    assert [each.model_dump(mode="json") for each in named] == live["verdicts"]
