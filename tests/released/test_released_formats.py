"""What each format version stored must open whole for ever. Add archives here; never change one.

An archive holds a simulated scan with a retake, its labels, a model, and what that version read from them.
"""

import json
import shutil
import zlib
from pathlib import Path

import numpy as np
import pytest

from bandloom.analysis.apply import classify
from bandloom.pipeline.calibrate import Calibrate
from bandloom.pipeline.stage import run_stages
from bandloom.protocols import scan as scan_format
from bandloom.protocols.models import model as model_format
from bandloom.store.labels import read_labels
from bandloom.store.model import load_model
from bandloom.store.scan import StoredScan, results

ARCHIVES = sorted(Path(__file__).parent.glob("version-*.zip"))


@pytest.fixture(params=ARCHIVES, ids=lambda archive: archive.stem)
def kept(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path)
    return tmp_path, json.loads((tmp_path / "expected.json").read_text())


def test_the_present_versions_have_an_archive():
    assert ARCHIVES[-1].stem == f"version-{max(scan_format.FORMAT_VERSION, model_format.FORMAT_VERSION)}"


def test_the_scan_opens_whole(kept):
    folder, expected = kept
    scan = StoredScan(folder / "scan.ome.zarr")
    assert scan.complete and scan.description.subject == expected["subject"]
    assert list(scan.description.plan.acquisitions[0].bands) == expected["wavelengths_nm"]
    frames = [scan.frame(number) for number in range(len(scan.journal.headers))]
    assert [zlib.crc32(frame.pixels) for frame in frames] == expected["checksums"]
    assert [frame.header.exposure_ms for frame in frames] == expected["exposures_ms"]
    means = [np.nanmean(frame.pixels) for _, frame in run_stages([Calibrate()], scan.cube())]
    np.testing.assert_allclose(means, expected["mean_reflectance"], rtol=1e-4)
    assert {"quality", "motion"} <= {finding.name for finding in results.load_findings(scan.path)}


def test_the_model_still_gives_its_map(kept):
    folder, expected = kept
    scan = StoredScan(folder / "scan.ome.zarr")
    stored, labels = results.load_map(scan.path), read_labels(folder / "labels.tif").values
    assert zlib.crc32(stored.labels) == expected["map_checksum"]
    for path in (folder / "tumour.model", scan.model_file):
        found = classify(scan.cube(), load_model(path)).labels
        assert (found == stored.labels).mean() > 0.97 and (found == labels).mean() > 0.85
