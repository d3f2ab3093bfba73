"""Each study of `examples/studies`, at a small size."""

import csv
import json
import os
from contextlib import ExitStack
from pathlib import Path

import pytest
import tifffile

from bandloom.analysis.cubes import open_image
from bandloom.analysis.regions.scans import judge_regions
from bandloom.store.labels import read_labels
from bandloom.store.model import load_model
from bandloom.store.scan import StoredScan
from tests.shell import run_shell

STUDIES = Path(__file__).parents[1] / "examples/studies"
pytestmark = pytest.mark.skipif(os.name != "posix", reason="the examples are shell scripts")


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ExitStack() as stack:
        yield lambda name, **sizes: run_shell([STUDIES / f"{name}.sh"], tmp_path, stack, **sizes)


def loaded(name):
    return json.loads(Path(name).read_text())


def test_mice_are_labelled_by_gfp_and_mapped_by_both_methods(study):
    study("tensor-svm", SIZE="160x120", SUBJECTS="3", BANDS="450:900:30")
    study("mrmr-knn", SIZE="160x120")
    for report, scan in (("tensor-report", "new"), ("mrmr-report", "surgery")):
        assert loaded(f"{report}/summary.json")["auc"] > 0.85
        found, tumour = (tifffile.imread(f"{scan}-{kind}.tif") == 2 for kind in ("map", "truth"))
        assert (found & tumour).sum() / (found | tumour).sum() > 0.5
    assert open_image("new.hdr").image.shape[1:] == (120, 160)
    assert "tumour" in read_labels("margin.geojson", (120, 160)).names.values()


def test_sections_share_a_tumour_component(study, tmp_path):
    study("unmixing", SIZE="48x250")
    ica = loaded("consistency.json")["consistency"]["ica"]
    assert ica["mean_correlation"] > 0.8 and min(ica["overlaps"]) > 0.4
    with ExitStack() as stack:
        said = run_shell(["-c", "! bandloom unmix section-1.zarr --region section-1.tif"], tmp_path, stack)
    assert "marks healthy, tumour" in said


def test_a_later_patient_gets_a_live_verdict(study):
    # Too few patients for any accuracy: tests/analysis/regions has that.
    said = study("regions", SIZE="128x96", SUBJECTS="15", METHODS="roi-lda")
    assert "12 in 4 folds, and a validation cohort of 3" in said and "(nan" not in said
    assert Path("report/contrasts.csv").exists()
    (verdict,) = loaded("live.json")["verdicts"]
    assert verdict["region"] == "carcinoma"
    (stored,) = judge_regions(StoredScan("live.zarr"), load_model("oral.model"), None)
    assert (verdict["class_name"], verdict["reason"]) == (stored.class_name, stored.reason)


def test_bands_are_chosen_from_both_cameras_and_scanned(study):
    study("band-selection", SIZE="128x96", SUBJECTS="4", BANDS="450:990:60")
    header, *rows = csv.reader(Path("spectra.csv").read_text(encoding="utf-8-sig").splitlines())
    assert (float(header[2]), float(header[-1])) == (450, 990)
    assert [row[:2] for row in rows[:2]] == [["patient-1", "healthy"], ["patient-1", "tumour"]]
    images = open_image("short.zarr").scan.description.images
    assert set(loaded("selection.json")["bands_nm"]) <= {nm for each in images for nm in each.wavelengths_nm}
